"""These operators keep a running total along an axis."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.sweeps import SEVERAL_BLOCKS, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, dtype, floats, int64s, is_integer
from opgap.opinfo.core.workloads import SQUARE, Shape, SpotCheck, Tensor, Workload, shape_text

_BIG = 2.0**100


def _factors(draw: Draw, shape: tuple[int, ...], axis: int) -> Array:
    """The products neither underflow nor overflow a float. Those along a long axis are exact in any order."""
    kind, signs = dtype(draw.element()), draw.rng.choice([-1, 1], shape)
    if is_integer(kind):
        return np.asarray(signs * (2 * draw.rng.randint(0, 50, shape) + 1)).astype(kind)
    exponents = draw.rng.randint(-3, 4, shape) if shape[axis] > 1000 else draw.rng.uniform(-2, 2, shape)
    return draw.cast(0, signs * 2.0 ** (exponents - np.roll(exponents, 1, axis)))


def _terms(draw: Draw, shape: tuple[int, ...]) -> Array:
    """Integers include their type's limits, so their sums wrap."""
    return draw.array(0, shape, special=is_integer(dtype(draw.element())))


def _sweep(draw: Draw) -> Sample:
    """The last five draws have long rows or long columns."""
    long = {12: ((SEVERAL_BLOCKS,), 0), 13: ((3, 9001), 1), 14: ((2, 1501, 3), 1), 15: ((1100, 16), 0)}
    long[11] = (257, 2056), 0
    shape = draw.shape(1)
    shape, axis = long.get(draw.number, (shape, draw.axis(len(shape))))
    exclusive, reverse = draw.choice(None, 0, 1, 1), draw.choice(None, 0, 1, 1)
    x = _factors(draw, shape, axis) if draw.schema.op == "CumProd" else _terms(draw, shape)
    return draw.node(x, draw.cast(1, axis), exclusive=exclusive, reverse=reverse)


@hard_sweep(shape=SHAPES, axis=AXES, exclusive=(None, 0, 1), reverse=(None, 0, 1))
def _hard_sweep(draw: HardDraw, shape: str, axis: str, values: str | None = None, **attributes: Any) -> Sample:
    lengths, along = draw.along(shape, axis)
    x = draw.values(0, lengths, values) if values else _factors(draw, lengths, along)
    return draw.node(x, draw.cast(1, draw.spelled(along, len(lengths))), **attributes)


def _scan(operation: np.ufunc, sample: Sample) -> list[Array]:
    x, axis = sample.operands[0], sample.operands[1].item()
    order = slice(None, None, -1 if sample.settings["reverse"] else 1)
    values = np.moveaxis(x if is_integer(x.dtype) else x.astype(np.float64), axis, 0)[order]
    if sample.settings["exclusive"]:
        values = np.concatenate([np.full_like(values[:1], operation.identity), values[:-1]])
    return [np.moveaxis(operation.accumulate(values, 0, values.dtype)[order], 0, axis)]


def _power_of_two(positions: Any) -> Any:
    """A hash gives each position a power of two from 1/8 to 8, with either sign."""
    bits = (positions * 2654435761 % 2**32) ** 2 >> 40
    return 2.0 ** (bits % 7 - 3) * (bits // 8 % 2 * 2 - 1)


def _workload(op: str, type: str, shape: Shape, axis: int) -> Workload:
    """Each element undoes the power of two of the one before it, so all but two cancel in every result."""
    undo = operator.truediv if op == "CumProd" else operator.sub
    stride = math.prod(shape[axis + 1 :])

    def check(workload: Workload) -> SpotCheck:
        positions = scattered(workload.output)
        before_first = positions - (positions // stride % shape[axis] + 1) * stride
        return SpotCheck(positions, undo(_power_of_two(positions), _power_of_two(before_first)))

    return Workload(
        op,
        f"{type} {shape_text(shape)} axis {axis}",
        [Tensor(type, shape, generate=lambda at: undo(_power_of_two(at), _power_of_two(at - stride)))],
        constants={1: int64s(axis)},
        opset=26 if op == "CumProd" else 14,
        torch=lambda torch: lambda x: getattr(torch, op.lower())(x, axis),
        spot_check=check,
    )


def _cumprod_edge(name: str, x: Array, y: list[float]) -> Sample:
    return edge_case("CumProd", 26, name, [x, int64s(0)], np.array(y, x.dtype))


OPINFOS = [
    OpInfo(
        "CumSum",
        reference=partial(_scan, np.add),
        accuracy=lambda sample: Accuracy.EXACT if is_integer(sample.operands[0].dtype) else Accuracy.SUM,
        sweep=_sweep,
        draws=16,
        hard_sweep=_hard_sweep.with_options(values=("ordinary", "positive", "infinite")),
        workloads=[_workload("CumSum", "float32", SQUARE, 1), _workload("CumSum", "bfloat16", (16, 2048, 1024), 1)],
    ),
    OpInfo(
        "CumProd",
        reference=partial(_scan, np.multiply),
        accuracy=lambda sample: Accuracy.EXACT if is_integer(sample.operands[0].dtype) else Accuracy.ELEMENTWISE,
        sweep=_sweep,
        draws=16,
        hard_sweep=_hard_sweep,
        edge_cases=[
            _cumprod_edge("zero_before_large_factors", floats([0, *[_BIG] * 40]), [0] * 41),
            _cumprod_edge(
                "stretch_out_of_range", floats([1 / _BIG, _BIG, _BIG, 1 / _BIG] * 9), [1 / _BIG, 1, _BIG, 1] * 9
            ),
            _cumprod_edge("zero_times_infinity", floats([2, np.inf, -1, 0, 3]), [2, np.inf, -np.inf, np.nan, np.nan]),
            _cumprod_edge("wraps", array("uint32", [65537, 65537, 3]), [65537, 131073, 393219]),
        ],
        workloads=[
            _workload("CumProd", "float32", SQUARE, 1),
            _workload("CumProd", "float16", SQUARE, 0),
            _workload("CumProd", "float32", (2**26,), 0),
        ],
    ),
]
