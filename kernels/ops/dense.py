"""The host half of cuda/dense.cuh."""

from collections.abc import Callable

import numpy as np

from opgap.kernels.call import Operand
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.layout import footprint

WARP = 32


def densifier(x: Operand) -> Callable[[DeviceArray], DeviceArray]:
    """Gives the input as it is if it is contiguous and aligned, or else a copy that is."""
    is_dense = x.is_aligned and footprint(x.shape, x.byte_strides, x.dtype.itemsize).is_contiguous
    return (lambda array: array) if is_dense else contiguous_copy


def double_field(value: float) -> int:
    return int(np.float64(value).view(np.uint64))
