"""Reads the attributes of a sliding window, and plans the loops of windows.cuh.

templates/kernel/planning/windows.j2 does the same in C++.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, array, struct

_MAX_AXES = 16
_AUTO_PADS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"
_LIMIT = 2**31
_THREADS = 128
_PLANES = 4
_TILE_OVERHEAD = 2
"""One more step of the loop costs as much as this many taps."""
_WIDE_GAP = 16
_WARP_BITS = 5
_ENOUGH_THREADS = 2**17
"""This many threads fill the GPU."""


class Window(NamedTuple):
    """This is a sliding window along one axis."""

    length: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.length - 1) * self.dilation + 1


def windows_of(node: Node, name: str, lengths: Sequence[int] | None, rank: int) -> list[Window]:
    """Read the window along each axis from the node's attributes. `name` is what the schema calls the lengths."""
    if lengths is None:
        raise OpgapError(f"attribute {name} is required")
    strides, dilations = (
        _checked(each, node.attributes.get(each) or [1] * rank, rank, 1) for each in ("strides", "dilations")
    )
    pads = _checked("pads", node.attributes["pads"] or [0] * 2 * rank, 2 * rank, 0)
    return list(map(Window, _checked(name, lengths, rank, 1), strides, dilations, pads[:rank], pads[rank:]))


class SlidingAxis(NamedTuple):
    """An input axis of this length has a window for each of its outputs."""

    length: int
    outputs: int
    window: Window = Window()


def sliding_axis(node: Node, length: int, window: Window) -> SlidingAxis:
    """Count the windows along an axis, and give them the pads that `auto_pad` asks for."""
    auto_pad = node.attributes["auto_pad"]
    if auto_pad not in _AUTO_PADS:
        raise OpgapError(f"auto_pad must be one of {', '.join(_AUTO_PADS)}, not {auto_pad!r}")
    if auto_pad != "NOTSET" and (window.before or window.after):
        raise OpgapError(f"pads cannot be used with auto_pad {auto_pad}")
    if auto_pad.startswith("SAME"):
        count = ceil_div(length, window.stride)
        total = max((count - 1) * window.stride + window.span - length, 0)
        before = ceil_div(total, 2) if auto_pad == "SAME_LOWER" else total // 2
        return SlidingAxis(length, count, window._replace(before=before))
    room = length + window.before + window.after - window.span
    if node.attributes.get("ceil_mode") and auto_pad == "NOTSET":
        count = ceil_div(room, window.stride) + 1
        if count > 0 and (count - 1) * window.stride >= length + window.before:  # No window starts in the end padding.
            count -= 1
    else:
        count = room // window.stride + 1
    if count < 0 or (not length and count):
        raise OpgapError(f"a window that spans {window.span} does not fit an axis of length {length} with its pads")
    return SlidingAxis(length, count, window)


def _checked(name: str, values: Sequence[int], count: int, lowest: int) -> Sequence[int]:
    if len(values) != count or not all(lowest <= value < _LIMIT for value in values):
        raise OpgapError(f"{name} must be {count} numbers from {lowest} to 2^31 - 1, not {list(values)}")
    return values


def spatial_shape(x: Tensor) -> tuple[int, ...]:
    if len(x.shape) < 3:
        raise OpgapError(f"the input must have a batch, channels and a spatial axis, not shape {list(x.shape)}")
    return x.shape[2:]


class Axis(NamedTuple):
    """Every `Axis` of windows.cuh begins with its outputs and taps. Further extents and other members follow."""

    outputs: int
    taps: int
    extents: Mapping[str, int]
    members: Mapping[str, int]
    bound: int
    """No coordinate is larger than this, even a few taps past the window."""

    def struct(self, bits: int) -> Struct:
        sizes = {"extent": self.outputs, "taps": self.taps, **self.extents}
        return struct(**{name: extent(size, bits) for name, size in sizes.items()}, **self.members)


class Reduction(NamedTuple):
    file: str
    types: tuple[str, str | None, str]
    """These are the C++ types of the reduction, the element and the axis."""
    tiles: tuple[tuple[int, int], ...]
    """Its kernels are unrolled for these numbers of rows and columns of taps."""
    options: tuple[int, int] = (0, 0)
    merges: bool = True
    """This is true if several lanes can share a window."""


def launch(
    plan: PlanBuilder, reduction: Reduction, outputs: Sequence[Tensor], x: Tensor, axes: Sequence[Axis], gap: int = 0
) -> None:
    """`axes` are two or more, outermost first. The windows of neighbouring outputs start `gap` elements apart.

    A second output takes indices. The kernel counts in real numbers, of which a complex number is two.
    """
    y, planes = outputs[0], math.prod(outputs[0].shape[:2])
    if not y.size:
        return
    if len(axes) > _MAX_AXES:
        raise UnsupportedError(f"more than {_MAX_AXES} spatial axes are longer than 1")
    taps, positions = math.prod(axis.taps for axis in axes), math.prod(axis.outputs for axis in axes)
    if taps >= _LIMIT:
        raise UnsupportedError("a window has 2^31 elements or more")
    size = positions * planes
    words = size // y.size * x.size
    bits = index_bits(max(words, positions * (planes + _PLANES), taps, *(axis.bound for axis in axes)) + 4 * _THREADS)

    variants = [(*tile, each) for tile in reduction.tiles for each in (1, _PLANES)]
    templates = [("ReduceWindowsKernel", *reduction.types, *variant) for variant in variants]
    wide = [("ReduceWideWindowsKernel", *reduction.types, _PLANES)] if reduction.merges else []
    kernels = compile_together(reduction.file, *templates, *wide)
    lane_bits = _lane_bits(taps, planes, size, gap, x.dtype.itemsize) if reduction.merges else 0
    # Reads that are far apart need the cache to themselves, so a thread then takes one plane.
    is_dense = planes > 2 and size >= _ENOUGH_THREADS and gap * x.dtype.itemsize < PACK_BYTES
    per_thread = _PLANES if lane_bits or is_dense else 1
    kernel = kernels[-1 if lane_bits else variants.index((*_tile(reduction, axes[-2].taps, axes[-1].taps), per_thread))]
    count = ceil_div(planes, per_thread) * positions
    params = struct(
        count=count,
        planes=planes,
        input_plane=words // planes,
        output_plane=extent(positions, bits),
        taps=taps,
        outer_taps=taps // (axes[-1].taps * axes[-2].taps),
        lane_bits=lane_bits,
        options=array(reduction.options),
        rank=len(axes),
        axes=array([axis.struct(bits) for axis in reversed(axes)], _MAX_AXES),
    )
    blocks, indices = ceil_div(count << lane_bits, _THREADS), outputs[1] if len(outputs) > 1 else None
    plan.launch(kernel, bits, blocks, _THREADS, y=y, x=contiguous(plan, x), indices=indices, params=params)


def _tile(reduction: Reduction, rows: int, columns: int) -> tuple[int, int]:
    """Return the cheapest tile that visits the taps in order. One of several rows and columns must cover them."""
    fitting = [(h, w) for h, w in reduction.tiles if h == 1 or (w >= columns and (h >= rows or w == 1))]
    return min(fitting, key=lambda t: ceil_div(rows, t[0]) * ceil_div(columns, t[1]) * (math.prod(t) + _TILE_OVERHEAD))


def _lane_bits(taps: int, planes: int, outputs: int, gap: int, itemsize: int) -> int:
    """Lanes share a window if threads of their own would read far apart, or be too few.

    Sharing takes more instructions for each tap, which matters if the elements are narrow or the planes are few.
    """
    lane_bits = min((taps * min(itemsize, 4) // PACK_BYTES).bit_length() - 1, _WARP_BITS)
    if lane_bits < 2:
        return 0
    threads = (outputs << lane_bits) * max(_PLANES // planes, 1)
    return lane_bits if (gap >= _WIDE_GAP and planes > 2) or threads <= 8 * _ENOUGH_THREADS else 0
