"""These are the Reduce operators, ArgMax and ArgMin."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import BEYOND_FLOAT, Array, dtype, floats, int64s, is_integer, limits
from opgap.opinfo.core.workloads import SQUARE, Shape, Tensor, Workload, shape_text
from opgap.opinfo.lines import AXIS_PATTERNS, NAN_IS_UNORDERED, by_lines, draw_lines, hard_lines

_BEYOND_DOUBLE = 2**53 + 1
_INF = np.inf


def _terms(draw: Draw, shape: Shape) -> Array:
    """The terms rarely cancel, and a long line of them still has a sum in float16."""
    return draw.array(0, shape, *((-9, 40) if is_integer(dtype(draw.element())) else (-0.5, 1)), special=False)


def _positive_terms(draw: Draw, shape: Shape) -> Array:
    return draw.array(0, shape, 0.6, 1.9, special=False)


def _factors(draw: Draw, shape: Shape) -> Array:
    """All but a few are 1 or -1, so that no product leaves the range of any type."""
    is_chosen = draw.rng.uniform(size=shape) * math.prod(shape) < 5
    return draw.cast(0, draw.rng.choice([-1, 1], shape) * np.where(is_chosen, draw.rng.uniform(0.6, 3, shape), 1))


def _candidates(draw: Draw, shape: Shape) -> Array:
    """Whole numbers make ties. Only one draw keeps its NaN, as that would hide any other fault of its line."""
    x = draw.array(0, shape, -1000, 1000, special=draw.number < 2)
    if draw.number == 2:
        return draw.cast(0, draw.rng.randint(-2, 3, shape))
    return x if draw.number == 1 else np.where(x == x, x, np.zeros_like(x))


def _sweep(values: Callable[[Draw, Shape], Array], draw: Draw) -> Sample:
    shape, axes = draw_lines(draw)
    x, keepdims = values(draw, shape), draw.choice(None, 0, 1)
    if "axes" in draw.schema.attributes:
        return draw.node(x, axes=draw.choice(axes, axes, axes, None) or None, keepdims=keepdims)
    if draw.number == 1:
        return draw.node(x, draw.maybe(int64s([])), keepdims=keepdims, noop_with_empty_axes=draw.choice(0, 1, 1))
    return draw.node(x, int64s(axes), keepdims=keepdims, noop_with_empty_axes=draw.maybe(1))


def _position_sweep(draw: Draw) -> Sample:
    shape, axes = draw_lines(draw, min_rank=1)
    x, keepdims = _candidates(draw, shape), draw.choice(None, 0, 1)
    return draw.node(x, axis=axes[0], keepdims=keepdims, select_last_index=draw.choice(None, 0, 1, 1))


def _hard_values(draw: HardDraw, shape: Shape, kind: str) -> Array:
    """A sum or a product of integers has one term as large as it can take, so that it still has a result."""
    op, element = draw.schema.op, dtype(draw.element())
    x = _factors(draw, shape) if op == "ReduceProd" else draw.values(0, shape, kind)
    if op in ("ReduceMax", "ReduceMin") or not is_integer(element):
        return x
    x = x if op == "ReduceProd" else abs(_terms(draw, shape)) + 1 if "Log" in op else _terms(draw, shape)
    if kind != "ordinary" and x.size:
        bits = int(limits(element).max).bit_length()
        room = {"ReduceSum": bits - 1, "ReduceL1": bits - 1, "ReduceMean": min(bits - 1, 40), "ReduceProd": bits - 9}
        x.flat[draw.integer(0, x.size - 1)] = 2 ** max(room.get(op, bits // 2 - 1), 1) + 1
    return x


@hard_sweep(
    shape=SHAPES,
    axes=(*AXIS_PATTERNS, None, "empty"),
    values=("ordinary", "positive", "large", "infinite", Apart("nan")),
    keepdims=(None, 0, 1),
    noop_with_empty_axes=(None, 0, 1),
)
def _hard_sweep(draw: HardDraw, shape: str, axes: str | None, values: str, **attributes: Any) -> Sample:
    lengths, listed = hard_lines(draw, shape, axes or "all")
    x, listed = _hard_values(draw, lengths, values), listed if axes in AXIS_PATTERNS else []
    as_input = int64s(listed) if axes and "axes" not in draw.schema.attributes else None
    sample = draw.node(x, as_input, axes=listed or None, **attributes)
    if sample.op == "ReduceMean" and np.any(np.ones(lengths).sum(**_arguments(sample)) == 0):
        raise UndefinedError
    if sample.op == "ReduceMean" and is_integer(x.dtype) and values == "positive":
        # The mean of integers fits their type even where their sum does not.
        x[...] = half = limits(x.dtype).max // 2 + 1
        return sample.with_outputs([np.full(np.shape(x.sum(**_arguments(sample))), half, x.dtype)])
    return sample


_CANDIDATES = ("limits", "negative", "offset", "ties", "infinite", Apart("nan"))


@hard_sweep(shape=SHAPES, axis=(*AXES, None), values=_CANDIDATES, keepdims=(None, 0), select_last_index=(None, 1))
def _hard_position_sweep(draw: HardDraw, shape: str, axis: str | None, values: str, **attributes: Any) -> Sample:
    lengths, (named,) = hard_lines(draw, shape, axis or "first")
    return draw.node(draw.values(0, lengths, values), axis=named if axis else None, **attributes)


def _arguments(sample: Sample) -> dict[str, Any]:
    """Returns the node's choices as NumPy's reductions take them."""
    given = sample.settings["axes"] if "axes" in sample.settings else sample.operands[1]
    default = () if sample.settings.get("noop_with_empty_axes") else None
    axes = tuple(map(int, given)) if given is not None and len(given) else default
    return {"axis": axes, "keepdims": bool(sample.settings["keepdims"])}


def _logarithm(compute: Callable[..., Any], sample: Sample) -> list[Array]:
    """ONNX's reference takes no integers. Their result is rounded toward zero, as a Cast would."""
    x = sample.operands[0]
    result = np.asarray(compute(x.astype(np.float64), **_arguments(sample)))
    if is_integer(x.dtype) and not np.isfinite(result).all():
        raise UndefinedError
    return [np.asarray(np.trunc(result)) if is_integer(x.dtype) else result]


def _mean_sweep(draw: Draw) -> Sample:
    sample = _sweep(_terms, draw)
    if np.any(np.ones(sample.operands[0].shape).sum(**_arguments(sample)) == 0):
        raise UndefinedError
    return sample


def _position(better: np.ufunc, sample: Sample) -> list[Array]:
    """As in ONNX Runtime's CPU provider, a NaN wins at position 0 and is skipped anywhere else."""
    x, axis = sample.operands[0], sample.settings["axis"]
    lines = np.moveaxis(x if is_integer(x.dtype) else x.astype(np.float64), axis, 0)
    is_best = lines == better.reduce(lines)
    found = len(lines) - 1 - is_best[::-1].argmax(0) if sample.settings.get("select_last_index") else is_best.argmax(0)
    found = np.where(lines[0] == lines[0], found, 0)
    return [np.expand_dims(found, axis) if sample.settings["keepdims"] else found]


def _workload(op: str, function: str, type: str, shape: Shape, *axes: int) -> Workload:
    x, is_position = Tensor(type, shape), op.startswith("Arg")
    return Workload(
        op,
        f"{x} axes {shape_text(axes)}",
        [x],
        {"axis": axes[0]} if is_position else {},
        constants={} if is_position else {1: int64s(axes)},
        torch=lambda torch: lambda x: getattr(torch, function)(x, axes[0] if is_position else axes, keepdim=True),
        spot_check=partial(by_lines, axes=axes),
    )


def _edge(op: str, name: str, x: Array, y: Any, **attributes: Any) -> Sample:
    """Each row of `x` is reduced to one element of `y`."""
    if op.startswith("Arg"):
        return edge_case(op, 13, name, [x], int64s(y), axis=1, keepdims=0, **attributes)
    return edge_case(op, 18, name, [x, int64s([1])], np.array(y, x.dtype), keepdims=0)


def _unreduced(op: str, x: list[float], y: list[float]) -> Sample:
    return edge_case(op, 18, "without_axes", [floats(x), int64s([])], floats(y), noop_with_empty_axes=1)


_summing = partial(OpInfo, sweep=partial(_sweep, _terms), hard_sweep=_hard_sweep)
_extreme = partial(
    OpInfo,
    accuracy=Accuracy.EXACT,
    disputes=[NAN_IS_UNORDERED],
    sweep=partial(_sweep, _candidates),
    hard_sweep=_hard_sweep.with_options(values=_CANDIDATES),
)
_INTEGER_LOGARITHM = Dispute(
    "the specification does not say how the logarithm of integers is rounded",
    lambda sample: is_integer(sample.operands[0].dtype),
)

OPINFOS = [
    _summing(
        "ReduceSum",
        edge_cases=[_edge("ReduceSum", "beyond_double", int64s([[_BEYOND_DOUBLE, 2, -4]]), [_BEYOND_DOUBLE - 2])],
        workloads=[
            _workload("ReduceSum", "sum", "float32", (64, 10**6), 1),
            _workload("ReduceSum", "sum", "float16", SQUARE, 0),
        ],
    ),
    OpInfo(
        "ReduceMean",
        sweep=_mean_sweep,
        hard_sweep=_hard_sweep,
        workloads=[_workload("ReduceMean", "mean", "float16", (64, 1024, 768), 2)],
    ),
    _summing("ReduceL1", edge_cases=[_unreduced("ReduceL1", [2, -3], [2, 3])]),
    _summing("ReduceL2", edge_cases=[_unreduced("ReduceL2", [2, -3], [2, 3])]),
    _summing("ReduceSumSquare", edge_cases=[_unreduced("ReduceSumSquare", [2, -3], [4, 9])]),
    OpInfo(
        "ReduceProd", sweep=partial(_sweep, _factors), hard_sweep=_hard_sweep.with_options(values=("ordinary", "large"))
    ),
    OpInfo(
        "ReduceLogSum",
        reference=partial(_logarithm, lambda x, **arguments: np.log(x.sum(**arguments))),
        disputes=[_INTEGER_LOGARITHM],
        sweep=partial(_sweep, _positive_terms),
        hard_sweep=_hard_sweep.with_options(values=("positive",)),
    ),
    _summing(
        "ReduceLogSumExp",
        reference=partial(_logarithm, np.logaddexp.reduce),
        disputes=[_INTEGER_LOGARITHM],
        edge_cases=[
            edge_case("ReduceLogSumExp", 13, "large_values", [floats([100, 100])], floats([100 + np.log(2)])),
            _edge("ReduceLogSumExp", "infinities", floats([[-_INF, -_INF], [_INF, 1], [-_INF, 1]]), [-_INF, _INF, 1]),
        ],
        workloads=[_workload("ReduceLogSumExp", "logsumexp", "float32", (2048, 32000), 1)],
    ),
    *(
        _extreme(
            op,
            edge_cases=[
                edge_case(op, 13, "beyond_float", [int64s([other, BEYOND_FLOAT])], int64s([BEYOND_FLOAT])),
                # A kernel that starts from the last finite float never gets past it.
                edge_case(op, 13, "only_infinities", [floats([[far, 1], [far, far]])], axes=[0]),
            ],
        )
        for op, other, far in (("ReduceMax", 1, -_INF), ("ReduceMin", 2**30, _INF))
    ),
    _extreme(
        "ArgMax",
        reference=partial(_position, np.fmax),
        sweep=_position_sweep,
        hard_sweep=_hard_position_sweep,
        edge_cases=[_edge("ArgMax", "beyond_double", int64s([[_BEYOND_DOUBLE - 1, _BEYOND_DOUBLE]]), [1])],
        workloads=[
            _workload("ArgMax", "argmax", "bfloat16", (512, 128256), 1),
            _workload("ArgMax", "argmax", "float32", (16, 21, 512, 512), 1),
        ],
    ),
    _extreme(
        "ArgMin",
        reference=partial(_position, np.fmin),
        sweep=_position_sweep,
        hard_sweep=_hard_position_sweep,
        edge_cases=[_edge("ArgMin", "only_infinities", floats([[_INF] * 3]), [2], select_last_index=1)],
    ),
]
