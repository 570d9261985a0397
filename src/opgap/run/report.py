"""The report of `opgap run`. Its Markdown suits a pull request, so it names the model without its folder."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from opgap import stored
from opgap.page import Cell, Heading, Page, Table, Text, code, count
from opgap.run.results import Agreement, Comparison, OperatorTime, OutputCheck, Side

_OPERATORS_SHOWN = 12
_AGREEMENTS: dict[Agreement, Cell] = {
    Agreement.SAME: "the same as stock",
    Agreement.AS_CPU: "the same as on the CPU, and stock's is not",
    Agreement.DIFFERENT: Text("different", "bold red"),
    Agreement.RANDOM: "random, so not compared",
    Agreement.UNKNOWN: "not compared",
}
_METHOD = (
    "A time is the median of the runs, with inputs and outputs on the device. Outputs are compared with TF32 off. "
    "Operators are timed in other runs, in which each waits for its kernels, so their sum is higher."
)


def document(result: Comparison) -> dict[str, object]:
    return stored.RUN.document(asdict(result))


def page(result: Comparison) -> Page:
    setting = [result.runtime, result.gpu, *(code(f"{key}={value}") for key, value in result.options.items())]
    inputs = ", ".join(f"{code(name)} {shown}" for name, shown in result.inputs.items())
    return [
        Heading(f"{code(Path(result.path).name)}: {_gain(result)}"),
        f"Run with {', '.join(setting)}. Inputs: {inputs or 'none'}.",
        Table(["session", "ms", "runs"], [_side("stock", result.stock), _side("gaps closed", result.closed)]),
        *([f"The stock session fails: {result.stock.error}"] if result.stock.error else []),
        Table(["output", "with the gaps closed", "largest difference"], list(map(_output, result.outputs))),
        Heading("Time by operator"),
        Table(["operator", "stock, ms", "gaps closed, ms"], _operators(result)),
        *result.gaps.page,
        *result.notes,
        Text(_METHOD, "dim"),
    ]


def _gain(result: Comparison) -> str:
    if result.failed:
        return "the outputs differ"
    if not result.stock.milliseconds or not result.closed.milliseconds:
        return "it runs only with its gaps closed"
    if not result.gaps.closed:
        return "no gap was closed"
    return f"stock takes {result.stock.milliseconds / result.closed.milliseconds:.2f} times as long"


def _side(name: str, side: Side) -> list[Cell]:
    return [name, "fails", ""] if side.milliseconds is None else [name, f"{side.milliseconds:.3f}", str(side.runs)]


def _output(check: OutputCheck) -> list[Cell]:
    return [
        code(check.name),
        _AGREEMENTS[check.agreement],
        "" if check.difference is None else f"{check.difference:.1e}",
    ]


def _operators(result: Comparison) -> list[list[Cell]]:
    sides = result.stock.operators, result.closed.operators
    slowest_first = sorted([*sides[0], *sides[1]], key=lambda one: -one.milliseconds)
    ops = list(dict.fromkeys(one.op for one in slowest_first))
    groups = {code(op): [op] for op in ops[:_OPERATORS_SHOWN]}
    if rest := ops[_OPERATORS_SHOWN:]:
        groups[count(len(rest), "other")] = rest
    return [
        [name, *(_time([one for one in side if one.op in members]) for side in sides)]
        for name, members in groups.items()
    ]


def _time(times: Sequence[OperatorTime]) -> str:
    if not times:
        return ""
    on_cpu = sum(one.nodes for one in times if one.on_cpu)
    total = f"{sum(one.milliseconds for one in times):.3f}"
    return f"{total} ({count(on_cpu, 'node')} on the CPU)" if on_cpu else total
