"""Gives the axes their roles in tiles.cuh, and chooses the size of a tile."""

import math
from dataclasses import dataclass, replace

from opgap.kernels.layout import MAX_AXES, ceil_div, even_share, extent
from opgap.kernels.ops.resize.filters import Filter
from opgap.kernels.ops.resize.sampling import ONE, Sampling, untouched
from opgap.kernels.planning import PACK_BYTES, WARP
from opgap.kernels.structs import Struct, struct

_GROUP = _BAND = _SPREAD = 4
_SECTOR_BYTES = 32
_LINE_BYTES = 128
_SHARED_LIMIT = 48 * 1024
_MAX_THREADS = 256

# A tile aims at these figures, or stays within them.
_THREADS = 128
_COLUMNS = 512
_SOURCE_COLUMNS = 256
_CHANNELS = 32
_COLUMNS_PER_THREAD = 2
_SHARED_PER_THREAD = 230
# The element size decides the rounds. They share arithmetic, which limits narrow types. Wide ones do best with one.
_ROUNDS = {1: 3, 2: 2, 4: 1, 8: 1}
# A tile loads every pixel between its first tap and its last, which is a waste when few of them are taps.
_MAX_PIXELS_PER_TAP = 4


@dataclass(frozen=True)
class Tiling:
    filter: Filter
    axes: list[Sampling]
    """Any outer axes come first, and then the rows, the pixels and the channels."""
    itemsize: int
    value_size: int
    channels: int
    pixels: int
    bands: int = 1
    """One round has this many bands."""
    rounds: int = 1
    stages: bool = False

    @property
    def _groups(self) -> int:
        return self.rounds * self.bands * _BAND

    @property
    def _sources(self) -> int:
        axis = self.axes[-2]
        taps = max(self.filter.taps(axis), self.filter.width)
        return min(ceil_div((self.pixels - 1) * axis.step, ONE) + taps, axis.length)

    @property
    def _lanes(self) -> int:
        return ceil_div(self._sources * self.channels, _SPREAD)

    @property
    def _prefetches(self) -> tuple[int, int]:
        """A row has this many prefetches, which are this many pixels apart."""
        if any(axis.step > ONE for axis in self.axes):  # When shrinking, prefetching measures slower.
            return 0, 1
        step = max(1, _LINE_BYTES // (max(abs(self.axes[-2].stride), 1) * self.itemsize))
        return ceil_div(self._sources - 1, step) + 1, step

    @property
    def _row_slots(self) -> tuple[int, int]:
        """A group reads this many rows along the row axis, and this many of them are in one run."""
        taps, step = self.filter.taps(self.axes[-3]), self.axes[-3].step
        joined = ceil_div((_GROUP - 1) * step, ONE) + taps
        return (joined, joined) if step < taps * ONE else (_GROUP * taps, taps)

    @property
    def slots(self) -> int:
        return ceil_div(self._row_slots[0] * math.prod(map(self.filter.taps, self.axes[:-3])), 2) * 2

    @property
    def _group_count(self) -> int:
        return ceil_div(self.axes[-3].size, _GROUP) * math.prod(axis.size for axis in self.axes[:-3])

    @property
    def _tiles(self) -> tuple[int, int]:
        return ceil_div(self.axes[-1].size, self.channels), ceil_div(self.axes[-2].size, self.pixels)

    @property
    def blocks(self) -> int:
        return math.prod(self._tiles) * ceil_div(self._group_count, self._groups)

    @property
    def busy_threads(self) -> int:
        return self.bands * max(_BAND * self._lanes, ceil_div(self.pixels * self.channels, _COLUMNS_PER_THREAD))

    @property
    def threads(self) -> int:
        return min(ceil_div(self.busy_threads, WARP) * WARP, _MAX_THREADS)

    @property
    def max_offset(self) -> int:
        """No output offset is larger, not even that of a row which pads the last tile."""
        return (self._group_count + self._groups) * _GROUP * self.axes[-2].size * self.axes[-1].size

    def shared_bytes(self, bits: int) -> int:
        quads = self._lanes * _SPREAD + self.slots
        staged = self._groups * _GROUP * self.pixels * self.channels * self.itemsize + PACK_BYTES if self.stages else 0
        return self._groups * (quads * _GROUP * self.value_size + (self.slots + 2) * bits // 8) + staged

    def struct(self, bits: int) -> Struct:
        rows, pixels, channels = self.axes[-3:]
        extents = {"channel_tiles": self._tiles[0], "pixel_tiles": self._tiles[1]}
        extents |= {"channels": self.channels, "columns": self.pixels * self.channels}
        extents |= {"lanes": self._lanes, "slots": self.slots, "row_slots": self._row_slots[0]}
        extents |= {"run": self._row_slots[1], "row_groups": ceil_div(rows.size, _GROUP)}
        return struct(
            **{name: extent(size, bits) for name, size in extents.items()},
            pixels=self.pixels,
            groups=self._groups,
            round_groups=self.bands * _BAND,
            group_count=self._group_count,
            row_size=pixels.size * channels.size,
            sources=self._sources,
            prefetches=self._prefetches[0],
            prefetch_step=self._prefetches[1],
            stages=self.stages,
        )


def tiling(axes: list[Sampling], filter: Filter, itemsize: int, value_size: int) -> Tiling | None:
    """Return None where tiles do not apply: to extrapolate, to flip, or when the taps are too sparse or too many."""
    if not axes[-1].is_untouched:
        axes = [*axes, untouched(1, 0)]
    axes = [untouched(1, 0)] * (3 - len(axes)) + axes
    *_, pixels, channels = axes
    is_plain = all(axis.is_plain for axis in axes)
    if not is_plain or pixels.step > _MAX_PIXELS_PER_TAP * filter.taps(pixels) * ONE or len(axes) > MAX_AXES:
        return None

    sector = _SECTOR_BYTES // itemsize
    tile_channels = even_share(channels.size, _CHANNELS, sector)
    # Under a long filter, or with narrow elements, a narrow tile would spend too much on its edges.
    is_wide = filter.antialias and (itemsize < 4 or pixels.step > _MAX_PIXELS_PER_TAP * ONE)
    sources = (2 if is_wide else 1) * _SOURCE_COLUMNS // tile_channels - filter.taps(pixels)
    limit = max(1, min(_COLUMNS // tile_channels, sources * ONE // max(pixels.step, 1) + 1))
    whole_sectors = sector // math.gcd(sector, tile_channels)
    tile = Tiling(filter, axes, itemsize, value_size, tile_channels, even_share(pixels.size, limit, whole_sectors))
    # Where rows do not start on a sector, two warps would each write a part of one, which is slow.
    row_size = pixels.size * channels.size
    stages = row_size % sector != 0 and tile.pixels * tile.channels == row_size
    return _with_height(replace(tile, stages=stages)) or _with_height(tile)


def _with_height(tile: Tiling) -> Tiling | None:
    """Add bands until the threads are busy, and then rounds. Return None if no band fits in shared memory."""
    bands = min(max(1, _THREADS // tile.busy_threads), _SHARED_LIMIT // tile.shared_bytes(64))
    if not bands:
        return None
    tile = replace(tile, bands=bands)
    fitting = min(_SHARED_LIMIT, _SHARED_PER_THREAD * tile.threads) // tile.shared_bytes(64)
    return replace(tile, rounds=max(1, min(fitting, _ROUNDS[tile.itemsize])))
