"""The host half of cuda/nearest.cu: choose how a chunk is read, and cut the output into parts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields, layout_fields, span
from opgap.kernels.ops import coordinates, sampling
from opgap.kernels.ops.coordinates import HALF, Axis
from opgap.kernels.ops.sampling import ONE, Sampling, untouched


class _Tuning(NamedTuple):
    word: str
    chunk: int
    """The elements that a thread stores at once."""
    parts: int
    """More parts share more arithmetic, but long-lived threads leave the GPU idle at the end."""
    batch: int
    """The parts whose loads are in flight together."""
    row_parts: int
    """The parts, all in one batch, when no chunk crosses the end of a row."""


_THREADS = 128
_THREADS_FOR_ONE_PART = 512
_TUNINGS = {  # by element size
    1: _Tuning("u8", 8, 12, 2, 8),
    2: _Tuning("u16", 8, 4, 1, 3),
    4: _Tuning("u32", 4, 3, 3, 2),
    8: _Tuning("u64", 2, 3, 3, 2),
    16: _Tuning("uint4", 1, 3, 3, 2),
}

# Each mode shifts the coordinate, and then rounds it up or down.
_ROUNDINGS = {
    "round_prefer_floor": (-HALF, True),
    "round_prefer_ceil": (HALF, False),
    "floor": (Fraction(0), False),
    "ceil": (Fraction(0), True),
}


class _Reader(IntEnum):
    WALK = 0
    ELEMENTS = 1
    PIXELS = 2
    WINDOWS = 3
    WHOLE = 4


def plan(call: Call, resized: Mapping[int, Axis], shape: tuple[int, ...]) -> Plan:
    (x,) = call.operands
    mode = coordinates.transform(call)
    rounding = coordinates.one_of(call, "nearest_mode", list(_ROUNDINGS))
    if element_count(shape) == 0:
        return no_launch(shape, x.dtype)
    axes = sampling.all_axes(x, resized, lambda axis, stride: _sampled(axis, stride, mode, rounding))
    extrapolates = mode == coordinates.CROP
    return _launch(x, shape, axes, call.attributes["extrapolation_value"] if extrapolates else None)


def _sampled(axis: Axis, stride: int, mode: str, rounding: str | None) -> Sampling:
    # Version 10 has no nearest_mode. Its node cases round up when they shrink, and down when they enlarge.
    shift, rounds_up = _ROUNDINGS[rounding or ("ceil" if axis.scale < 1 else "floor")]
    line = sampling.sampled(axis, stride, mode, shift, rounds_up=rounds_up)
    ends_match = all((line.start + x * line.step) // ONE == x for x in (0, line.size - 1))
    return untouched(line.size, stride) if ends_match and line.length == line.size == len(line.inside) else line


def _reader(x: Operand, axes: list[Sampling], chunk: int) -> _Reader:
    *outer, row = axes
    if row.size % chunk:
        has_pixels = row.is_untouched and outer and outer[-1].size * row.size % chunk == 0
        return _Reader.PIXELS if has_pixels else _Reader.WALK

    def rows_are_made_of(elements: int) -> bool:
        period = math.gcd(row.length, *(axis.stride for axis in outer))
        return x.is_aligned and row.stride == 1 and period % elements == 0

    if row.is_untouched and rows_are_made_of(chunk):
        return _Reader.WHOLE
    per_word = 4 // x.dtype.itemsize
    # Wherever in a word the first source is, the last must be in the next word at the latest.
    fits = 0 <= (2 * per_word - 1) * row.step <= per_word * ONE and row.length < 2**31
    return _Reader.WINDOWS if per_word > 1 and fits and rows_are_made_of(per_word) else _Reader.ELEMENTS


@dataclass(frozen=True)
class _Cut:
    """The output as slices, one for each position of the outer axes, and the slices dealt into equal parts."""

    outer: list[Sampling]
    inner: list[Sampling]
    slice_size: int
    part_slices: int
    parts: int


def _cut(outer: list[Sampling], inner: list[Sampling], chunk: int, most_parts: int) -> _Cut:
    slices, slice_size = (math.prod(axis.size for axis in axes) for axes in (outer, inner))
    # Every part starts on a chunk boundary, so that all its stores are wide.
    period = chunk // math.gcd(chunk, slice_size)
    part_slices = min(slices, ceil_div(slices, most_parts * period) * period)
    return _Cut(outer, inner, slice_size, part_slices, ceil_div(slices, part_slices))


def _best_cut(axes: list[Sampling], chunk: int, most_parts: int, row_rank: int) -> _Cut:
    """One outer axis is cheapest. A second is for when the first gives few parts, as three channels do."""
    cuts = [_cut(axes[:rank], axes[rank:], chunk, most_parts) for rank in (1, 2) if rank + row_rank <= len(axes)]
    # The kernel lets a chunk run into the next slice, but no further.
    cuts = [cut for cut in cuts if cut.slice_size >= chunk] or [_cut([untouched(1, 0)], axes, chunk, most_parts)]
    return next((cut for cut in cuts if 2 * cut.parts > most_parts), cuts[-1])


def _launch(x: Operand, shape: tuple[int, ...], axes: list[Sampling], fill: float | None) -> Launch:
    word, chunk, walk_parts, batch, row_parts = _TUNINGS[x.dtype.itemsize]
    reader = _reader(x, axes, chunk) if fill is None else _Reader.WALK
    count = math.prod(shape)
    enlarges = count > math.prod(x.shape)
    # Where a store has more bytes to load, and little arithmetic to share, one part in large blocks measures fastest.
    is_single = reader is _Reader.ELEMENTS and not enlarges and x.dtype.itemsize > 1
    most_parts = walk_parts if reader is _Reader.WALK else 1 if is_single else row_parts
    cut = _best_cut(axes, chunk, most_parts, 2 if reader is _Reader.PIXELS else 1)
    part_size = cut.part_slices * cut.slice_size
    threads = _THREADS_FOR_ONE_PART if is_single else _THREADS
    per_block = threads * chunk
    longest = max(axis.length for axis in axes)
    parts_reached = cut.parts if reader is _Reader.WALK else most_parts
    bits = index_bits(max((parts_reached + 1) * part_size + per_block, span(x.shape, x.strides), 2 * longest))
    prefetches = enlarges  # When shrinking, prefetching measures slower.
    slices_are_copied = len(cut.outer) == 1 and cut.outer[0].is_untouched
    fields = [
        *(count, cut.parts, cut.part_slices, part_size, prefetches, slices_are_copied, reader),
        *sampling.fill_fields(0 if fill is None else fill, x.dtype),
        *extent_fields(cut.slice_size, bits),
        len(cut.outer),
        *cut.outer[-1].fields(bits),
        *cut.outer[0].fields(bits),
        *layout_fields([axis.fields(bits) for axis in cut.inner]),
    ]
    kernel = Kernel(
        "nearest.cu", "resize_nearest", (word, "false" if fill is None else "true", chunk, batch, row_parts)
    )
    return Launch(kernel, bits, ceil_div(part_size, per_block), threads, structure(fields), shape, x.dtype)
