"""Draws, aligns and times the operands of elementwise operators, whose rule of broadcasting depends on the version."""

from collections.abc import Sequence
from typing import Any

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.spot_checks import by_elements
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, shape_text

VARIADIC_BROADCASTS_SINCE = 8


def binary_shapes(draw: Draw) -> tuple[Shape, Shape, dict[str, Any]]:
    """Returns the shapes of two operands, and the attributes with which version 1 lines them up."""
    shape = draw.shape()
    if "broadcast" not in draw.schema.attributes:
        other = draw.broadcastable(shape)
        return *draw.choice((shape, other), (other, shape)), {}
    start = draw.integer(0, len(shape))
    axis = draw.maybe(start) if start < len(shape) else None
    other = shape[start:] if axis is None else shape[start : draw.integer(start + 1, len(shape))]
    return shape, other, {"broadcast": 1, "axis": axis}


def variadic_shapes(draw: Draw, count: int) -> list[Shape]:
    shape = draw.shape()
    return [draw.broadcastable(shape) if draw.version >= VARIADIC_BROADCASTS_SINCE else shape for _ in range(count)]


def binary_operands(sample: Sample) -> tuple[Array, Array]:
    """Returns the two inputs, in shapes that NumPy broadcasts as the node does."""
    a, b = sample.operands
    return a, lined_up(b, a.ndim, sample.settings.get("axis"))


def lined_up(b: Array, rank: int, axis: int | None) -> Array:
    """Version 1 may name the axis of the first operand at which the second one starts."""
    return b if axis is None else b.reshape(b.shape + (1,) * (rank - axis - b.ndim))


def listed(inputs: Sequence[Tensor]) -> str:
    """An input's type is named if it is not that of the one before."""
    types = [None, *(tensor.type for tensor in inputs)]
    return " and ".join(shape_text(x.shape) if x.type == types[n] else str(x) for n, x in enumerate(inputs))


def elementwise_workload(op: str, *inputs: Tensor, note: str = "", **fields: Any) -> Workload:
    return Workload(op, f"{listed(inputs)} {note}".strip(), inputs, spot_check=by_elements, **fields)
