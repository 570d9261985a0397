"""These operators reduce, scan or search along an axis."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case, new_kernel_sample
from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, SEVERAL_BLOCKS, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import BEYOND_FLOAT, Array, array, dtype, floats, int64s, is_integer, ones
from opgap.opinfo.core.workloads import SQUARE, Shape, SpotCheck, Tensor, Workload, shape_text
from opgap.registry.schemas import Schema

_ONE_AXIS_SINCE = 13


def _hardmax_sweep(draw: Draw) -> Sample:
    """The last two draws have lines so long that a GPU kernel is likely to split them."""
    long = {6: ((2, SEVERAL_BLOCKS), 1), 7: ((1, 1300, 24), 1)}
    shape = draw.shape(1)
    axis: int | None = draw.axis(len(shape), negative=draw.version >= NEGATIVE_AXES_SINCE)
    shape, axis = long.get(draw.number, (shape, draw.choice(axis, axis, None) if len(shape) > 1 else axis))
    x = draw.array(0, shape)
    # Whole numbers make ties. The specification does not order NaN.
    wide = np.nan_to_num(x.astype(np.float64), nan=0, posinf=np.inf, neginf=-np.inf)
    return draw.node(draw.cast(0, np.rint(wide) if draw.number % 2 else wide), axis=axis)


def _hardmax(sample: Sample) -> list[Array]:
    """ONNX's reference does not flatten before version 13."""
    (x,) = sample.operands
    axis = sample.settings["axis"] % x.ndim
    if not x.size:
        return [x]
    inner = math.prod(x.shape[axis + 1 :]) if sample.schema.version >= _ONE_AXIS_SINCE else 1
    lines = x.astype(np.float64).reshape(math.prod(x.shape[:axis]), -1, inner)
    is_first = np.arange(lines.shape[1])[:, None] == lines.argmax(1, keepdims=True)
    return [is_first.astype(np.float64).reshape(x.shape)]


def _hardmax_workload(type: str, shape: Shape, axis: int) -> Workload:
    return Workload(
        "Hardmax",
        f"{type} {shape_text(shape)} axis {axis}",
        [Tensor(type, shape)],
        {"axis": axis},
        torch=lambda torch: lambda x: torch.zeros_like(x).scatter_(axis, x.argmax(axis, keepdim=True), 1),
    )


def _hardmax_samples(schema: Schema, element: str) -> dict[str, Sample]:
    """The input has ties, and gives another answer when it is flattened."""
    x, sample = [[[1, 5, 2], [7, 3, 7]], [[4, 6, 6], [4, 0, 9]]], partial(new_kernel_sample, schema, element)
    return {
        "": sample(x, axis=1),
        "default axis": sample(x),
        "first axis": sample(x, axis=0),
        "empty": sample(ones(0, 3)),
    }


def _factors(draw: Draw, shape: tuple[int, ...], axis: int) -> Array:
    """The products neither underflow nor overflow a float. Those along a long axis are exact in any order."""
    kind, signs = dtype(draw.element()), draw.rng.choice([-1, 1], shape)
    if is_integer(kind):
        return np.asarray(signs * (2 * draw.rng.randint(0, 50, shape) + 1)).astype(kind)
    exponents = draw.rng.randint(-3, 4, shape) if shape[axis] > 1000 else draw.rng.uniform(-2, 2, shape)
    return draw.cast(0, signs * 2.0 ** (exponents - np.roll(exponents, 1, axis)))


def _cumprod_sweep(draw: Draw) -> Sample:
    """The last four draws have long rows or long columns."""
    long = {12: ((SEVERAL_BLOCKS,), 0), 13: ((3, 9001), 1), 14: ((2, 1501, 3), 1), 15: ((1100, 16), 0)}
    shape = draw.shape(1)
    shape, axis = long.get(draw.number, (shape, draw.axis(len(shape))))
    exclusive, reverse = draw.choice(None, 0, 1, 1), draw.choice(None, 0, 1, 1)
    return draw.node(_factors(draw, shape, axis), draw.cast(1, axis), exclusive=exclusive, reverse=reverse)


def _cumprod(sample: Sample) -> list[Array]:
    x, axis = sample.operands[0], sample.operands[1].item()
    order = slice(None, None, -1 if sample.settings["reverse"] else 1)
    factors = np.moveaxis(x if is_integer(x.dtype) else x.astype(np.float64), axis, 0)[order]
    if sample.settings["exclusive"]:
        factors = np.concatenate([np.ones_like(factors[:1]), factors[:-1]])
    return [np.moveaxis(np.cumprod(factors, 0, factors.dtype)[order], 0, axis)]


def _power_of_two(positions: Any) -> Any:
    """A hash gives each position a power of two from 1/8 to 8, with either sign."""
    bits = (positions * 2654435761 % 2**32) ** 2 >> 40
    return 2.0 ** (bits % 7 - 3) * (bits // 8 % 2 * 2 - 1)


def _cumprod_workload(type: str, shape: Shape, axis: int) -> Workload:
    """Each factor is its own power of two over that of the one before, so all but two cancel in every product."""
    stride = math.prod(shape[axis + 1 :])

    def check(workload: Workload) -> SpotCheck:
        positions = scattered(workload.output)
        before_first = positions - (positions // stride % shape[axis] + 1) * stride
        return SpotCheck(positions, _power_of_two(positions) / _power_of_two(before_first))

    return Workload(
        "CumProd",
        f"{type} {shape_text(shape)} axis {axis}",
        [Tensor(type, shape, generate=lambda at: _power_of_two(at) / _power_of_two(at - stride))],
        constants={1: int64s(axis)},
        opset=26,
        torch=lambda torch: lambda x: torch.cumprod(x, axis),
        spot_check=check,
    )


def _cumprod_edge(name: str, x: Array, y: list[float]) -> Sample:
    return edge_case("CumProd", 26, name, [x, int64s(0)], np.array(y, x.dtype))


_exact = partial(OpInfo, accuracy=Accuracy.EXACT)

_CUBE, _BIG = floats([[[1, 4], [3, 2]]]), 2.0**100

OPINFOS = [
    *map(_exact, ["ArgMax", "ArgMin", "Unique"]),
    *(
        _exact(
            op,
            edge_cases=[edge_case(op, 13, "beyond_float", [int64s([other, BEYOND_FLOAT])], int64s([BEYOND_FLOAT]))],
        )
        for op, other in (("ReduceMax", 1), ("ReduceMin", 2**30))
    ),
    OpInfo(
        "ReduceLogSumExp",
        edge_cases=[edge_case("ReduceLogSumExp", 13, "large_values", [floats([100, 100])], floats([100 + np.log(2)]))],
    ),
    _exact(
        "TopK",
        edge_cases=[edge_case("TopK", 11, "empty_batch", [ones(0, 4), int64s([2])], ones(0, 2), int64s(ones(0, 2)))],
    ),
    _exact(
        "Hardmax",
        reference=_hardmax,
        sweep=_hardmax_sweep,
        draws=8,
        edge_cases=[
            edge_case("Hardmax", 11, "flattens", [_CUBE], floats([[[0, 1], [0, 0]]]), axis=1),
            edge_case("Hardmax", 13, "keeps_axes", [_CUBE], floats([[[0, 1], [1, 0]]]), axis=1),
            edge_case("Hardmax", 13, "minus_infinity", [floats([[-np.inf] * 3])], floats([[1, 0, 0]])),
            edge_case("Hardmax", 13, "equal_zeros", [floats([[-1, -0.0, 0]])], floats([[0, 1, 0]])),
        ],
        workloads=[
            _hardmax_workload("float32", SQUARE, 1),
            _hardmax_workload("float16", (512, 128256), 1),
            _hardmax_workload("float32", (16, 21, 512, 512), 1),
        ],
        cpp_samples=[cpp_sample("Y = Hardmax <axis = 1> (X)", [[1, -2, 3], [2, 0.5, -1]])],
        new_kernel_samples=_hardmax_samples,
    ),
    OpInfo(
        "CumProd",
        reference=_cumprod,
        accuracy=lambda sample: Accuracy.EXACT if is_integer(sample.operands[0].dtype) else Accuracy.ELEMENTWISE,
        sweep=_cumprod_sweep,
        draws=16,
        edge_cases=[
            _cumprod_edge("zero_before_large_factors", floats([0, *[_BIG] * 40]), [0] * 41),
            _cumprod_edge(
                "stretch_out_of_range", floats([1 / _BIG, _BIG, _BIG, 1 / _BIG] * 9), [1 / _BIG, 1, _BIG, 1] * 9
            ),
            _cumprod_edge("zero_times_infinity", floats([2, np.inf, -1, 0, 3]), [2, np.inf, -np.inf, np.nan, np.nan]),
            _cumprod_edge("wraps", array("uint32", [65537, 65537, 3]), [65537, 131073, 393219]),
        ],
        workloads=[
            _cumprod_workload("float32", SQUARE, 1),
            _cumprod_workload("float16", SQUARE, 0),
            _cumprod_workload("float32", (2**26,), 0),
        ],
    ),
]
