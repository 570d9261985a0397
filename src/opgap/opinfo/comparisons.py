"""These elementwise operators compare their operands, or choose among them."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.core.broadcasting import binary_operands, binary_shapes, elementwise_workload, variadic_shapes
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, limits, rounded
from opgap.opinfo.core.workloads import ODD_SQUARE, SQUARE, STANDARD, VARIED, Shape, Tensor, Workload, in_set

NAN_IS_UNSPECIFIED = Dispute(
    "the specification does not say what NaN gives",
    lambda sample: any((x != x).any() for x in sample.input_arrays),
    only_where_nan=True,
)
_INPUT_COUNTS = (2, 3, 6, 2, 1)
_CROSSED_BOUNDS_SINCE = 13


def _comparison_sweep(draw: Draw) -> Sample:
    if "broadcast" in draw.schema.attributes:
        first, second, attributes = binary_shapes(draw)
        return draw.node(draw.array(0, first, 0, 2), draw.array(1, second, 0, 2), **attributes)
    shape = draw.shape()
    a = draw.array(0, draw.broadcastable(shape))
    # Half of the pairs are equal, the NaNs and the limits among them.
    b = np.where(draw.rng.rand(*shape) < 0.5, a, draw.array(1, shape))
    return draw.node(*draw.choice((a, b), (b, a)))


def _comparison(op: str, compare: Callable[[Array, Array], Any], **fields: Any) -> OpInfo:
    def reference(sample: Sample) -> list[Array]:
        return [np.asarray(compare(*binary_operands(sample)))]

    hard = pointwise_sweeps.binary(values=("ties", "limits", "offset", "nan"))
    return OpInfo(op, reference=reference, accuracy=Accuracy.EXACT, sweep=_comparison_sweep, hard_sweep=hard, **fields)


def _comparison_workload(op: str, compare: Callable[[Any, Any], Any], type: str, *shapes: Shape) -> Workload:
    """The inputs have few distinct values, so that many pairs are equal."""
    inputs = [Tensor(type, shape, 0, 3, whole=True, seed=seed) for seed, shape in enumerate(shapes)]
    return elementwise_workload(op, *inputs, expression=lambda xp, cast: compare)


equal_workload = partial(_comparison_workload, "Equal", lambda a, b: a == b)


def _extreme_sweep(draw: Draw) -> Sample:
    return draw.node(*(draw.array(0, shape) for shape in variadic_shapes(draw, _INPUT_COUNTS[draw.number])))


def _where_sweep(draw: Draw) -> Sample:
    shape = draw.shape()
    shapes = [shape, draw.broadcastable(shape), draw.broadcastable(shape)]
    return draw.node(*(draw.array(position, shapes[own]) for position, own in enumerate(draw.rng.permutation(3))))


@hard_sweep(**pointwise_sweeps.BROADCASTS, condition=("first", "second", "scalar"))
def _hard_where_sweep(draw: HardDraw, condition: str, **broadcast: Any) -> Sample:
    first, second = pointwise_sweeps.broadcast_shapes(draw, **broadcast)
    choices = draw.array(0, {"first": first, "second": second, "scalar": ()}[condition])
    return draw.node(choices, draw.values(1, first), draw.values(2, draw.choice(first, second, second), "nan"))


@hard_sweep(**pointwise_sweeps.ONE_INPUT, bounds=("both", "low", "high", "none", "equal", "crossed"))
def _hard_clip_sweep(draw: HardDraw, shape: str, values: str, bounds: str) -> Sample:
    if "min" in draw.schema.attributes:
        return _clip_sweep(draw)
    low, high = map(np.asarray, sorted(draw.values(0, [2], "ordinary" if values == "nan" else values)))
    given = {"low": (low,), "high": (None, high), "none": (), "equal": (low, low)}.get(bounds, (low, high))
    is_crossed = bounds == "crossed" and draw.version >= _CROSSED_BOUNDS_SINCE
    return draw.node(draw.values(0, draw.lengths(shape), values), *given[:: -1 if is_crossed else 1])


def _clip_sweep(draw: Draw) -> Sample:
    x, ends = draw.array(0, draw.shape()), draw.array(0, (2,), -6, 6, special=False)
    low, high = ends if draw.version >= _CROSSED_BOUNDS_SINCE and draw.number == 1 else sorted(ends)
    has_low, has_high = (True, True) if draw.number < 2 else draw.choice((True, False), (False, True), (False, False))
    if "min" in draw.schema.attributes:
        return draw.node(x, min=float(low) if has_low else None, max=float(high) if has_high else None)
    return draw.node(x, np.asarray(low) if has_low else None, np.asarray(high) if has_high else None)


def _clip(sample: Sample) -> list[Array]:
    """An omitted bound is the type's own limit, to which ONNX's reference does not clip an infinity."""
    x, *given = sample.operands
    settings = (sample.settings.get(name) for name in ("min", "max"))
    low, high = given or (None if one is None else rounded(np.array(one), x.dtype) for one in settings)
    low = np.array(limits(x.dtype).min, x.dtype) if low is None else low
    high = np.array(limits(x.dtype).max, x.dtype) if high is None else high
    return [np.asarray(np.minimum(high, np.maximum(x, low)))]


def _far_apart(op: str, choose: Callable[[int, int], int]) -> list[Sample]:
    """A kernel that compares by subtracting overflows on these. A third input takes it off its path for two."""
    samples = []
    for name in "int32", "int64":
        top = int(np.iinfo(name).max)
        first, second, chosen = (array(name, one) for one in ([top, -5], [-5, top], [choose(top, -5)] * 2))
        samples.append(edge_case(op, 12, f"far_apart_{name}", [first, second, first], chosen))
    return samples


_extreme = partial(
    OpInfo,
    accuracy=Accuracy.EXACT,
    disputes=[NAN_IS_UNSPECIFIED],
    sweep=_extreme_sweep,
    draws=len(_INPUT_COUNTS),
    hard_sweep=pointwise_sweeps.variadic("limits", "wide", "offset", Apart("nan")),
)
_MAX_WORKLOAD = elementwise_workload(
    "Max", *(Tensor("int8", SQUARE, -128, 127, seed=seed) for seed in range(2)), torch=lambda torch: torch.maximum
)
_WHERE_WORKLOAD = elementwise_workload(
    "Where",
    Tensor("bool", (8, 1, 512, 512), 0, 1),
    Tensor("float16", (8, 12, 512, 512)),
    Tensor("float16", ()),
    torch=lambda torch: torch.where,
)
_CLIP_WORKLOAD = elementwise_workload(
    "Clip",
    Tensor("bfloat16", (32, 96, 112, 112)),
    note="from 0 to 6",
    constants={1: array("bfloat16", 0), 2: array("bfloat16", 6)},
    torch=lambda torch: lambda x: x.clamp(0, 6),
)

OPINFOS = [
    _comparison(
        "Equal",
        operator.eq,
        workloads=[
            *in_set(STANDARD, equal_workload("float32", SQUARE, SQUARE), equal_workload("float32", SQUARE, (8192, 1))),
            *in_set(
                VARIED, equal_workload("float16", ODD_SQUARE, (8191, 1)), equal_workload("int32", ODD_SQUARE, (8193,))
            ),
        ],
        host_workload=equal_workload("float32", (4, 4), (4, 4)),
        cpp_samples=[cpp_sample("C = Equal (A, B)", [[1, -2, 3], [0, -2, 4]], [1, -2, 4])],
    ),
    _comparison(
        "Greater",
        operator.gt,
        draws=3,
        workloads=[_comparison_workload("Greater", lambda a, b: a > b, "bfloat16", (8, 512, 3072), ())],
    ),
    _comparison("GreaterOrEqual", operator.ge, draws=3),
    _comparison("Less", operator.lt, draws=3),
    _comparison("LessOrEqual", operator.le, draws=3),
    _extreme("Max", edge_cases=_far_apart("Max", max), workloads=[_MAX_WORKLOAD]),
    _extreme("Min", edge_cases=_far_apart("Min", min)),
    OpInfo(
        "Where",
        accuracy=Accuracy.EXACT,
        sweep=_where_sweep,
        draws=5,
        hard_sweep=_hard_where_sweep,
        workloads=[_WHERE_WORKLOAD],
    ),
    OpInfo(
        "Clip",
        reference=_clip,
        accuracy=Accuracy.EXACT,
        disputes=[NAN_IS_UNSPECIFIED],
        sweep=_clip_sweep,
        hard_sweep=_hard_clip_sweep,
        draws=5,
        workloads=[_CLIP_WORKLOAD],
    ),
]
