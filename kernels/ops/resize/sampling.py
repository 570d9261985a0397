"""Describes each axis of a Resize as a line in fixed point, for sampling.cuh."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from opgap.kernels.layout import StridedAxis, extent, merged
from opgap.kernels.ops.resize import coordinates
from opgap.kernels.ops.resize.coordinates import Axis, Line
from opgap.kernels.planning import Tensor
from opgap.kernels.structs import Value

ONE = 2**64


@dataclass(frozen=True)
class Sampling:
    """Output x of `size` lies at `(start + x * step) / ONE` in an input of this `length`."""

    size: int
    length: int
    stride: int
    start: int
    step: int
    inside: range
    """These outputs are not extrapolated."""
    shrink: Fraction = Fraction(1)
    """Antialiasing stretches the filter by the inverse of this."""

    @property
    def is_untouched(self) -> bool:
        return self == untouched(self.size, self.stride)

    @property
    def is_plain(self) -> bool:
        """This is false if the axis is flipped, or if some outputs are extrapolated."""
        return len(self.inside) == self.size and self.step >= 0

    def members(self, bits: int) -> dict[str, Value]:
        return {
            "extent": extent(self.size, bits),
            "stride": self.stride,
            "last": self.length - 1,
            "start_whole": self.start // ONE % ONE,
            "start_fraction": self.start % ONE,
            "step_whole": self.step // ONE % ONE,
            "step_fraction": self.step % ONE,
            "inside_begin": self.inside.start,
            "inside_end": self.inside.stop,
        }


def untouched(size: int, stride: int) -> Sampling:
    return Sampling(size, size, stride, 0, ONE, range(size))


def sampled(axis: Axis, stride: int, mode: str, shift: Fraction = Fraction(0), *, rounds_up: bool = False) -> Sampling:
    """The whole part of a point is the floor, or the ceiling, of the coordinate plus `shift`."""
    line = coordinates.line(mode, axis)
    start, step = (line.start + shift) * ONE, line.step * ONE if axis.resized > 1 else ONE
    # The error of the fixed point is on the side where it cannot move a tie.
    fixed = (math.floor(start) + ONE - 1, math.floor(step)) if rounds_up else (math.ceil(start), math.ceil(step))
    inside = _inside(axis, line) if mode == coordinates.CROP else range(axis.resized)
    return Sampling(axis.resized, axis.length, stride, *fixed, inside)


def _inside(axis: Axis, line: Line) -> range:
    """Return the outputs whose coordinate lies between the first and the last input element."""
    if line.step == 0:
        return range(axis.resized if 0 <= line.start <= axis.length - 1 else 0)
    low, high = sorted((edge - line.start) / line.step for edge in (0, axis.length - 1))
    return range(axis.resized)[max(math.ceil(low), 0) : max(math.floor(high) + 1, 0)]


def all_axes(x: Tensor, resized: Mapping[int, Axis], sample: Callable[[Axis, int], Sampling]) -> list[Sampling]:
    """Return the axes outermost first. Neighbours that are only copied, such as batch and channel, are merged."""
    axes = [
        sample(resized[number], stride) if number in resized else untouched(size, stride)
        for number, (size, stride) in enumerate(zip(x.shape, x.strides, strict=True))
    ]
    result: list[Sampling] = []
    for is_untouched, run in groupby(axes, lambda axis: axis.is_untouched):
        result += [untouched(*a) for a in merged(StridedAxis(a.size, a.stride) for a in run)] if is_untouched else run
    return result or [untouched(1, 0)]


def fill_bits(value: float, dtype: np.dtype[Any]) -> int:
    """Return the bits of the extrapolation value as an element. An integer is rounded and saturated, and NaN is 0."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else round(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value, dtype).tobytes(), "little")
