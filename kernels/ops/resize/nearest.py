"""Plans nearest Resize: it chooses how a pack is read, and cuts the output into parts."""

import math
from collections.abc import Mapping
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from opgap.kernels.layout import ceil_div, extent, layout
from opgap.kernels.ops.resize import coordinates, sampling
from opgap.kernels.ops.resize.coordinates import HALF, Axis
from opgap.kernels.ops.resize.sampling import ONE, Sampling, untouched
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import array, struct


class _Tuning(NamedTuple):
    pack: int
    """A thread stores this many elements at once."""
    parts: int
    """More parts share more arithmetic, but long-lived threads leave the GPU idle at the end."""
    batch: int
    """The loads of this many parts are in flight together."""
    row_parts: int
    """There are this many parts, all in one batch, when no pack crosses the end of a row."""


_THREADS = 128
_THREADS_FOR_ONE_PART = 512
# A tuning is chosen by the element size.
_TUNINGS = {1: (8, 12, 2, 8), 2: (8, 4, 1, 3), 4: (4, 3, 3, 2), 8: (2, 3, 3, 2), 16: (1, 3, 3, 2)}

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


def launch(node: Node, plan: PlanBuilder, y: Tensor, resized: Mapping[int, Axis]) -> None:
    x, mode, rounding = node.inputs[0], coordinates.transform(node), node.choice("nearest_mode", _ROUNDINGS)
    if y.size:
        axes = sampling.all_axes(x, resized, lambda axis, stride: _sampled(axis, stride, mode, rounding))
        _launch(plan, y, x, axes, node.attributes["extrapolation_value"] if mode == coordinates.CROP else None)


def _sampled(axis: Axis, stride: int, mode: str, rounding: str | None) -> Sampling:
    # Version 10 has no nearest_mode. Its node cases round up when they shrink, and down when they enlarge.
    shift, rounds_up = _ROUNDINGS[rounding or ("ceil" if axis.scale < 1 else "floor")]
    line = sampling.sampled(axis, stride, mode, shift, rounds_up=rounds_up)
    ends_match = all((line.start + x * line.step) // ONE == x for x in (0, line.size - 1))
    return untouched(line.size, stride) if ends_match and line.length == line.size == len(line.inside) else line


def _reader(x: Tensor, axes: list[Sampling], pack: int) -> _Reader:
    *outer, row = axes
    if row.size % pack:
        has_pixels = row.is_untouched and outer and outer[-1].size * row.size % pack == 0
        return _Reader.PIXELS if has_pixels else _Reader.WALK

    def rows_are_made_of(elements: int) -> bool:
        period = math.gcd(row.length, *(axis.stride for axis in outer))
        return not x.misalignment and row.stride == 1 and period % elements == 0

    if row.is_untouched and rows_are_made_of(pack):
        return _Reader.WHOLE
    per_word = 4 // x.dtype.itemsize
    # Wherever in a word the first source is, the last must be in the next word at the latest.
    fits = 0 <= (2 * per_word - 1) * row.step <= per_word * ONE and row.length < 2**31
    return _Reader.WINDOWS if per_word > 1 and fits and rows_are_made_of(per_word) else _Reader.ELEMENTS


class _Cut(NamedTuple):
    """The output has a slice for each position of the outer axes, and the slices are dealt into equal parts."""

    outer: list[Sampling]
    inner: list[Sampling]
    slice_size: int
    part_slices: int
    parts: int


def _cut(outer: list[Sampling], inner: list[Sampling], pack: int, max_parts: int) -> _Cut:
    slices, slice_size = (math.prod(axis.size for axis in axes) for axes in (outer, inner))
    # Every part starts on a pack boundary, so that all its stores are wide.
    period = pack // math.gcd(pack, slice_size)
    part_slices = min(slices, ceil_div(slices, max_parts * period) * period)
    return _Cut(outer, inner, slice_size, part_slices, ceil_div(slices, part_slices))


def _best_cut(axes: list[Sampling], pack: int, max_parts: int, row_rank: int) -> _Cut:
    """One outer axis is cheapest. A second is for when the first gives few parts, as three channels do."""
    cuts = [_cut(axes[:rank], axes[rank:], pack, max_parts) for rank in (1, 2) if rank + row_rank <= len(axes)]
    # The kernel lets a pack run into the next slice, but no further.
    cuts = [cut for cut in cuts if cut.slice_size >= pack] or [_cut([untouched(1, 0)], axes, pack, max_parts)]
    return next((cut for cut in cuts if 2 * cut.parts > max_parts), cuts[-1])


def _launch(plan: PlanBuilder, y: Tensor, x: Tensor, axes: list[Sampling], fill: float | None) -> None:
    pack, walk_parts, batch, row_parts = _Tuning(*_TUNINGS[x.dtype.itemsize])
    reader = _reader(x, axes, pack) if fill is None else _Reader.WALK
    enlarges = y.size > x.size
    # Where a store has more bytes to load, and little arithmetic to share, one part in large blocks measures fastest.
    is_single = reader is _Reader.ELEMENTS and not enlarges and x.dtype.itemsize > 1
    max_parts = walk_parts if reader is _Reader.WALK else 1 if is_single else row_parts
    cut = _best_cut(axes, pack, max_parts, 2 if reader is _Reader.PIXELS else 1)
    part_size = cut.part_slices * cut.slice_size
    threads = _THREADS_FOR_ONE_PART if is_single else _THREADS
    per_block = threads * pack
    longest = max(axis.length for axis in axes)
    parts_reached = cut.parts if reader is _Reader.WALK else max_parts
    bits = index_bits((parts_reached + 1) * part_size + per_block, x.span, 2 * longest)
    fill_bits = sampling.fill_bits(0 if fill is None else fill, x.dtype)
    params = struct(
        count=y.size,
        parts=cut.parts,
        part_slices=cut.part_slices,
        part_size=part_size,
        prefetches=enlarges,  # When shrinking, prefetching measures slower.
        slices_are_copied=len(cut.outer) == 1 and cut.outer[0].is_untouched,
        reader=reader,
        fill=array([fill_bits, fill_bits >> 64]),
        slice=extent(cut.slice_size, bits),
        outer_rank=len(cut.outer),
        outer=array([struct(**axis.members(bits)) for axis in (cut.outer[-1], cut.outer[0])]),
        inner=layout([struct(**axis.members(bits)) for axis in cut.inner]),
    )
    template = "ResizeNearestKernel", x.element.cuda_word, int(fill is not None), pack, batch, row_parts
    (kernel,) = compile_together("resize/nearest.cu", template)
    plan.launch(kernel, bits, ceil_div(part_size, per_block), threads, y=y, x=x, params=params)
