"""Describes the filter of linear and cubic Resize, for filters.cuh."""

import math
from typing import NamedTuple

import numpy as np

from opgap.kernels.layout import MAX_AXES, extent, layout
from opgap.kernels.ops.resize.sampling import Sampling
from opgap.kernels.structs import Struct, struct


class Filter(NamedTuple):
    is_cubic: bool
    a: float
    antialias: bool
    excludes_outside: bool

    @property
    def name(self) -> str:
        return f"Filter<{self.is_cubic:d}, {self.normalizes:d}>"

    @property
    def normalizes(self) -> bool:
        return self.antialias or self.excludes_outside

    @property
    def width(self) -> int:
        """The filter has this many taps when it is not stretched."""
        return 4 if self.is_cubic else 2

    def taps(self, axis: Sampling) -> int:
        return 1 if axis.is_untouched else 2 * math.ceil(self.width // 2 / axis.shrink)

    def members(self, axes: list[Sampling], bits: int, max_axes: int = MAX_AXES) -> dict[str, Struct]:
        """Return the two members with which the parameters of each interpolating kernel end."""
        filtered = [
            struct(**axis.members(bits), taps=extent(self.taps(axis), bits), shrink=np.float64(float(axis.shrink)))
            for axis in axes
        ]
        own = struct(a=np.float64(self.a), excludes_outside=self.excludes_outside)
        return {"filter": own, "layout": layout(filtered, max_axes)}
