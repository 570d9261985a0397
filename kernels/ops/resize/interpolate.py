"""Plans linear and cubic Resize."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div
from opgap.kernels.ops.resize import coordinates, planes, sampling, tiles
from opgap.kernels.ops.resize.coordinates import Axis
from opgap.kernels.ops.resize.filters import Filter
from opgap.kernels.ops.resize.sampling import Sampling
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 128
# One thread adds up the taps of an output. This many take minutes.
_MAX_TAPS = 2**32


def launch(node: Node, plan: PlanBuilder, y: Tensor, resized: Mapping[int, Axis]) -> None:
    x, element = node.inputs[0], y.element
    if not (element.is_float or element.is_integer):
        raise UnsupportedError(f"mode {node.attributes['mode']!r} is unsupported for {x.dtype}; 'nearest' takes it")
    filter = _filter(node)
    if not y.size:
        return
    mode = coordinates.transform(node)

    def sampled(axis: Axis, stride: int) -> Sampling:
        shrink = min(axis.scale, Fraction(1)) if filter.antialias else Fraction(1)
        return replace(sampling.sampled(axis, stride, mode), shrink=shrink)

    axes = sampling.all_axes(x, resized, sampled)
    taps = math.prod(map(filter.taps, axes))
    if taps > _MAX_TAPS:
        raise UnsupportedError(f"a filter of {taps} taps is unsupported; resize in several steps")
    # Tiles hold the `Value` of samples.cuh, which for a 64-bit integer is relative to a neighbour and does not fit.
    has_tiles = element.is_float or element.bits < 64
    value_size = 8 if element.bits >= (64 if element.is_float else 32) else 4
    has_bands = value_size == 4 and not filter.normalizes
    banding = planes.banding(axes, filter, x.dtype.itemsize) if has_bands else None
    tiling = tiles.tiling(axes, filter, x.dtype.itemsize, value_size) if has_tiles else None
    # Taps, and the rows that pad a group, lie beyond an axis before they are clamped.
    beyond = 16 * max(axis.length for axis in axes)
    offsets = (one.max_offset for one in (banding, tiling) if one)
    bits = index_bits(y.size + _THREADS, x.span, beyond, taps + 1, *offsets)
    types = f"Sample<{element.cuda}>", filter.name
    tiled = [("InterpolateTilesKernel", *types)] if has_tiles else []
    banded = [("InterpolateBandsKernel", *types, planes.quads_for(x.dtype.itemsize))] if has_bands else []
    kernels = compile_together("resize/interpolate.cu", ("InterpolateEachKernel", *types), *tiled, *banded)
    if banding:
        params = struct(banding=banding.struct(bits), **filter.members(axes, bits, len(axes)))
        grid = banding.blocks, banding.threads, banding.shared_bytes
        plan.launch(kernels[2], bits, *grid, y=y, x=x, params=params)
    elif tiling:
        params = struct(tiling=tiling.struct(bits), **filter.members(tiling.axes, bits))
        plan.launch(kernels[1], bits, tiling.blocks, tiling.threads, tiling.shared_bytes(bits), y=y, x=x, params=params)
    else:
        fill = sampling.fill_bits(node.attributes.get("extrapolation_value", 0), x.dtype)
        params = struct(count=y.size, fill=fill, **filter.members(axes, bits))
        plan.launch(kernels[0], bits, ceil_div(y.size, _THREADS), _THREADS, y=y, x=x, params=params)


def _filter(node: Node) -> Filter:
    is_cubic = node.attributes["mode"] == "cubic"
    a = node.attributes["cubic_coeff_a"] if is_cubic else 0
    if not math.isfinite(a):
        raise OpgapError(f"cubic_coeff_a {a} must be finite")
    return Filter(is_cubic, a, _flag(node, "antialias"), _flag(node, "exclude_outside"))


def _flag(node: Node, attribute: str) -> bool:
    value = node.attributes.get(attribute, 0)
    if value not in (0, 1):
        raise OpgapError(f"{attribute} {value} must be 0 or 1")
    return bool(value)
