"""The host half of cuda/nearest.cu: turn each axis into a fixed-point line, and cut the output into parts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import Strided, ceil_div, extent_fields, layout_fields, merged, span
from opgap.kernels.ops import coordinates
from opgap.kernels.ops.coordinates import HALF, Axis, Line


class _Tuning(NamedTuple):
    word: str
    chunk: int
    """The elements that a thread stores at once."""
    parts: int
    """More parts share more arithmetic, but long-lived threads leave the GPU idle at the end."""
    batch: int
    """The parts whose loads are in flight together."""


_THREADS = 128
_TUNINGS = {  # by element size
    1: _Tuning("u8", 8, 12, 2),
    2: _Tuning("u16", 8, 4, 1),
    4: _Tuning("u32", 4, 3, 3),
    8: _Tuning("u64", 2, 3, 3),
    16: _Tuning("uint4", 1, 3, 3),
}

_ONE = 2**64

# Each mode is a floor or a ceiling of the shifted coordinate.
_ROUNDINGS: dict[str, tuple[Callable[[Fraction], int], Fraction]] = {
    "round_prefer_floor": (math.ceil, -HALF),
    "round_prefer_ceil": (math.floor, HALF),
    "floor": (math.floor, Fraction(0)),
    "ceil": (math.ceil, Fraction(0)),
}


@dataclass(frozen=True)
class _Sampled:
    """Output x of `size` reads the element `(start + x * step) // _ONE`, clamped to the `length` of the input."""

    size: int
    length: int
    stride: int
    start: int
    step: int
    inside: range
    """The outputs that are not extrapolated."""

    @property
    def is_untouched(self) -> bool:
        ends_match = all((self.start + x * self.step) // _ONE == x for x in (0, self.size - 1))
        return ends_match and self.size == self.length and self.inside == range(self.size)

    def fields(self, bits: int) -> list[int]:
        line = [*divmod(self.start, _ONE), *divmod(self.step, _ONE)]
        return [
            *extent_fields(self.size, bits),
            self.stride,
            self.length - 1,
            *line,
            self.inside.start,
            self.inside.stop,
        ]


def plan(call: Call, resized: Mapping[int, Axis]) -> Plan:
    (x,) = call.operands
    mode = coordinates.transform(call)
    rounding = coordinates.one_of(call, "nearest_mode", list(_ROUNDINGS))
    shape = tuple(resized[number].resized if number in resized else size for number, size in enumerate(x.shape))
    if element_count(shape) == 0:
        return no_launch(shape, x.dtype)
    axes = [
        _sampled(resized[number], stride, mode, rounding) if number in resized else _untouched(size, stride)
        for number, (size, stride) in enumerate(zip(x.shape, x.strides, strict=True))
    ]
    fill = _fill(call.attributes["extrapolation_value"], x.dtype) if mode == coordinates.CROP else None
    return _launch(x, shape, _simplified(axes), fill)


def _untouched(size: int, stride: int) -> _Sampled:
    return _Sampled(size, size, stride, 0, _ONE, range(size))


def _sampled(axis: Axis, stride: int, mode: str, rounding: str | None) -> _Sampled:
    line = coordinates.line(mode, axis)
    # Version 10 has no nearest_mode. Its node cases round up when they shrink, and down when they enlarge.
    direction, shift = _ROUNDINGS[rounding or ("ceil" if axis.scale < 1 else "floor")]
    start, step = (line.start + shift) * _ONE, line.step * _ONE
    # The error of the fixed point is on the side where it cannot move a tie.
    if direction is math.floor:
        fixed = math.ceil(start), math.ceil(step)
    else:
        fixed = math.floor(start) + _ONE - 1, math.floor(step)
    inside = _inside(axis, line) if mode == coordinates.CROP else range(axis.resized)
    return _Sampled(axis.resized, axis.length, stride, *fixed, inside)


def _inside(axis: Axis, line: Line) -> range:
    """The outputs whose coordinate lies between the first and the last input element."""
    if line.step == 0:
        return range(axis.resized if 0 <= line.start <= axis.length - 1 else 0)
    low, high = sorted((edge - line.start) / line.step for edge in (0, axis.length - 1))
    return range(axis.resized)[max(math.ceil(low), 0) : max(math.floor(high) + 1, 0)]


def _fill(value: float, dtype: np.dtype[Any]) -> bytes:
    """The extrapolation value as an element. For an integer type it is rounded and saturated, and NaN is 0."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else round(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return np.array(value, dtype).tobytes()


def _simplified(axes: list[_Sampled]) -> list[_Sampled]:
    """Merge neighbouring axes that are only copied, such as batch and channel."""
    result: list[_Sampled] = []
    for untouched, run in groupby(axes, lambda axis: axis.is_untouched):
        result += [_untouched(*a) for a in merged(Strided(a.size, a.stride) for a in run)] if untouched else run
    return result or [_untouched(1, 0)]


@dataclass(frozen=True)
class _Cut:
    """The output as slices, one for each position of the outer axes, and the slices dealt into equal parts."""

    outer: list[_Sampled]
    inner: list[_Sampled]
    slice_size: int
    part_slices: int
    parts: int


def _cut(outer: list[_Sampled], inner: list[_Sampled], chunk: int, most_parts: int) -> _Cut:
    slices, slice_size = (math.prod(axis.size for axis in axes) for axes in (outer, inner))
    # Every part starts on a chunk boundary, so that all its stores are wide.
    period = chunk // math.gcd(chunk, slice_size)
    part_slices = min(slices, ceil_div(slices, most_parts * period) * period)
    return _Cut(outer, inner, slice_size, part_slices, ceil_div(slices, part_slices))


def _best_cut(axes: list[_Sampled], chunk: int, most_parts: int) -> _Cut:
    """One outer axis is cheapest. A second is for when the first gives few parts, as three channels do."""
    cuts = [_cut(axes[:rank], axes[rank:], chunk, most_parts) for rank in (1, 2) if rank < len(axes)]
    # The kernel lets a chunk run into the next slice, but no further.
    cuts = [cut for cut in cuts if cut.slice_size >= chunk] or [_cut([_untouched(1, 0)], axes, chunk, most_parts)]
    return next((cut for cut in cuts if 2 * cut.parts > most_parts), cuts[-1])


def _launch(x: Operand, shape: tuple[int, ...], axes: list[_Sampled], fill: bytes | None) -> Launch:
    word, chunk, most_parts, batch = _TUNINGS[x.dtype.itemsize]
    cut = _best_cut(axes, chunk, most_parts)
    part_size = cut.part_slices * cut.slice_size
    per_block = _THREADS * chunk
    longest = max(axis.length for axis in axes)
    bits = index_bits(max((cut.parts + 1) * part_size + per_block, span(x.shape, x.strides), 2 * longest))
    count = math.prod(shape)
    # Prefetching the later batches pays when enlarging; when shrinking it measures slower.
    prefetches = count > math.prod(x.shape)
    fields = [
        *(count, cut.parts, cut.part_slices, part_size, prefetches),
        *np.frombuffer((fill or b"").ljust(16, b"\0"), np.uint64).tolist(),
        *extent_fields(cut.slice_size, bits),
        len(cut.outer),
        *cut.outer[-1].fields(bits),
        *cut.outer[0].fields(bits),
        *layout_fields([axis.fields(bits) for axis in cut.inner]),
    ]
    kernel = Kernel("nearest.cu", "resize_nearest", (word, "false" if fill is None else "true", chunk, batch))
    return Launch(kernel, bits, ceil_div(part_size, per_block), _THREADS, structure(fields), shape, x.dtype)
