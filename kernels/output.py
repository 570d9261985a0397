"""Deliver a plan's result to the caller's `out`."""

from collections.abc import Sequence

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.call import Plan
from opgap.kernels.copying import contiguous_copy, copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.packed import PackedArray, storage


def checked(out: object, plan: Plan, *, is_packed: bool) -> DeviceArray:
    """The CuPy array behind `out`, if it can hold the output."""
    try:
        target = device.borrow(storage(out))
    except OpgapError as error:
        raise OpgapError(f"out: {error}") from error
    given = out if isinstance(out, PackedArray) else target
    if (given.dtype, given.shape) != (plan.dtype, plan.shape):
        raise OpgapError(f"out is {given.dtype} {list(given.shape)}, but the output is {plan.dtype} {list(plan.shape)}")
    if isinstance(out, PackedArray) != is_packed:
        raise OpgapError(f"out must {'' if is_packed else 'not '}be a PackedArray")
    if not device.is_contiguous(target) and _may_repeat(target):
        raise OpgapError(f"out has strides {list(target.strides)}, by which its elements may overlap")
    return target


def write(plan: Plan, inputs: Sequence[DeviceArray], target: DeviceArray) -> None:
    """Kernels store wide words in order and take their inputs for constant; any other target gets a copy."""
    is_aligned = target.data.ptr % device.WIDEST_ACCESS == 0
    if is_aligned and device.is_contiguous(target) and not _overlaps(target, inputs):
        plan(*inputs, out=target)
    else:
        copy(target, storage(plan(*inputs)))


def write_view(view: DeviceArray, target: DeviceArray) -> None:
    source = storage(view)
    if _overlaps(target, [source]):
        source = contiguous_copy(source)
    copy(target, source if source.shape == target.shape else source.reshape(target.shape))


def _may_repeat(array: DeviceArray) -> bool:
    reach = array.dtype.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _overlaps(target: DeviceArray, inputs: Sequence[DeviceArray]) -> bool:
    begin, end = _bounds(target)
    return any(low < end and begin < high for low, high in map(_bounds, inputs))


def _bounds(array: DeviceArray) -> tuple[int, int]:
    low = high = array.data.ptr
    for size, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            low += stride * (size - 1)
        else:
            high += stride * (size - 1)
    return low, high + array.dtype.itemsize
