"""The host half of cuda/interpolate.cu: linear and cubic Resize."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Plan
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, span
from opgap.kernels.ops import coordinates, sampling, tiles
from opgap.kernels.ops.coordinates import Axis
from opgap.kernels.ops.filters import Filter
from opgap.kernels.ops.sampling import Sampling

_THREADS = 128
# One thread adds up the taps of an output. This many take minutes.
_MOST_TAPS = 2**32


class _Sample(NamedTuple):
    """A type of cuda/samples.cuh."""

    name: str
    tile_value_size: int | None
    """None if tiles cannot hold the type."""


_SAMPLES = {
    "float16": _Sample("FloatSample<Float16>", 4),
    "bfloat16": _Sample("BFloat16Sample", 4),
    "float32": _Sample("FloatSample<Float32>", 4),
    "float64": _Sample("FloatSample<Float64>", 8),
    "int8": _Sample("IntegerSample<u8, Float32, true>", 4),
    "uint8": _Sample("IntegerSample<u8, Float32, false>", 4),
    "int16": _Sample("IntegerSample<u16, Float32, true>", 4),
    "uint16": _Sample("IntegerSample<u16, Float32, false>", 4),
    "int32": _Sample("IntegerSample<u32, Float64, true>", 8),
    "uint32": _Sample("IntegerSample<u32, Float64, false>", 8),
    "int64": _Sample("LongSample<true>", None),
    "uint64": _Sample("LongSample<false>", None),
}


def plan(call: Call, resized: Mapping[int, Axis], shape: tuple[int, ...]) -> Plan:
    (x,) = call.operands
    sample = _SAMPLES.get(x.dtype.name)
    if sample is None:
        raise UnsupportedError(f"mode {call.attributes['mode']!r} is unsupported for {x.dtype}; 'nearest' takes it")
    filter = _filter(call)
    count = element_count(shape)
    if count == 0:
        return no_launch(shape, x.dtype)
    mode = coordinates.transform(call)

    def sampled(axis: Axis, stride: int) -> Sampling:
        shrink = min(axis.scale, Fraction(1)) if filter.antialias else Fraction(1)
        return replace(sampling.sampled(axis, stride, mode), shrink=shrink)

    axes = sampling.all_axes(x, resized, sampled)
    taps = math.prod(map(filter.taps, axes))
    if taps > _MOST_TAPS:
        raise UnsupportedError(f"a filter of {taps} taps is unsupported; resize in several steps")
    tiling = tiles.tiling(axes, filter, x.dtype.itemsize, sample.tile_value_size) if sample.tile_value_size else None
    # Taps, and the rows that pad a group, lie beyond an axis before they are clamped.
    beyond = 16 * max(axis.length for axis in axes)
    bits = index_bits(max(count + _THREADS, span(x.shape, x.strides), beyond, taps + 1, tiling.reach if tiling else 0))
    each = Kernel("interpolate.cu", "interpolate_each", (sample.name, filter.name))
    tiled = Kernel("interpolate.cu", "interpolate_tiles", (*each.arguments, tiles.BATCH))
    family = (each, tiled) if sample.tile_value_size else ()
    if tiling:
        fields = structure([*tiling.fields(bits), *filter.fields(tiling.axes, bits)])
        grid = tiling.blocks, tiling.threads
        return Launch(tiled, bits, *grid, fields, shape, x.dtype, tiling.shared_bytes(bits), family)
    fill, _ = sampling.fill_fields(call.attributes.get("extrapolation_value", 0), x.dtype)
    fields = structure([count, fill, *filter.fields(axes, bits)])
    return Launch(each, bits, ceil_div(count, _THREADS), _THREADS, fields, shape, x.dtype, family=family)


def _filter(call: Call) -> Filter:
    is_cubic = call.attributes["mode"] == "cubic"
    a = call.attributes["cubic_coeff_a"] if is_cubic else 0
    if not math.isfinite(a):
        raise OpgapError(f"cubic_coeff_a {a} must be finite")
    return Filter(is_cubic, a, _flag(call, "antialias"), _flag(call, "exclude_outside"))


def _flag(call: Call, attribute: str) -> bool:
    value = call.attributes.get(attribute, 0)
    if value not in (0, 1):
        raise OpgapError(f"{attribute} {value} must be 0 or 1")
    return bool(value)
