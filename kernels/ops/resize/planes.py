"""Says where planes.cuh is the quicker way to interpolate, and chooses its bands."""

import math
from dataclasses import dataclass

from opgap.kernels.layout import ceil_div, even_share, extent
from opgap.kernels.ops.resize.filters import Filter
from opgap.kernels.ops.resize.sampling import ONE, Sampling
from opgap.kernels.structs import Struct, struct

_QUAD, _QUAD_BYTES, _TAP_BYTES = 4, 16, 8
_SECTOR_BYTES = 32
_SHARED_LIMIT = 48 * 1024
# A band aims at this many outputs of a plane and this many rows, whichever is more.
_OUTPUTS, _ROWS = 1024, 4
_SHARED_PER_THREAD = 128
_LONG_ROW = 256
_FEWEST_PLANES = 16
_FEWEST_ROWS = 2
_LARGEST_PLANE = 2**30


def quads_for(itemsize: int) -> int:
    """A block takes this many quads of four planes. Narrow types leave less time for arithmetic, so they share more."""
    return 1 if itemsize >= 4 else 2


@dataclass(frozen=True)
class Banding:
    filter: Filter
    axes: list[Sampling]
    """These are the planes, the rows and the pixels."""
    itemsize: int
    rows: int

    @property
    def quads(self) -> int:
        return quads_for(self.itemsize)

    @property
    def threads(self) -> int:
        is_small = self.shared_bytes <= 128 * _SHARED_PER_THREAD and self.rows * self.axes[2].size <= 1.5 * _OUTPUTS
        return 128 if is_small else 256

    @property
    def _spacing(self) -> int:
        """Planes that are this far apart start at the same place in a sector. That is given up if they are too few."""
        planes, down, across = self.axes
        spacing = _SECTOR_BYTES // math.gcd(_SECTOR_BYTES, down.size * across.size * self.itemsize)
        return spacing if planes.size >= spacing * _QUAD * self.quads else 1

    @property
    def _groups(self) -> int:
        return ceil_div(self.axes[0].size, self._spacing * _QUAD * self.quads) * self._spacing

    @property
    def _bands(self) -> int:
        return ceil_div(self.axes[1].size, self.rows)

    @property
    def blocks(self) -> int:
        return self._groups * self._bands

    @property
    def max_offset(self) -> int:
        return (self._groups + self._spacing) * _QUAD * self.quads * self.axes[1].size * self.axes[2].size

    @property
    def shared_bytes(self) -> int:
        across = self.axes[2]
        taps = (self.rows + across.size) * self.filter.width * _TAP_BYTES
        return taps + self.rows * across.length * self.quads * _QUAD_BYTES

    def struct(self, bits: int) -> Struct:
        across = self.axes[2]
        extents = {"bands": self._bands, "spacing": self._spacing, "sources": across.length, "pixels": across.size}
        return struct(**{name: extent(size, bits) for name, size in extents.items()}, rows=self.rows)


def banding(axes: list[Sampling], filter: Filter, itemsize: int) -> Banding | None:
    """Return None unless many contiguous planes are resized, with rows that are short and not much shrunk."""
    if len(axes) != 3 or not all(axis.is_plain and axis.step <= 2 * ONE for axis in axes):
        return None
    planes, down, across = axes
    if not planes.is_untouched or planes.size < _FEWEST_PLANES or (down.stride, across.stride) != (across.length, 1):
        return None
    if max(down.length * across.length, down.size * across.size) > _LARGEST_PLANE:
        return None
    if across.size >= _LONG_ROW and across.size * itemsize % _SECTOR_BYTES == 0:
        return None  # Tiles are as quick on long, aligned rows.
    room = _SHARED_LIMIT - across.size * filter.width * _TAP_BYTES
    limit = room // (across.length * quads_for(itemsize) * _QUAD_BYTES + filter.width * _TAP_BYTES)
    if limit < _FEWEST_ROWS:
        return None
    wanted = max(ceil_div(_OUTPUTS, across.size), _ROWS)
    return Banding(filter, axes, itemsize, even_share(down.size, min(limit, wanted), 1))
