"""DynamicQuantizeLinear: cuda/range.cu finds the scale and zero point, and QuantizeLinear reads them on the device."""

from typing import Any

import numpy as np

from opgap.kernels.call import Call, Operand, Operator, Plan
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, structure
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.ops.dense import WARP, densifier
from opgap.kernels.ops.quantization import quantize

_THREADS = 256
_CHUNKS_PER_THREAD = 4
_MOST_BLOCKS = 1024
_FLOAT, _BYTE = np.dtype(np.float32), np.dtype(np.uint8)


def _search(count: int) -> Launch:
    """It gives the scale, or else two extremes for each of its blocks."""
    tile = _THREADS * _CHUNKS_PER_THREAD * 4
    blocks = max(min(ceil_div(count, tile), _MOST_BLOCKS), 1)
    kernel = Kernel("range.cu", "find_range", (_CHUNKS_PER_THREAD,))
    return Launch(
        kernel, index_bits(count + tile), blocks, _THREADS, structure([count]), (2 * blocks,), _FLOAT, 8 * WARP
    )


def _dense(dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> Operand:
    return Operand(dtype, shape, tuple(stride * dtype.itemsize for stride in contiguous_strides(shape)))


def dynamic_quantize(call: Call) -> Plan:
    (x,) = call.operands
    dense, first = densifier(x), _search(element_count(x.shape))
    last = _search(2 * first.blocks) if first.blocks > 1 else first
    convert = quantize(Call(10, (_dense(_FLOAT, x.shape), _dense(_FLOAT), _dense(_BYTE)), {}, {}))

    def fill(y: DeviceArray, scale: DeviceArray, zero: DeviceArray, x: DeviceArray) -> None:
        x = dense(x)
        last(zero, x if last is first else first(zero, x), out=scale)
        convert(x, scale, zero, out=y)

    return Filling((Output(x.shape, _BYTE), Output((), _FLOAT), Output((), _BYTE)), fill)


OPERATORS = {"DynamicQuantizeLinear": Operator(dynamic_quantize, versions=(11,))}
