"""Deliver a plan's result to the caller's `out`."""

from collections.abc import Sequence

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.call import Plan
from opgap.kernels.copying import contiguous_copy, copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import Output, outputs_of
from opgap.kernels.layout import footprint
from opgap.kernels.packed import PACKED_BITS, PackedArray, storage


def checked(out: object, plan: Plan, gpu: int, *, views_packed: bool | None) -> list[DeviceArray]:
    """The CuPy arrays behind `out`, if they can hold the outputs. A view is packed if its input is."""
    wanted = outputs_of(plan)
    given = out if isinstance(out, tuple | list) else [out]
    if len(given) != len(wanted):
        raise OpgapError(f"out must hold {len(wanted)} arrays, not {len(given)}")
    return [
        _checked(one, output, gpu, output.dtype in PACKED_BITS if views_packed is None else views_packed)
        for one, output in zip(given, wanted, strict=True)
    ]


def _checked(out: object, wanted: Output, gpu: int, is_packed: bool) -> DeviceArray:
    try:
        target = device.borrow(storage(out), gpu)
    except OpgapError as error:
        raise OpgapError(f"out: {error}") from error
    given = out if isinstance(out, PackedArray) else target
    if (given.shape, given.dtype) != wanted:
        raise OpgapError(
            f"out is {given.dtype} {list(given.shape)}, but the output is {wanted.dtype} {list(wanted.shape)}"
        )
    if isinstance(out, PackedArray) != is_packed:
        raise OpgapError(f"out must {'' if is_packed else 'not '}be a PackedArray")
    if footprint(target.shape, target.strides, target.dtype.itemsize).may_repeat:
        raise OpgapError(f"out has strides {list(target.strides)}, by which its elements may overlap")
    return target


def write(plan: Plan, inputs: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> None:
    """Kernels store wide words in order and take their inputs for constant; any other target gets a copy."""
    if all(_is_direct(target, [*inputs, *targets[:number]]) for number, target in enumerate(targets)):
        plan(*inputs, out=tuple(targets) if len(targets) > 1 else targets[0])
        return
    results = plan(*inputs)
    for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
        copy(target, storage(result))


def _is_direct(target: DeviceArray, others: Sequence[DeviceArray]) -> bool:
    address, lies = target.data.ptr, footprint(target.shape, target.strides, target.dtype.itemsize)
    is_aligned = address % device.WIDEST_ACCESS == 0
    return lies.is_contiguous and is_aligned and not _touch(others, address, address + lies.high)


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
