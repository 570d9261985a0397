"""A report as JSON, and back."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from opgap.bench.results import OPGAP, Report, Row, Status, Timing
from opgap.bench.runners import named
from opgap.bench.workloads import matcher
from opgap.errors import OpgapError
from opgap.outputs import note_input
from opgap.stored import FORMAT_VERSION, parse_document


def document(report: Report) -> dict[str, object]:
    means = {
        name: {
            runner: dict(zip(("ratio", "workloads"), report.mean(runner, name), strict=True))
            for runner in report.runners
        }
        for name in report.sets
    }
    return {"format_version": FORMAT_VERSION, **asdict(report), "geometric_means": means}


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
    kind = "a report of opgap bench"
    note_input(path)
    stored = parse_document(str(path), path.read_bytes(), kind, "workloads")
    try:
        runners = tuple(dict.fromkeys([OPGAP, *map(str, stored["runners"])]))
        return Report(
            str(stored["card"]),
            {library: str(version) for library, version in stored["versions"].items()},
            _positive(stored["bytes_per_second"]),
            _positive(stored["empty_kernel_microseconds"]),
            runners,
            {peer: str(why) for peer, why in stored["absent"].items()},
            tuple(_row(row, runners) for row in stored["workloads"]),
            {op: _positive(taken) for op, taken in stored["host_microseconds"].items()},
        )
    except KeyError as error:
        raise OpgapError(f"{path} is not {kind}: it lacks {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise OpgapError(f"{path} is not {kind}: {error}") from error


def _row(row: dict[str, Any], runners: tuple[str, ...]) -> Row:
    timings = {runner: _timing(row["timings"][runner]) for runner in runners}
    floor = _positive(row["floor_microseconds"])
    return Row(str(row["name"]), str(row["op"]), str(row["set"]), int(row["bytes"]), floor, timings)


def _timing(timing: dict[str, Any]) -> Timing:
    status, reason = Status(timing["status"]), timing["reason"]
    taken = _positive(timing["microseconds"]) if status is Status.TIMED else None
    return Timing(status, taken, None if reason is None else str(reason))


def _positive(value: Any) -> float:
    if not 0 < float(value) < float("inf"):
        raise ValueError(f"{value} is not a positive number")
    return float(value)
