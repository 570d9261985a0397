"""The host half of cuda/copy.cu."""

import math
from functools import lru_cache

import numpy as np

from opgap.kernels import device
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import PLANS_KEPT, Kernel, Launch, element_count, index_bits, structure
from opgap.kernels.layout import ceil_div, footprint, span, strided_fields

_THREADS = 256


def copy(target: DeviceArray, source: DeviceArray) -> DeviceArray:
    """Fill and return `target`, which has the source's shape and type. Either may have any strides and address."""
    lies = (footprint(each.shape, each.strides, each.dtype.itemsize) for each in (target, source))
    if source.size and all(each.is_contiguous for each in lies):
        target.data.copy_from_device_async(source.data, source.size * source.dtype.itemsize)
    elif source.size:
        size = source.dtype.itemsize
        word = math.gcd(8, size, target.data.ptr, source.data.ptr, *target.strides, *source.strides)
        layouts = (*target.strides, word), (*source.strides, word)
        _launch((*source.shape, size // word), layouts, word)(source, out=target)
    return target


def contiguous_copy(array: DeviceArray) -> DeviceArray:
    return copy(device.empty(array.shape, array.dtype), array)


@lru_cache(maxsize=PLANS_KEPT)
def _launch(shape: tuple[int, ...], byte_strides: tuple[tuple[int, ...], ...], word: int) -> Launch:
    count = element_count(shape)
    layouts = [[stride // word for stride in strides] for strides in byte_strides]
    bits = index_bits(max(count + _THREADS, *(span(shape, strides) for strides in layouts)))
    fields = [count, *(field for strides in layouts for field in strided_fields(shape, strides, bits))]
    kernel = Kernel("copy.cu", "copy_words", (f"u{word * 8}",))
    return Launch(kernel, bits, ceil_div(count, _THREADS), _THREADS, structure(fields), shape, np.dtype(f"u{word}"))
