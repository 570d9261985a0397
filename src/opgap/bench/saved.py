"""A report as JSON, and back."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from opgap import stored
from opgap.bench.results import OPGAP, Report, Status
from opgap.bench.runners import named
from opgap.bench.workloads import matcher
from opgap.errors import OpgapError
from opgap.outputs import note_input


def document(report: Report) -> dict[str, object]:
    means = {
        name: {
            runner: dict(zip(("ratio", "workloads"), report.mean(runner, name), strict=True))
            for runner in report.runners
        }
        for name in report.sets
    }
    return stored.BENCHMARK.document({**asdict(report), "geometric_means": means})


def load(
    path: str | os.PathLike[str],
    ops: Sequence[str] = (),
    *,
    sets: Sequence[str] = (),
    names: Sequence[str] = (),
    peers: Sequence[str] | None = None,
) -> Report:
    """Read a report that `opgap bench --format json` wrote, with the filters of `bench`. This needs no GPU."""
    report, wanted = _read(Path(path)), named(peers)
    passes = matcher(ops, sets, names)
    kept = tuple(runner for runner in report.runners if runner in wanted)
    rows = tuple(
        replace(row, timings={runner: row.timings[runner] for runner in kept})
        for row in report.workloads
        if passes(row.set, row.op, row.name)
    )
    if not rows:
        raise OpgapError(f"no workload in {path} matches")
    absent = {peer: why for peer, why in report.absent.items() if peer in wanted}
    return replace(report, runners=kept, absent=absent, workloads=rows)


def _read(path: Path) -> Report:
    note_input(path)
    report = stored.BENCHMARK.read(str(path), path.read_bytes(), Report)
    figures = [report.bytes_per_second, report.empty_kernel_microseconds, *report.host_microseconds.values()]
    for row in report.workloads:
        if untimed := {OPGAP, *report.runners} - row.timings.keys():
            raise stored.BENCHMARK.error(str(path), f"{row.name} has no timing of {min(untimed)}")
        figures.append(row.floor_microseconds)
        figures += [timing.microseconds or 0 for timing in row.timings.values() if timing.status is Status.TIMED]
    # A report divides by these figures, and takes their logarithms.
    if wrong := [figure for figure in figures if not 0 < figure < math.inf]:
        raise stored.BENCHMARK.error(str(path), f"{wrong[0]:g} is not a positive number")
    return replace(report, runners=tuple(dict.fromkeys([OPGAP, *report.runners])))
