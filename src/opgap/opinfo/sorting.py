"""The data decides how long the outputs of NonZero and Unique are."""

from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, int64s, ones
from opgap.opinfo.core.workloads import SpotCheck, Tensor, Workload

_LONG = 8300
"""A GPU sorts this many elements by their digits, and fewer by merging."""
_UNIQUE_FORMS = [((_LONG,), None), ((9, 3, 2), 0), ((2, 600, 2), -2), ((3, 0), None), ((4, 5), None), ((_LONG,), 0)]
"""Each has a shape and an axis. The last asks only for the sorted values."""


def _non_zero_sweep(draw: Draw) -> Sample:
    x = draw.array(0, (3, 2801) if draw.number == 2 else draw.shape(1))
    x[draw.rng.uniform(size=x.shape) < 0.5] = 0
    return draw.node(x)


@hard_sweep(shape=(*SHAPES, Apart("scalar")), zeros=(0, 0.5, 1))
def _hard_non_zero_sweep(draw: HardDraw, shape: str, zeros: float) -> Sample:
    x = draw.array(0, () if shape == "scalar" else draw.lengths(shape, 1))
    x[draw.rng.uniform(size=x.shape) < zeros] = 0
    return draw.node(x)


def _non_zero(sample: Sample) -> list[Array]:
    return [np.argwhere(sample.operands[0] != 0).T]


def _non_zero_workload(type: str) -> Workload:
    """Every third element is not zero."""
    x = Tensor(type, (4096, 8192), generate=lambda at: at % 3 == 0)

    def check(workload: Workload) -> SpotCheck:
        positions = scattered(workload.output)
        axis, number = np.divmod(positions, workload.output.shape[1])
        return SpotCheck(positions, np.choose(axis, np.unravel_index(3 * number, x.shape)))

    shapes = [(2, (x.size + 2) // 3)]
    return Workload(
        "NonZero", str(x), [x], output_shapes=shapes, torch=lambda _: lambda x: x.nonzero().T, spot_check=check
    )


def _unique_sweep(draw: Draw) -> Sample:
    """The slices are drawn from a few, so that they repeat."""
    shape, axis = _UNIQUE_FORMS[draw.number]
    few = draw.array(0, (200,) if shape == (_LONG,) else shape, -90, 90, special=draw.number % 2 == 0)
    if axis is None or len(shape) == 1:
        x = few.ravel()[draw.rng.randint(0, max(few.size, 1), shape)]
    else:
        few.flat[: few.size // 2] = few.flat[0]
        x = few.take(draw.rng.randint(0, shape[axis], shape[axis]), axis)
    if draw.number == len(_UNIQUE_FORMS) - 1:
        return draw.node(x, axis=axis)
    outputs = draw.integer(1, 4) if draw.number % 2 else 4
    return draw.node(x, outputs=outputs, axis=axis, sorted=draw.maybe(0))


@hard_sweep(
    shape=FEW_SHAPES, axis=(*AXES, None), values=("ties", "limits", "offset"), sorted=(None, 0, 1), outputs=(1, 2, 3, 4)
)
def _hard_unique_sweep(draw: HardDraw, shape: str, axis: str | None, values: str, **attributes: Any) -> Sample:
    if shape == "least" and not axis:
        return draw.node(draw.values(0, (), values), **attributes)
    lengths, along = draw.along(shape, axis or "last")
    x = draw.values(0, lengths, values).take(draw.rng.randint(0, lengths[along] or 1, lengths[along]), along)
    return draw.node(x, axis=draw.spelled(along, x.ndim) if axis else None, **attributes)


def _unique(sample: Sample) -> list[Array]:
    """All NaNs are equal and come last, as in `numpy.unique` of a vector. A group shows its first occurrence."""
    x, axis = sample.operands[0], sample.settings["axis"]
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    parts = np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    comparable = parts if parts.dtype.kind in "iuO" else parts.astype(np.float64)
    keys = np.unique(comparable, return_inverse=True)[1].reshape(parts.shape)
    _, first, inverse, counts = np.unique(keys, True, True, True, axis % x.ndim)
    order = np.arange(len(first)) if sample.settings["sorted"] else np.argsort(first)
    outputs = [x.take(first[order], axis), first[order], np.argsort(order)[inverse.ravel()], counts[order]]
    return [one for name, one in zip(sample.node.output, outputs, strict=False) if name]


def _unique_workload(type: str, distinct: int, outputs: int) -> Workload:
    """The input has each number below `distinct`, a power of two, equally often and in a scrambled order."""

    def scrambled(at: Any) -> Any:
        mixed = at * 2654435761 % 2**24
        return (mixed ^ mixed >> 11) * 40503 % 2**24 * distinct >> 24

    def check(workload: Workload) -> SpotCheck:
        return SpotCheck(scattered(workload.output), scattered(workload.output))

    x = Tensor(type, (2**24,), generate=scrambled)
    return Workload(
        "Unique",
        f"{x} {distinct} values{', all outputs' if outputs > 1 else ''}",
        [x],
        output_count=outputs,
        output_shapes=[(distinct,), (distinct,), x.shape, (distinct,)][:outputs],
        torch=lambda _: lambda x: x.unique(return_inverse=outputs > 1, return_counts=outputs > 1),
        spot_check=check,
    )


OPINFOS = [
    OpInfo(
        "NonZero",
        reference=_non_zero,
        accuracy=Accuracy.EXACT,
        sweep=_non_zero_sweep,
        draws=4,
        hard_sweep=_hard_non_zero_sweep,
        edge_cases=[edge_case("NonZero", 13, "only_zeros", [floats([[0, -0.0]])], int64s(ones(2, 0)))],
        workloads=[_non_zero_workload("float32")],
    ),
    OpInfo(
        "Unique",
        reference=_unique,
        accuracy=Accuracy.EXACT,
        disputes=[
            Dispute(
                "the specification does not say how NaN compares",
                lambda sample: (sample.operands[0] != sample.operands[0]).any(),
            )
        ],
        sweep=_unique_sweep,
        hard_sweep=_hard_unique_sweep,
        draws=len(_UNIQUE_FORMS),
        edge_cases=[edge_case("Unique", 11, "both_zeros", [floats([0, -0.0, 1, 0])], floats([0, 1]))],
        workloads=[_unique_workload("float32", 2**22, 1), _unique_workload("int64", 2**16, 4)],
    ),
]
