"""The host half of cuda/nearest.cu: turn each axis into a fixed-point line, and cut the output into parts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import Strided, ceil_div, extent_fields, layout_fields, merged, span
from opgap.kernels.ops import coordinates
from opgap.kernels.ops.coordinates import HALF, Axis, Line

_THREADS = 256
_PARTS = 8
_BATCH = 4
_ALIGN = 32

# By element size: the C++ word, and how many of them a thread stores at once.
_CHUNKS = {1: ("u8", 8), 2: ("u16", 8), 4: ("u32", 4), 8: ("u64", 2), 16: ("uint4", 1)}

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


def _launch(x: Operand, shape: tuple[int, ...], axes: list[_Sampled], fill: bytes | None) -> Launch:
    word, chunk = _CHUNKS[x.dtype.itemsize]
    count = math.prod(shape)
    # A chunk must not span three slices. Where it would, the whole output is one slice.
    splits = len(axes) > 1 and count // axes[0].size >= chunk
    outermost, *inner = axes if splits else [_untouched(1, 0), *axes]
    slice_size = count // outermost.size

    # Every part starts on a chunk boundary, so that all its stores are wide.
    align = max(chunk, _ALIGN // x.dtype.itemsize)
    period = align // math.gcd(align, slice_size)
    part_slices = min(outermost.size, ceil_div(outermost.size, _PARTS * period) * period)
    parts, part_size = ceil_div(outermost.size, part_slices), part_slices * slice_size

    per_block = _THREADS * chunk
    longest = max(axis.length for axis in axes)
    bits = index_bits(max((parts + 1) * part_size + per_block, span(x.shape, x.strides), 2 * longest))
    fields = [
        *(count, parts, part_slices, part_size),
        *np.frombuffer((fill or b"").ljust(16, b"\0"), np.uint64).tolist(),
        *extent_fields(slice_size, bits),
        *outermost.fields(bits),
        *layout_fields([axis.fields(bits) for axis in inner]),
    ]
    kernel = Kernel("nearest.cu", "resize_nearest", (word, "false" if fill is None else "true", chunk, _BATCH))
    return Launch(kernel, bits, ceil_div(part_size, per_block), _THREADS, structure(fields), shape, x.dtype)
