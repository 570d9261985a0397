"""Pad: the host half of cuda/pad.cu."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operator, Plan, normal_axes
from opgap.kernels.device import WIDEST_ACCESS
from opgap.kernels.fields import holding, listed
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields, layout_fields, span
from opgap.kernels.packed import PACKED_BITS

_WRAP_SINCE = 19
_THREADS = 128
_CHUNKS = 2
_PARTS = 8
_SHORT_ROW_CHUNKS = 64


class _Axis(NamedTuple):
    """Once the negative pads have cropped it."""

    length: int
    stride: int
    before: int = 0
    after: int = 0

    @property
    def outputs(self) -> int:
        return self.before + self.length + self.after


def pad(call: Call) -> Plan:
    x, mode = call.operands[0], call.attributes["mode"]
    modes = ("constant", "reflect", "edge", "wrap")[: 3 + (call.version >= _WRAP_SINCE)]
    if mode not in modes:
        raise OpgapError(f"mode must be one of {', '.join(modes)}, not {mode!r}")
    pads, value = _pads(call), _constant(call)
    shape = tuple(length + sum(ends) for length, ends in zip(x.shape, pads, strict=True))
    if min(shape, default=0) < 0:
        raise OpgapError(f"the pads take more than shape {list(x.shape)} has, and leave {list(shape)}")
    if not (count := element_count(shape)):
        return no_launch(shape, x.dtype)
    cropped = list(map(_cropped, x.shape, x.strides, pads))
    if all(axis.length for axis in cropped):
        axes = _merged(cropped, mode) or [_Axis(1, 1)]
        origin = sum(max(-before, 0) * stride for (before, _), stride in zip(pads, x.strides, strict=True))
    elif mode == "constant":
        axes, origin = [_Axis(0, 1, count)], 0
    else:
        raise OpgapError(f"mode {mode} cannot extend an axis that is empty, or that negative pads leave empty")

    launch = _launch(call, axes, shape, [origin, len(call.operands) > 1, value, value >> 64])
    if len(call.operands) > 1:
        return launch
    return Filling((Output(shape, x.dtype),), lambda y, data: launch(data, data, out=y))


def _launch(call: Call, axes: list[_Axis], shape: tuple[int, ...], given: list[int]) -> Launch:
    """`given` are the fields from the origin to the constant."""
    x, mode, count, outermost = call.operands[0], call.attributes["mode"], math.prod(shape), axes[0]
    slices = ceil_div(outermost.outputs, _PARTS if outermost.outputs == outermost.length else 1)
    part = count // outermost.outputs * slices
    family: tuple[Kernel, ...]
    if width := PACKED_BITS.get(x.dtype):
        family = (Kernel("pad.cu", "pad_packed", (width,)),)
        kernel, threads = family[0], ceil_div(count * width, 8)
    else:
        word, chunk = f"u{x.dtype.itemsize * 8}".replace("u128", "uint4"), WIDEST_ACCESS // x.dtype.itemsize
        family = Kernel("pad.cu", "pad_chunks", (word, _CHUNKS)), Kernel("pad.cu", "pad_elements", (word, _PARTS))
        by_chunks = _by_chunks(axes[-1], chunk, mode, count // part)
        kernel, threads = (family[0], ceil_div(count, chunk * _CHUNKS)) if by_chunks else (family[1], part)
    slack = _THREADS * _CHUNKS * WIDEST_ACCESS + part * (part < count)
    bits = index_bits(max(count + slack, span(x.shape, x.strides), *(3 * axis.outputs for axis in axes)))
    packing = (8 // width).bit_length() - 1 if width and x.is_packed else 0
    fields = [count, *given, packing, ceil_div(count, part), part, slices * outermost.stride]
    fields += layout_fields([_fields(axis, mode, bits) for axis in axes])
    return Launch(kernel, bits, ceil_div(threads, _THREADS), _THREADS, structure(fields), shape, x.dtype, 0, family)


def _by_chunks(row: _Axis, chunk: int, mode: str, parts: int) -> bool:
    """A chunk is slow where it meets the border, and in short rows every warp has such a one."""
    is_costly = chunk > 4 or row.outputs > 4 * row.length
    is_ragged = is_costly and parts > 4 and (row.before % chunk or row.length % chunk or row.after % chunk)
    return row.outputs >= chunk * (_SHORT_ROW_CHUNKS if is_ragged else 1) and not _period(row, mode)


def _pads(call: Call) -> list[tuple[int, int]]:
    """At the two ends of every axis."""
    rank = len(call.operands[0].shape)
    axes = normal_axes(listed(call, "axes"), rank) if "axes" in call.values else range(rank)
    pads = (
        listed(call, "pads") if "pads" in call.values else call.attributes.get("pads", call.attributes.get("paddings"))
    )
    if len(pads) != 2 * len(axes):
        raise OpgapError(f"pads must be {2 * len(axes)} numbers, two for each axis, not {list(pads)}")
    named = {axis: (pads[k], pads[len(axes) + k]) for k, axis in enumerate(axes)}
    return [named.get(axis, (0, 0)) for axis in range(rank)]


def _constant(call: Call) -> int:
    """The bits of a constant that the host knows. One on the device is only checked."""
    on_host = call.values.get("constant_value")
    for shape in (each.shape for each in (*call.operands[1:], on_host) if each is not None):
        if any(length != 1 for length in shape):
            raise OpgapError(f"constant_value must be one element, not of shape {list(shape)}")
    if "value" in call.attributes:
        return holding(call.attributes["value"], call.operands[0].dtype)
    return 0 if on_host is None else int.from_bytes(on_host.tobytes(), "little")


def _cropped(length: int, stride: int, pads: tuple[int, int]) -> _Axis:
    kept = max(length + sum(min(each, 0) for each in pads), 0)
    return _Axis(kept, stride, *(max(each, 0) for each in pads))


def _merged(axes: Iterable[_Axis], mode: str) -> list[_Axis]:
    """An axis without pads joins the one outside it, unless that one's border repeats or mirrors whole slices."""
    result: list[_Axis] = []
    for axis in (axis for axis in axes if axis.outputs > 1):
        outer = result[-1] if result else None
        if (
            outer
            and axis.outputs == axis.length
            and (outer.stride == axis.length * axis.stride or outer.length == 1)
            and (outer.outputs == outer.length or mode in ("constant", "wrap"))
        ):
            result[-1] = _Axis(outer.length * axis.length, axis.stride, *(each * axis.length for each in outer[2:]))
        else:
            result.append(axis)
    return result


def _period(axis: _Axis, mode: str) -> int:
    """After how many elements the border repeats, or 0 if it ends before one reflection or turn does."""
    longest = max(axis.before, axis.after)
    if mode == "reflect" and longest >= axis.length:
        return 2 * axis.length - 2
    return axis.length if mode == "wrap" and longest > axis.length else 0


def _fields(axis: _Axis, mode: str, bits: int) -> list[int]:
    """A `PadAxis`. A single element reflects to itself."""
    n, period = axis.length, _period(axis, mode)
    rules = {"constant": (0, -1, -1), "edge": (0, 0, n - 1), "reflect": (-(n > 1), 0, 2 * n - 2), "wrap": (1, n, -n)}
    lead = ceil_div(axis.before, period) * period if period else -1
    extents = *extent_fields(axis.outputs, bits), *extent_fields(period or 1, bits)
    return [*extents, axis.before, n, axis.stride, *rules[mode], lead]


_VERSIONS = 1, 2, 11, 13, 18, 19, 21, 23, 24, 25
OPERATORS = {
    "Pad": Operator(pad, frozenset({"pads", "axes"}), versions=_VERSIONS, scalar_inputs=frozenset({"constant_value"}))
}
