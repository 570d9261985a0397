"""The host half of cuda/dense.cuh."""

from collections.abc import Callable

from opgap.kernels.call import Operand
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray

WARP = 32


def densifier(x: Operand) -> Callable[[DeviceArray], DeviceArray]:
    """Gives the input as it is if it is contiguous and aligned, or else a copy that is."""
    return (lambda array: array) if x.is_aligned and x.is_contiguous else contiguous_copy
