"""A product walks several tensors along the same axes. This module describes those for joint_axes.cuh."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, contiguous_strides, extent, layout
from opgap.kernels.planning import Tensor
from opgap.kernels.structs import Struct, array, struct


class Strides(NamedTuple):
    """One step along an axis skips this many elements of each tensor of y = a b."""

    a: int = 0
    b: int = 0
    y: int = 0
    a_zero: int = 0
    b_zero: int = 0
    a_scale: int = 0
    b_scale: int = 0
    bias: int = 0


PLAIN_OPERANDS, QUANTIZED_OPERANDS = 3, len(Strides._fields)


class JointAxis(NamedTuple):
    size: int = 1
    strides: Strides = Strides()

    def struct(self, operands: int, bits: int) -> Struct:
        return struct(extent=extent(max(self.size, 1), bits), strides=array(self.strides[:operands]))


def broadcast_axes(shape: Sequence[int], **tensors: Tensor | None) -> list[JointAxis]:
    """Return the axes of a shape to which each of the tensors broadcasts. The keywords are those of `Strides`."""

    def strides(axis: int) -> Strides:
        reaching = {name: x for name, x in tensors.items() if x and len(x.shape) >= -axis and x.shape[axis] != 1}
        return Strides(**{name: x.strides[axis] for name, x in reaching.items()})

    return [JointAxis(shape[axis], strides(axis)) for axis in range(-len(shape), 0)]


def joined(axes: Iterable[JointAxis]) -> list[JointAxis]:
    """Return the fewest axes, but at least one, that make the same walk through every tensor."""
    result: list[JointAxis] = []
    for axis in axes:
        if result and result[-1].strides == tuple(axis.size * stride for stride in axis.strides):
            result[-1] = JointAxis(result[-1].size * axis.size, axis.strides)
        elif axis.size != 1:
            result.append(axis)
    return result or [JointAxis()]


def joint_layout(axes: Iterable[JointAxis], operands: int, max_axes: int, bits: int) -> Struct:
    return layout([axis.struct(operands, bits) for axis in joined(axes)], max_axes)


def count_of(axes: Iterable[JointAxis]) -> int:
    return math.prod(axis.size for axis in axes)


def tile_grid(rows: int, columns: int, tile_rows: int, tile_columns: int) -> tuple[int, Struct]:
    """Return the number of tiles in a matrix, and their `TileGrid`.

    Neighbouring blocks run along the shorter side, so that the larger operand is read from memory only once.
    """
    down, across = ceil_div(rows, tile_rows), ceil_div(columns, tile_columns)
    inner, outer = (extent(count, 32) for count in sorted([down, across]))
    return down * across, struct(inner=inner, outer=outer, rows_are_inner=int(down < across))


def with_axis(x: Tensor, axis: int) -> Tensor:
    """Return a view that has a new axis of length 1 before this one."""
    shape, strides = list(x.shape), list(x.byte_strides)
    shape.insert(axis, 1)
    strides.insert(axis, 0)
    return x._replace(shape=tuple(shape), byte_strides=tuple(strides))


def reshaped(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return a view of a contiguous tensor."""
    return x._replace(shape=shape, byte_strides=contiguous_strides(shape, x.dtype.itemsize))


def first_along(x: Tensor, axis: int) -> Tensor:
    """Return a view of the first slice along an axis, which stays with a length of 1."""
    shape = list(x.shape)
    shape[axis] = 1
    return x._replace(shape=tuple(shape))


def can_broadcast(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(own in (1, wanted) for own, wanted in pairs)


class Matrices(NamedTuple):
    """These are the operands of `numpy.matmul`, with a vector made into a matrix."""

    a: Tensor
    b: Tensor
    shape: tuple[int, ...]
    """The product of the matrices has this shape."""
    output_shape: tuple[int, ...]
    """This lacks the axis that a vector was given."""


def as_matrices(a: Tensor, b: Tensor) -> Matrices:
    shapes = f"{list(a.shape)} and {list(b.shape)}"
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise OpgapError(f"matrices of the shapes {shapes} cannot be multiplied")
    rank = max(len(a.shape), len(b.shape), 2) - 2
    a_batch, b_batch = ((1,) * (rank - len(x.shape[:-2])) + x.shape[:-2] for x in (a, b))
    batch = tuple(second if first == 1 else first for first, second in zip(a_batch, b_batch, strict=True))
    if not can_broadcast(b_batch, batch):
        raise OpgapError(f"the batch axes of the shapes {shapes} do not broadcast")
    output_shape = *batch, *a.shape[-2:-1], *b.shape[1:][-1:]
    a, b = (x if len(x.shape) > 1 else with_axis(x, axis) for x, axis in ((a, 0), (b, 1)))
    return Matrices(a, b, (*batch, a.shape[-2], b.shape[-1]), output_shape)
