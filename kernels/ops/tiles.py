"""The host half of cuda/tiles.cuh: give the axes their roles, and choose the size of a tile."""

import math
from dataclasses import dataclass, replace

from opgap.kernels.layout import MAX_AXES, ceil_div, extent_fields
from opgap.kernels.ops.filters import Filter
from opgap.kernels.ops.sampling import ONE, Sampling, untouched

_GROUP = _BAND = _SPREAD = 4
_WARP = 32
_SHARED_LIMIT = 48 * 1024

_THREADS = 128
_MOST_THREADS = 256
_COLUMNS = 256
_SOURCE_COLUMNS = 256
_CHANNELS = 32
_COLUMNS_PER_THREAD = 2
# A tile loads every pixel between its first tap and its last, which is a waste when few of them are taps.
_SPARSEST = 4


@dataclass(frozen=True)
class Tiling:
    filter: Filter
    axes: list[Sampling]
    """Any outer ones, then rows, pixels and channels."""
    value_size: int
    channels: int
    pixels: int
    bands: int = 1

    @property
    def _lanes(self) -> int:
        axis = self.axes[-2]
        sources = ceil_div((self.pixels - 1) * axis.step, ONE) + max(self.filter.taps(axis), self.filter.width)
        return ceil_div(min(sources, axis.length) * self.channels, _SPREAD)

    @property
    def _row_slots(self) -> tuple[int, int]:
        """How many rows a group reads along the row axis, and how many of them are in one run."""
        taps, step = self.filter.taps(self.axes[-3]), self.axes[-3].step
        joined = ceil_div((_GROUP - 1) * step, ONE) + taps
        return (joined, joined) if step < taps * ONE else (_GROUP * taps, taps)

    @property
    def slots(self) -> int:
        batch = self.filter.width + 2
        return ceil_div(self._row_slots[0] * math.prod(map(self.filter.taps, self.axes[:-3])), batch) * batch

    @property
    def _group_count(self) -> int:
        return ceil_div(self.axes[-3].size, _GROUP) * math.prod(axis.size for axis in self.axes[:-3])

    @property
    def _tiles(self) -> tuple[int, int]:
        return ceil_div(self.axes[-1].size, self.channels), ceil_div(self.axes[-2].size, self.pixels)

    @property
    def blocks(self) -> int:
        return math.prod(self._tiles) * ceil_div(self._group_count, self.bands * _BAND)

    @property
    def busy_threads(self) -> int:
        return self.bands * max(_BAND * self._lanes, ceil_div(self.pixels * self.channels, _COLUMNS_PER_THREAD))

    @property
    def threads(self) -> int:
        return min(ceil_div(self.busy_threads, _WARP) * _WARP, _MOST_THREADS)

    @property
    def reach(self) -> int:
        """A bound on the output offsets, with those of the rows that pad the last tile."""
        return (self._group_count + self.bands * _BAND) * _GROUP * self.axes[-2].size * self.axes[-1].size

    def shared_bytes(self, bits: int) -> int:
        quads = self._lanes * _SPREAD + self.slots
        return self.bands * _BAND * (quads * _GROUP * self.value_size + (self.slots + 2) * bits // 8)

    def fields(self, bits: int) -> list[int]:
        rows, pixels, channels = self.axes[-3:]
        across = [*self._tiles, self.channels, self.pixels * self.channels]
        down = [self._lanes, self.slots, *self._row_slots, ceil_div(rows.size, _GROUP)]
        extents = [field for size in across + down for field in extent_fields(size, bits)]
        return [*extents, self.pixels, self.bands * _BAND, self._group_count, pixels.size * channels.size]


def tiling(axes: list[Sampling], filter: Filter, value_size: int) -> Tiling | None:
    """None where tiles do not apply: to extrapolate, to flip, or when the taps are too sparse or too many."""
    if not axes[-1].is_untouched:
        axes = [*axes, untouched(1, 0)]
    axes = [untouched(1, 0)] * (3 - len(axes)) + axes
    *_, pixels, channels = axes
    is_plain = all(len(axis.inside) == axis.size and axis.step >= 0 for axis in axes)
    if not is_plain or pixels.step > _SPARSEST * filter.taps(pixels) * ONE or len(axes) > MAX_AXES:
        return None

    tile_channels = _even_share(channels.size, _CHANNELS, 1)
    sources = _SOURCE_COLUMNS // tile_channels - filter.taps(pixels)
    most = max(1, min(_COLUMNS // tile_channels, sources * ONE // max(pixels.step, 1) + 1))
    whole_warps = _WARP // math.gcd(_WARP, tile_channels)
    tile = Tiling(filter, axes, value_size, tile_channels, _even_share(pixels.size, most, whole_warps))
    bands = min(max(1, _THREADS // tile.busy_threads), _SHARED_LIMIT // tile.shared_bytes(64))
    return replace(tile, bands=bands) if bands else None


def _even_share(size: int, most: int, multiple: int) -> int:
    """The length of the fewest equal pieces of at most `most`; a multiple of `multiple` if that takes no more."""
    share = ceil_div(size, ceil_div(size, most))
    rounded = ceil_div(share, multiple) * multiple
    return rounded if rounded <= min(most, size) else share
