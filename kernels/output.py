"""Delivers a plan's results to the caller's `out`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.device import DeviceArray
from opgap.kernels.executors.cupy import PreparedPlan
from opgap.kernels.layout import footprint
from opgap.kernels.ops.movement import copying
from opgap.kernels.packed import PackedArray, storage
from opgap.kernels.plan import Output, Slot
from opgap.kernels.planning import PACK_BYTES, PlanBuilder, Tensor


def targets_of(out: object, outputs: Sequence[Output], gpu: int) -> list[DeviceArray]:
    """Return the CuPy arrays behind `out`, after checking that they can hold the outputs."""
    given = out if isinstance(out, tuple | list) else [out]
    if len(given) != len(outputs):
        raise OpgapError(f"out must hold {len(outputs)} arrays, not {len(given)}")
    return [_target(one, outputs[number], gpu) for number, one in enumerate(given)]


def _target(out: object, wanted: Output, gpu: int) -> DeviceArray:
    if wanted.open_axis is not None:
        raise OpgapError("out cannot be given, as the data decides the output's shape")
    try:
        target = device.borrow(storage(out), gpu)
    except OpgapError as error:
        raise OpgapError(f"out: {error}") from error
    given = out if isinstance(out, PackedArray) else target
    if given.shape != wanted.shape or given.dtype != wanted.dtype:
        raise OpgapError(
            f"out is {given.dtype} {list(given.shape)}, but the output is {wanted.dtype} {list(wanted.shape)}"
        )
    if isinstance(out, PackedArray) != wanted.is_packed:
        raise OpgapError(f"out must {'' if wanted.is_packed else 'not '}be a PackedArray")
    if footprint(target.shape, target.strides, target.dtype.itemsize).may_overlap:
        raise OpgapError(f"out has strides {list(target.strides)}, by which its elements may overlap")
    return target


def write(plan: PreparedPlan, inputs: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> None:
    """Kernels store whole packs in order, and assume that no input changes. Any other target gets a copy."""
    if plan.can_write and all(_is_direct(target, [*inputs, *targets[:n]]) for n, target in enumerate(targets)):
        plan.run(inputs, targets)
        return
    results = plan.run(inputs)
    for target, result in zip(targets, results if len(targets) > 1 else [results]):  # noqa: B905 (it is slower)
        source = storage(result)
        # A view may share memory with its target.
        copy(target, contiguous_copy(source) if not plan.can_write and _overlaps(target, [source]) else source)


def copy(target: DeviceArray, source: DeviceArray) -> DeviceArray:
    """Fill and return `target`, which has the source's shape and type. Either may have any strides and address."""
    places = target.strides, target.data.ptr % PACK_BYTES, source.strides, source.data.ptr % PACK_BYTES
    _prepared_copy(source.dtype, source.shape, places).run([source], [target])
    return target


def contiguous_copy(array: DeviceArray) -> DeviceArray:
    return copy(device.empty(array.shape, array.dtype), array)


@lru_cache(maxsize=4096)
def _prepared_copy(dtype: Any, shape: tuple[int, ...], places: tuple[Any, ...]) -> PreparedPlan:
    plan = PlanBuilder([Output(shape, dtype, is_packed=False)])
    target, source = Tensor(Slot("output"), dtype, shape, *places[:2]), Tensor(Slot("input"), dtype, shape, *places[2:])
    copying.copy(plan, target, source)
    return PreparedPlan(plan.build())


def _is_direct(target: DeviceArray, others: Sequence[DeviceArray]) -> bool:
    is_contiguous = footprint(target.shape, target.strides, target.dtype.itemsize).is_contiguous
    return is_contiguous and target.data.ptr % PACK_BYTES == 0 and not _overlaps(target, others)


def _overlaps(target: DeviceArray, others: Sequence[DeviceArray | None]) -> bool:
    address, (begin, end, _, _) = target.data.ptr, footprint(target.shape, target.strides, target.dtype.itemsize)
    for array in others:
        if array is not None:
            gap, (low, high, _, _) = (
                array.data.ptr - address,
                footprint(array.shape, array.strides, array.dtype.itemsize),
            )
            if gap + low < end and begin < gap + high:
                return True
    return False
