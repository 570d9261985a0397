"""The host half of cuda/layout.cuh: simplify the axes of an input, and encode them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from opgap.kernels.errors import UnsupportedError

MAX_AXES = 32


class Strided(NamedTuple):
    """An output axis, and how many input elements one step along it skips."""

    size: int
    stride: int


def merged(axes: Iterable[Strided]) -> list[Strided]:
    """The same walk through memory with the fewest axes, outermost first."""
    result: list[Strided] = []
    for axis in axes:
        if result and result[-1].stride == axis.size * axis.stride:
            result[-1] = Strided(result[-1].size * axis.size, axis.stride)
        elif axis.size > 1:
            result.append(axis)
    return result


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """A bound on the magnitude of any element's offset."""
    return sum((size - 1) * abs(stride) for size, stride in zip(shape, strides, strict=True))


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def extent_fields(size: int, bits: int) -> list[int]:
    """An `Extent`. Its quotient is exact for every non-negative index of this width."""
    shift = (size - 1).bit_length()
    return [size, ((2**shift - size) << bits) // size + 1, shift]


def layout_fields(axes: Sequence[list[int]]) -> list[int]:
    """A `Layout`, from the fields of one or more axes, outermost first."""
    if len(axes) > MAX_AXES:
        raise UnsupportedError(f"more than {MAX_AXES} axes remain after merging the contiguous ones")
    padding = [0] * len(axes[0]) * (MAX_AXES - len(axes))
    return [len(axes), *(field for axis in reversed(axes) for field in axis), *padding]


def strided_fields(shape: Sequence[int], strides: Sequence[int], bits: int) -> list[int]:
    """A `Layout<StridedAxis>`."""
    axes = merged(map(Strided, shape, strides)) or [Strided(1, 0)]
    return layout_fields([[*extent_fields(axis.size, bits), axis.stride] for axis in axes])


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Footprint(NamedTuple):
    """How an array lies in memory."""

    low: int
    high: int
    """Its bytes are in [low, high), counted from its first element."""
    is_contiguous: bool
    may_repeat: bool
    """Whether two of its elements may share a byte."""


@lru_cache(maxsize=4096)
def footprint(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Footprint:
    if 0 in shape:
        return Footprint(0, 0, is_contiguous=True, may_repeat=False)
    axes = merged(map(Strided, shape, strides))
    reach, may_repeat = itemsize, False
    for size, stride in sorted(axes, key=lambda axis: abs(axis.stride)):
        may_repeat |= abs(stride) < reach
        reach += abs(stride) * (size - 1)
    low = sum(stride * (size - 1) for size, stride in axes if stride < 0)
    return Footprint(low, low + reach, [axis.stride for axis in axes] in ([], [itemsize]), may_repeat)
