"""ConstantOfShape, Range and OneHot make a large output from a few numbers."""

import math
from fractions import Fraction

import numpy as np
import onnx

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, converted, dtype, floats, int64s, is_integer, limits
from opgap.opinfo.core.workloads import Shape, SpotCheck, Tensor, Workload


def _constant_sweep(draw: Draw) -> Sample:
    value = converted(draw.rng.uniform(-8, 8, 1), draw.types["T2"])
    return draw.node(int64s(draw.shape()), value=onnx.numpy_helper.from_array(value))


def _constant(sample: Sample) -> list[Array]:
    value = sample.attributes.get("value")
    element = floats(0) if value is None else onnx.numpy_helper.to_array(value).reshape(())
    return [np.broadcast_to(element, sample.operands[0].tolist()).copy()]


def _range_sweep(draw: Draw) -> Sample:
    """The deltas are exact in every type, so that no rounding can decide the length."""
    deltas = (1, 3, -2) if "int" in draw.element() else (1, 0.25, -1.5)
    start, delta = draw.integer(-8, 8), draw.choice(*deltas)
    steps = (draw.choice(700, 2051), draw.integer(1, 9) + 0.5, -2)[draw.number % 3]
    return draw.node(draw.cast(0, start), draw.cast(0, math.floor(start + steps * delta)), draw.cast(0, delta))


@hard_sweep(start=("small", "large", "least"), delta=("one", "backward", "large"), steps=(0, 1, 2.5, 33, -2))
def _hard_range_sweep(draw: HardDraw, start: str, delta: str, steps: float) -> Sample:
    """Integers go beyond what a float of their width holds, and their span may be beyond their own type."""
    kind = dtype(draw.element())
    top = int(limits(kind).max) if is_integer(kind) else 2 ** (limits(kind).nmant - 1)
    step = {"one": 1, "backward": -3, "large": max(top // 40 if start != "least" else top // 20, 2)}[delta]
    first = {"small": draw.integer(-3, 3), "large": top // 8 + 1, "least": 6 - top + 100 * (step < 0)}[start]
    last = max(first + int(Fraction(steps) * step), -top)
    return draw.node(*(np.array(number).astype(kind) for number in (first, last, step)))


def _range(sample: Sample) -> list[Array]:
    """ONNX's reference rounds the step in float."""
    start, limit, delta = (operand.item() for operand in sample.operands)
    if not delta:
        raise UndefinedError
    if is_integer(sample.operands[0].dtype):
        return [int64s(range(start, limit, delta))]
    return [start + delta * np.arange(max(math.ceil((limit - start) / delta), 0), dtype=np.float64)]


def _range_workload(length: int) -> Workload:
    def check(workload: Workload) -> SpotCheck:
        positions = scattered(workload.output)
        return SpotCheck(positions, positions)

    return Workload(
        "Range",
        f"int64 [{length}]",
        [],
        constants=dict(enumerate(map(int64s, (0, length, 1)))),
        torch=lambda torch: lambda: torch.arange(length, device="cuda"),
        spot_check=check,
    )


def _one_hot_sweep(draw: Draw) -> Sample:
    shape, depth, has_negatives = draw.shape(1, 3), draw.integer(1, 9), draw.version >= NEGATIVE_AXES_SINCE
    indices = draw.rng.randint(-depth - 2 if has_negatives else 0, depth + 2, shape)
    axis = draw.integer(0, len(shape) - 1) if draw.number == 0 else draw.maybe(-1 if has_negatives else len(shape))
    return draw.node(draw.cast(0, indices), draw.cast(1, depth), draw.array(2, [2]), axis=axis)


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), depth=(1, 3, 33), depth_shape=((), (1,)))
def _hard_one_hot_sweep(draw: HardDraw, shape: str, axis: str | None, depth: int, depth_shape: Shape) -> Sample:
    lengths, along = draw.along(shape, axis or "last")
    indices = draw.rng.randint(-depth - 2 if draw.version >= NEGATIVE_AXES_SINCE else 0, depth + 2, lengths)
    named = draw.spelled(along + (axis == "last"), len(lengths) + 1) if axis else None
    return draw.node(draw.cast(0, indices), draw.cast(1, np.full(depth_shape, depth)), draw.values(2, [2]), axis=named)


def _one_hot(sample: Sample) -> list[Array]:
    """ONNX's reference does not cast a fraction to an integer."""
    given, depth, values = sample.operands
    indices, classes = np.trunc(given.astype(np.float64)), int(depth.item())
    indices = np.where(indices < 0, indices + classes, indices)
    is_hot = np.moveaxis(indices[..., None] == np.arange(classes), -1, sample.settings["axis"])
    return [values[is_hot.astype(np.intp)]]


def _one_hot_workload(shape: Shape, depth: int) -> Workload:
    indices = Tensor("int64", shape, 0, depth - 1)
    return Workload(
        "OneHot",
        f"{indices} to {depth} classes",
        [indices, Tensor("int64", (2,), generate=lambda positions: positions)],
        constants={1: int64s(depth)},
        torch=lambda torch: lambda indices, values: torch.nn.functional.one_hot(indices, depth),
    )


OPINFOS = [
    OpInfo("ConstantOfShape", reference=_constant, accuracy=Accuracy.COPY, sweep=_constant_sweep, draws=2),
    OpInfo(
        "Range",
        reference=_range,
        accuracy=lambda sample: Accuracy.EXACT if is_integer(sample.operands[0].dtype) else Accuracy.SUM,
        sweep=_range_sweep,
        hard_sweep=_hard_range_sweep,
        workloads=[_range_workload(2**25)],
        draws=3,
        edge_cases=[
            edge_case(
                "Range",
                27,
                "past_the_whole_numbers_of_float16",
                [array("float16", number) for number in (2046, 2054, 1)],
                array("float16", [2046, 2047, 2048, 2048, 2050, 2052, 2052, 2052]),
            )
        ],
    ),
    OpInfo(
        "OneHot",
        reference=_one_hot,
        accuracy=Accuracy.COPY,
        sweep=_one_hot_sweep,
        hard_sweep=_hard_one_hot_sweep.for_copies(),
        draws=2,
        edge_cases=[
            edge_case(
                "OneHot", 11, "fractions", [floats([1.9, 0.5]), floats(2.5), floats([0, 1])], 1 - np.eye(2, dtype="f4")
            )
        ],
        workloads=[_one_hot_workload((256, 128), 1000)],
    ),
]
