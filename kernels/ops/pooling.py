"""MaxPool and LpPool: the host half of cuda/pool.cu."""

import math
from typing import NamedTuple

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import windows
from opgap.kernels.call import Call, Operand, Operator, Plan
from opgap.kernels.elementwise import FLOAT_FORMATS
from opgap.kernels.fields import arithmetic_type, holding
from opgap.kernels.launch import Filling, Output, outputs_of
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.windows import Axis, Reduction, Window

_FORMATS = FLOAT_FORMATS | {"int8": "Byte<i8>", "uint8": "Byte<u8>"}
_TILES = (2, 2), (3, 3), (1, 4), (1, 5), (5, 1)
_LOCATING_TILES = (2, 2), (1, 3), (1, 4), (1, 5), (5, 1)
_OUTPUT_COST = 8
"""What an output costs beside its window, in taps."""
_WORTH_A_LAUNCH = 2**23
_AUTO_PADS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"


class _Placed(NamedTuple):
    """The windows along an axis."""

    length: int
    windows: int
    window: Window = Window()


def max_pool(call: Call) -> Plan:
    order = call.attributes.get("storage_order", 0)
    if order not in (0, 1):
        raise OpgapError(f"storage_order must be 0 or 1, not {order}")
    if call.outputs > 1:
        return _plan(call.operands[0], _axes(call), "LocatedMaximum", (order, 0))
    return _maximum(call.operands[0], _axes(call))


def _maximum(x: Operand, axes: list[_Placed]) -> Plan:
    """Large windows that overlap are cheaper in two passes: along the last axis, then along the others."""
    *outer, last = axes
    first = [*(_Placed(axis.length, axis.length) for axis in outer), last]
    second = [*outer, _Placed(last.windows, last.windows)]
    if (_cost(axes) - _cost(first) - _cost(second)) * math.prod(x.shape[:2]) < _WORTH_A_LAUNCH:
        return _plan(x, axes, "Maximum")
    along = _plan(x, first, "Maximum")
    strides = tuple(stride * x.dtype.itemsize for stride in contiguous_strides(along.shape))
    across = _plan(Operand(x.dtype, along.shape, strides), second, "Maximum")
    return Filling(outputs_of(across), lambda y, data: across(along(data), out=y))


def _cost(axes: list[_Placed]) -> int:
    return math.prod(axis.windows for axis in axes) * (math.prod(axis.window.length for axis in axes) + _OUTPUT_COST)


def lp_pool(call: Call) -> Plan:
    p, kind = call.attributes["p"], arithmetic_type(call.operands[0].dtype)
    if not 0 < p < 2**63:
        raise OpgapError(f"p must be positive and finite, not {p}")
    if p in (1, 2):
        return _plan(call.operands[0], _axes(call), "PlainNorm", (p == 2, 0))
    return _plan(call.operands[0], _axes(call), "ScaledNorm", (holding(p, kind), holding(1 / p, kind)))


def _axes(call: Call) -> list[_Placed]:
    lengths = windows.spatial_shape(call.operands[0])
    given = windows.windows_of(call, "kernel_shape", call.attributes["kernel_shape"], len(lengths))
    return [_Placed(length, *_placed(call, length, window)) for length, window in zip(lengths, given, strict=True)]


def _plan(x: Operand, placed: list[_Placed], reduction: str, options: tuple[int, int] = (0, 0)) -> Plan:
    shape = (*x.shape[:2], *(count for _, count, _ in placed))
    outputs = (Output(shape, x.dtype), Output(shape, np.dtype(np.int64)))[: 1 + (reduction == "LocatedMaximum")]

    kept = [(n, count, window) for n, count, window in placed if (n, count, window.span, window.before) != (1, 1, 1, 0)]
    kept = [(1, 1, Window())] * (2 - len(kept)) + kept
    sizes = [length for length, _, _ in kept]
    axes = [
        Axis(
            count,
            window.length,
            (length,),
            (window.stride, window.dilation, window.before, math.prod(sizes[k + 1 :]), math.prod(sizes[:k])),
            count * window.stride + window.before + window.span + 8 * window.dilation,
        )
        for k, (length, count, window) in enumerate(kept)
    ]
    # The innermost axis with several windows decides how far apart neighbours start.
    gaps = (
        window.stride * math.prod(sizes[k + 1 :]) for k, (_, count, window) in reversed([*enumerate(kept)]) if count > 1
    )
    how = Reduction(
        "pool.cu",
        (reduction, _FORMATS[x.dtype.name], "PoolAxis"),
        _LOCATING_TILES if len(outputs) > 1 else _TILES,
        options,
    )
    return windows.plan(how, x, outputs, math.prod(x.shape[:2]), axes, next(gaps, math.prod(sizes)))


def _placed(call: Call, length: int, window: Window) -> tuple[int, Window]:
    """How many windows an axis has, and the window with the pads that `auto_pad` gives it."""
    auto_pad, rounds_up = call.attributes["auto_pad"], call.attributes.get("ceil_mode")
    if auto_pad not in _AUTO_PADS:
        raise OpgapError(f"auto_pad must be one of {', '.join(_AUTO_PADS)}, not {auto_pad!r}")
    if auto_pad != "NOTSET" and (window.before or window.after):
        raise OpgapError(f"pads cannot be used with auto_pad {auto_pad}")
    if auto_pad.startswith("SAME"):
        count = ceil_div(length, window.stride)
        total = max((count - 1) * window.stride + window.span - length, 0)
        return count, window._replace(before=(total + (auto_pad == "SAME_LOWER")) // 2)
    room = length + window.before + window.after - window.span
    if rounds_up and auto_pad == "NOTSET":
        count = ceil_div(room, window.stride) + 1
        count -= count > 0 and (count - 1) * window.stride >= length + window.before
    else:
        count = room // window.stride + 1
    if count < 0 or (not length and count):
        raise OpgapError(f"a window that spans {window.span} does not fit an axis of length {length} with its pads")
    return count, window


OPERATORS = {
    "LpPool": Operator(lp_pool, versions=(1, 2, 11, 18, 22)),
    "MaxPool": Operator(max_pool, versions=(1, 8, 10, 11, 12, 22)),
}
