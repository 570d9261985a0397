"""Simplifies the axes of a tensor, and describes them with the structs of include/layout.cuh."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from opgap.kernels.errors import UnsupportedError
from opgap.kernels.structs import Struct, array, struct

MAX_AXES = 32


class StridedAxis(NamedTuple):
    """One step along this axis of the output skips `stride` elements of an input."""

    size: int
    stride: int


def merged(axes: Iterable[StridedAxis]) -> list[StridedAxis]:
    """Return the fewest axes that make the same walk through memory, outermost first."""
    result: list[StridedAxis] = []
    for axis in axes:
        if result and result[-1].stride == axis.size * axis.stride:
            result[-1] = StridedAxis(result[-1].size * axis.size, axis.stride)
        elif axis.size > 1:
            result.append(axis)
    return result


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def even_share(size: int, limit: int, multiple: int) -> int:
    """Return the length of the fewest equal pieces within `limit`. If there are several, it prefers a `multiple`."""
    unit = multiple if multiple <= limit < size else 1
    units = ceil_div(size, unit)
    return ceil_div(units, ceil_div(units, limit // unit)) * unit


def extent(size: int, bits: int) -> Struct:
    """Return an `Extent`, whose quotient is exact for every non-negative index of this width."""
    shift = (size - 1).bit_length()
    return struct(size=size, magic=((2**shift - size) << bits) // size + 1, shift=shift)


def layout(axes: Sequence[Struct], max_axes: int = MAX_AXES) -> Struct:
    """Return a `Layout` of one or more axes, which are given outermost first."""
    if len(axes) > max_axes:
        raise UnsupportedError(f"more than {max_axes} axes remain after merging the contiguous ones")
    return struct(rank=len(axes), axes=array(axes[::-1], max_axes))


def strided_layout(shape: Sequence[int], strides: Sequence[int], bits: int, max_axes: int = MAX_AXES) -> Struct:
    axes = merged(map(StridedAxis, shape, strides)) or [StridedAxis(1, 0)]
    return layout([struct(extent=extent(axis.size, bits), stride=axis.stride) for axis in axes], max_axes)


def contiguous_strides(shape: Sequence[int], itemsize: int = 1) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


class Footprint(NamedTuple):
    """An array's bytes are in [low, high), counted from its first element."""

    low: int
    high: int
    is_contiguous: bool
    may_overlap: bool
    """This is true if two of its elements may share a byte."""


@lru_cache(maxsize=4096)
def footprint(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Footprint:
    if 0 in shape:
        return Footprint(0, 0, is_contiguous=True, may_overlap=False)
    axes = merged(map(StridedAxis, shape, strides))
    length, may_overlap = itemsize, False
    for size, stride in sorted(axes, key=lambda axis: abs(axis.stride)):
        may_overlap |= abs(stride) < length
        length += abs(stride) * (size - 1)
    low = sum(stride * (size - 1) for size, stride in axes if stride < 0)
    return Footprint(low, low + length, [axis.stride for axis in axes] in ([], [itemsize]), may_overlap)
