"""The host half of cuda/window.cuh, and the attributes that describe a sliding window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, structure
from opgap.kernels.layout import ceil_div, extent_fields

_MAX_AXES = 16
_MAX_REACH = 2**31
_THREADS = 128
_PLANES = 4
_TILE_OVERHEAD = 2
"""What one more step of the loop costs, in taps."""
_WIDE_BYTES = 16
_WIDE_GAP = 16
_WARP_BITS = 5
_FILLING_THREADS = 2**17


class Window(NamedTuple):
    """Along one axis."""

    length: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.length - 1) * self.dilation + 1


def windows_of(call: Call, name: str, lengths: Sequence[int] | None, rank: int) -> list[Window]:
    """From the node's attributes. `name` is what the schema calls the lengths."""
    if lengths is None:
        raise OpgapError(f"attribute {name} is required")
    strides, dilations = (
        _checked(each, call.attributes.get(each) or [1] * rank, rank, 1) for each in ("strides", "dilations")
    )
    pads = _checked("pads", call.attributes["pads"] or [0] * 2 * rank, 2 * rank, 0)
    return list(map(Window, _checked(name, lengths, rank, 1), strides, dilations, pads[:rank], pads[rank:]))


def _checked(name: str, values: Sequence[int], count: int, least: int) -> Sequence[int]:
    if len(values) != count or not all(least <= value < _MAX_REACH for value in values):
        raise OpgapError(f"{name} must be {count} numbers from {least} to 2^31 - 1, not {list(values)}")
    return values


def spatial_shape(x: Operand) -> tuple[int, ...]:
    if len(x.shape) < 3:
        raise OpgapError(f"the input must have a batch, channels and a spatial axis, not shape {list(x.shape)}")
    return x.shape[2:]


class Axis(NamedTuple):
    """What every `Axis` of window.cuh begins with, and what follows in one of them."""

    outputs: int
    taps: int
    divisors: tuple[int, ...]
    fields: tuple[int, ...]
    reach: int
    """A bound on the coordinates that it works with, a few taps past the window included."""


@dataclass(frozen=True)
class Reduction:
    file: str
    arguments: tuple[str, str, str]
    """The C++ reduction, format and axis."""
    tiles: tuple[tuple[int, int], ...]
    """The rows and columns of taps that its kernels are unrolled for."""
    options: tuple[int, int] = (0, 0)
    merges: bool = True


def plan(
    reduction: Reduction, x: Operand, outputs: tuple[Output, ...], planes: int, axes: Sequence[Axis], gap: int = 0
) -> Plan:
    """`axes` are two or more, outermost first. The windows of neighbouring outputs start `gap` elements apart.

    Counts are in the format's words, of which a complex number is two.
    """
    if not element_count(outputs[0].shape):
        return Filling(outputs, lambda *arrays: None)
    if len(axes) > _MAX_AXES:
        raise UnsupportedError(f"more than {_MAX_AXES} spatial axes are longer than 1")
    taps, positions = math.prod(axis.taps for axis in axes), math.prod(axis.outputs for axis in axes)
    if taps >= _MAX_REACH:
        raise UnsupportedError("a window has 2^31 elements or more")
    words = positions * planes // math.prod(outputs[0].shape) * math.prod(x.shape)
    bits = index_bits(max(words, positions * (planes + _PLANES), taps, *(axis.reach for axis in axes)) + 4 * _THREADS)

    tiled = {
        (tile, each): Kernel(reduction.file, "reduce_windows", (*reduction.arguments, *tile, each))
        for tile in reduction.tiles
        for each in (1, _PLANES)
    }
    wide = Kernel(reduction.file, "reduce_wide_windows", (*reduction.arguments, _PLANES))
    gap_bytes, size = gap * x.dtype.itemsize, positions * planes
    lane_bits = _lane_bits(taps, planes, size, gap, x.dtype.itemsize) if reduction.merges else 0
    # Reads that are far apart need the cache to themselves.
    together = _PLANES if lane_bits or (planes > 2 and size >= _FILLING_THREADS and gap_bytes < _WIDE_BYTES) else 1
    kernel = wide if lane_bits else tiled[_tile(reduction, axes[-2].taps, axes[-1].taps), together]
    count = ceil_div(planes, together) * positions

    fields = [count, planes, words // planes, *extent_fields(positions, bits)]
    fields += [taps, taps // (axes[-1].taps * axes[-2].taps), lane_bits, *reduction.options, len(axes)]
    for axis in (*reversed(axes), *[axes[0]] * (_MAX_AXES - len(axes))):
        fields += [field for size in (axis.outputs, axis.taps, *axis.divisors) for field in extent_fields(size, bits)]
        fields += axis.fields
    blocks, family = ceil_div(count << lane_bits, _THREADS), (*tiled.values(), *[wide] * reduction.merges)
    launch = Launch(kernel, bits, blocks, _THREADS, structure(fields), *outputs[0], 0, family)
    is_dense = x.is_contiguous

    def fill(*arrays: DeviceArray) -> None:
        # Without indices, the output stands in for them.
        launch(arrays[-1] if is_dense else contiguous_copy(arrays[-1]), arrays[-2], out=arrays[0])

    return Filling(outputs, fill)


def _tile(reduction: Reduction, rows: int, columns: int) -> tuple[int, int]:
    """The cheapest that visits the taps in order. One with several rows and columns has no loop around it."""
    return min(
        (
            tile
            for tile in reduction.tiles
            if tile[0] == 1 or (tile[1] >= columns and (tile[0] >= rows or tile[1] == 1))
        ),
        key=lambda tile: ceil_div(rows, tile[0]) * ceil_div(columns, tile[1]) * (math.prod(tile) + _TILE_OVERHEAD),
    )


def _lane_bits(taps: int, planes: int, outputs: int, gap: int, itemsize: int) -> int:
    """Lanes share a window if threads of their own would read far apart, or be too few.

    Sharing takes more instructions for each tap, which tells if the elements are narrow or the planes few.
    """
    most = min((taps * min(itemsize, 4) // _WIDE_BYTES).bit_length() - 1, _WARP_BITS)
    if most < 2:
        return 0
    threads = (outputs << most) * max(_PLANES // planes, 1)
    return most if (gap >= _WIDE_GAP and planes > 2) or threads <= 8 * _FILLING_THREADS else 0
