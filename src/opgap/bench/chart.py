"""Draws a benchmark report as a dot chart of each runner's time over the floor, on a logarithmic axis."""

import math
from dataclasses import dataclass

from opgap.bench.report import setting
from opgap.bench.results import OPGAP, Report
from opgap.bench.runners import label
from opgap.templates import Templates


@dataclass(frozen=True)
class Line:
    name: str
    ratios: dict[str, float]
    """Only the runners that have a time are here."""
    own: str
    """This is opgap's ratio as text, or its status if it has no time."""
    is_mean: bool = False


def svg(report: Report) -> str:
    sections = {f"{name.capitalize()} workloads": _lines(report, name) for name in report.sets}
    runners = {runner: label(runner) for runner in report.runners}
    return draw(sections, runners, "GPU time over the memory floor", "floor", setting(report))


def draw(sections: dict[str, list[Line]], runners: dict[str, str], title: str, baseline: str, caption: str) -> str:
    """`runners` has the label of each, and `baseline` that of the ratio 1."""
    ratios = [ratio for lines in sections.values() for line in lines for ratio in line.ratios.values()]
    low, high = min([0.9, *ratios]), max([2, *ratios]) * 1.1
    return Templates().render(
        "bench/chart.svg.j2",
        sections=sections,
        runners=runners,
        title=title,
        baseline=baseline,
        ticks=[2**power for power in range(math.floor(math.log2(high)) + 1)],
        along=lambda ratio: math.log(ratio / low) / math.log(high / low),
        setting=caption,
    )


def _lines(report: Report, set_name: str) -> list[Line]:
    rows, lines = report.rows(set_name), []
    for row in rows:
        ratios = {runner: ratio for runner in report.runners if (ratio := row.ratio(runner))}
        lines.append(Line(row.name, ratios, f"{ratios[OPGAP]:.2f}" if OPGAP in ratios else row.timings[OPGAP].status))
    # A mean over fewer workloads would be drawn as if it compared with the others.
    every = {runner: report.mean(runner, set_name) for runner in report.runners}
    means = {runner: mean for runner, (mean, timed) in every.items() if mean and timed == len(rows)}
    own = f"{means[OPGAP]:.2f}" if OPGAP in means else ""
    return [*lines, Line("geometric mean, of runners with every row", means, own, is_mean=True)]
