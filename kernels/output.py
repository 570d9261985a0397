"""Deliver a plan's result to the caller's `out`."""

from collections.abc import Sequence

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.call import Plan
from opgap.kernels.copying import contiguous_copy, copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.layout import footprint
from opgap.kernels.packed import PackedArray, storage


def checked(out: object, plan: Plan, gpu: int, *, is_packed: bool) -> DeviceArray:
    """The CuPy array behind `out`, if it can hold the output."""
    try:
        target = device.borrow(storage(out), gpu)
    except OpgapError as error:
        raise OpgapError(f"out: {error}") from error
    given = out if isinstance(out, PackedArray) else target
    if (given.dtype, given.shape) != (plan.dtype, plan.shape):
        raise OpgapError(f"out is {given.dtype} {list(given.shape)}, but the output is {plan.dtype} {list(plan.shape)}")
    if isinstance(out, PackedArray) != is_packed:
        raise OpgapError(f"out must {'' if is_packed else 'not '}be a PackedArray")
    if footprint(target.shape, target.strides, target.dtype.itemsize).may_repeat:
        raise OpgapError(f"out has strides {list(target.strides)}, by which its elements may overlap")
    return target


def write(plan: Plan, inputs: Sequence[DeviceArray], target: DeviceArray) -> None:
    """Kernels store wide words in order and take their inputs for constant; any other target gets a copy."""
    address, lies = target.data.ptr, footprint(target.shape, target.strides, target.dtype.itemsize)
    if lies.is_contiguous and address % device.WIDEST_ACCESS == 0 and not _touch(inputs, address, address + lies.high):
        plan(*inputs, out=target)
    else:
        copy(target, storage(plan(*inputs)))


def write_view(view: DeviceArray, target: DeviceArray) -> None:
    source, lies = storage(view), footprint(target.shape, target.strides, target.dtype.itemsize)
    if _touch([source], target.data.ptr + lies.low, target.data.ptr + lies.high):
        source = contiguous_copy(source)
    copy(target, source)


def _touch(arrays: Sequence[DeviceArray], begin: int, end: int) -> bool:
    for array in arrays:
        address, (low, high, _, _) = array.data.ptr, footprint(array.shape, array.strides, array.dtype.itemsize)
        if address + low < end and begin < address + high:
            return True
    return False
