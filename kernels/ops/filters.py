"""The host half of cuda/filter.cuh."""

import math
from typing import NamedTuple, SupportsFloat

import numpy as np

from opgap.kernels.layout import extent_fields, layout_fields
from opgap.kernels.ops.sampling import Sampling


class Filter(NamedTuple):
    is_cubic: bool
    a: float
    antialias: bool
    excludes_outside: bool

    @property
    def name(self) -> str:
        return f"Filter<{self.is_cubic:d}, {self.antialias or self.excludes_outside:d}>"

    @property
    def width(self) -> int:
        """The taps when the filter is not stretched."""
        return 4 if self.is_cubic else 2

    def taps(self, axis: Sampling) -> int:
        return 1 if axis.is_untouched else 2 * math.ceil(self.width // 2 / axis.shrink)

    def fields(self, axes: list[Sampling], bits: int) -> list[int]:
        """The `Filter`, and a `Layout` of these axes."""
        filtered = [[*axis.fields(bits), *extent_fields(self.taps(axis), bits), _double(axis.shrink)] for axis in axes]
        return [_double(self.a), self.excludes_outside, *layout_fields(filtered)]


def _double(value: SupportsFloat) -> int:
    return int(np.float64(float(value)).view(np.uint64))
