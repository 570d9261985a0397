"""The host half of cuda/sampling.cuh: each axis of a Resize as a line in fixed point."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from opgap.kernels.call import Operand
from opgap.kernels.layout import Strided, extent_fields, merged
from opgap.kernels.ops import coordinates
from opgap.kernels.ops.coordinates import Axis, Line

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
    """The outputs that are not extrapolated."""
    shrink: Fraction = Fraction(1)
    """Antialiasing stretches the filter by the inverse of this."""

    @property
    def is_untouched(self) -> bool:
        return self == untouched(self.size, self.stride)

    def fields(self, bits: int) -> list[int]:
        line = [*divmod(self.start, ONE), *divmod(self.step, ONE)]
        inside = [self.inside.start, self.inside.stop]
        return [*extent_fields(self.size, bits), self.stride, self.length - 1, *line, *inside]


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
    """The outputs whose coordinate lies between the first and the last input element."""
    if line.step == 0:
        return range(axis.resized if 0 <= line.start <= axis.length - 1 else 0)
    low, high = sorted((edge - line.start) / line.step for edge in (0, axis.length - 1))
    return range(axis.resized)[max(math.ceil(low), 0) : max(math.floor(high) + 1, 0)]


def all_axes(x: Operand, resized: Mapping[int, Axis], sample: Callable[[Axis, int], Sampling]) -> list[Sampling]:
    """Outermost first. Neighbours that are only copied, such as batch and channel, are merged."""
    axes = [
        sample(resized[number], stride) if number in resized else untouched(size, stride)
        for number, (size, stride) in enumerate(zip(x.shape, x.strides, strict=True))
    ]
    result: list[Sampling] = []
    for is_untouched, run in groupby(axes, lambda axis: axis.is_untouched):
        result += [untouched(*a) for a in merged(Strided(a.size, a.stride) for a in run)] if is_untouched else run
    return result or [untouched(1, 0)]


def fill_fields(value: float, dtype: np.dtype[Any]) -> list[int]:
    """The extrapolation value as an element, in two fields. An integer is rounded and saturated, and NaN is 0."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else round(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        element = np.array(value, dtype).tobytes()
    return list(map(int, np.frombuffer(element.ljust(16, b"\0"), np.uint64)))
