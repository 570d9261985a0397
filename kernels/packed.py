"""Tensors whose elements are narrower than a byte are stored as ONNX stores them."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.device import DeviceArray
from opgap.kernels.layout import ceil_div, footprint
from opgap.registry import dtypes

PACKED_BITS = {one.dtype: one.bits for one in sorted(dtypes.ALL, key=lambda one: one.bits) if one.is_packed}


@dataclass(frozen=True, eq=False)
class PackedArray:
    """A tensor of 2-, 4- or 6-bit elements on the GPU, laid out as ONNX's `raw_data` and ONNX Runtime lay it out.

    The elements follow each other in row-major order, from the low bits of each byte up, with no gap between rows.
    """

    data: DeviceArray
    """It is contiguous uint8, with just enough bytes. What is given becomes a flat CuPy array over the same memory."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """This is an `ml_dtypes` type, such as `uint4`."""

    def __post_init__(self) -> None:
        try:
            shape, dtype = tuple(map(operator.index, self.shape)), np.dtype(self.dtype)
        except TypeError as error:
            raise OpgapError(f"a PackedArray needs a shape and an element type: {error}") from error
        if min(shape, default=0) < 0:
            raise OpgapError(f"shape {list(shape)} has a negative length")
        data, size = device.borrow(self.data), ceil_div(math.prod(shape) * _bits(dtype), 8)
        if data.dtype != np.uint8 or data.size != size or not footprint(data.shape, data.strides, 1).is_contiguous:
            raise OpgapError(
                f"{dtype} {list(shape)} packs into {size} contiguous uint8, "
                f"not {data.dtype} {list(data.shape)} with strides {list(data.strides)}"
            )
        vars(self).update(data=data if data.shape == (size,) else data.reshape((size,)), shape=shape, dtype=dtype)

    @classmethod
    def from_numpy(cls, array: NDArray[Any]) -> Self:
        """Pack a NumPy array of an `ml_dtypes` type, and copy it to the current GPU."""
        bits = np.unpackbits(array.reshape(-1, 1).view(np.uint8), 1, _bits(array.dtype), "little")
        return cls(device.upload(np.packbits(bits, bitorder="little")), array.shape, array.dtype)

    def get(self) -> NDArray[Any]:
        """Return a NumPy copy, with a byte for each element. This waits for the current stream."""
        width = PACKED_BITS[self.dtype]
        bits = np.unpackbits(device.download(self.data), count=math.prod(self.shape) * width, bitorder="little")
        return np.packbits(bits.reshape(-1, width), 1, "little").view(self.dtype).reshape(self.shape)


def _bits(dtype: np.dtype[Any]) -> int:
    if dtype not in PACKED_BITS:
        raise OpgapError(f"{dtype} is not a type that ONNX packs; those are {', '.join(map(str, PACKED_BITS))}")
    return PACKED_BITS[dtype]


def unchecked(data: DeviceArray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> PackedArray:
    """Make a `PackedArray` without the checks, for which a warm call has no time."""
    array = object.__new__(PackedArray)
    vars(array).update(data=data, shape=shape, dtype=dtype)
    return array


def storage(array: DeviceArray) -> DeviceArray:
    """Return the CuPy array that holds a tensor, whether it is packed or not."""
    return array.data if isinstance(array, PackedArray) else array
