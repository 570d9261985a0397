"""Writes a benchmark report as a page."""

from collections import defaultdict
from itertools import product

from opgap.bench.results import OPGAP, Report, Row, Status
from opgap.bench.runners import label
from opgap.page import Cell, Heading, Items, Page, Table, Text

_TITLES = {"networks": "Shapes of real networks", "operators": "Further operators"}


def page(report: Report) -> Page:
    blocks: list[Heading | Items | Table | Cell] = [
        f"Microseconds of GPU time per call, less the {report.empty_kernel_microseconds:.1f} of an empty kernel, "
        f"with the ratio to the memory floor in brackets. {setting(report)}"
    ]
    for name in report.sets:
        rows: list[list[Cell]] = [
            [row.name, f"{row.floor_microseconds:.1f}", *(_cell(row, runner) for runner in report.runners)]
            for row in report.rows(name)
        ]
        rows.append(["geometric mean, times the floor", "1", *(mean(report, each, name) for each in report.runners)])
        columns = ["workload", "floor", *map(label, report.runners)]
        blocks += [Heading(_TITLES.get(name, f"{name.capitalize()} workloads")), Table(columns, rows)]
    if report.host_microseconds:
        times = ", ".join(f"{op} {taken:.0f}" for op, taken in report.host_microseconds.items())
        blocks.append(f"Microseconds of host time for a warm call of opgap on a small tensor: {times}.")
    notes: list[list[Cell]] = [[f"{label(peer)} did not run: {why}"] for peer, why in report.absent.items()]
    reasons = defaultdict(list)
    for runner, row in product(report.runners, report.workloads):
        if reason := row.timings[runner].reason:
            reasons[runner, reason].append(row.name)
    for (runner, reason), (first, *others) in reasons.items():
        names = f"{first} and {len(others)} more" if others else first
        notes.append([f"{label(runner)}, {names}: {reason}"])
    return [*blocks, Heading("Notes"), Items(notes)] if notes else blocks


def setting(report: Report) -> str:
    versions = ", ".join(f"{library} {version}" for library, version in report.versions.items())
    return f"{report.card}, copying {report.bytes_per_second / 1e12:.2f} TB/s; {versions}."


def mean(report: Report, runner: str, set: str) -> str:
    """A mean that leaves workloads out says so, because it then compares with no other."""
    ratio, timed = report.mean(runner, set)
    total = len(report.rows(set))
    return "none" if ratio is None else f"{ratio:.2f}" + (f" ({timed} of {total})" if timed < total else "")


def _cell(row: Row, runner: str) -> Cell:
    timing = row.timings[runner]
    if timing.status is Status.TIMED:
        return f"{timing.microseconds:.1f} ({row.ratio(runner):.2f})"
    return Text(timing.status, "red" if runner == OPGAP and timing.status is not Status.UNSUPPORTED else "dim")
