"""Run one node on device arrays. A warm call only describes its arguments, finds their plan and launches it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels import arguments, device, output
from opgap.kernels.arguments import HostValue
from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import WIDEST_ACCESS, DeviceArray
from opgap.kernels.launch import PLANS_KEPT
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.ops import Operator
from opgap.kernels.packed import PACKED_BITS, PackedArray
from opgap.kernels.selection import require_kernel, resolve
from opgap.registry.schemas import Schema

_Described = HostValue | tuple[Any, ...] | None
"""An array is the fields of its `Operand` in a plain tuple, which is quickest. A packed one has no strides."""

_KEYS_AS_THEY_ARE = frozenset({int, str})


def run(op: str, /, *inputs: object, opset: int, out: object = None, **attributes: object) -> DeviceArray:
    """Run an ONNX operator on the current GPU and CuPy's current stream, and return its output.

    `inputs` follow the operator's schema at `opset`; None omits one. Data is a CuPy array, a `PackedArray`, or any
    device array that speaks DLPack, and is read in place. Shape-like inputs (`axes`, `roi`, `scales`, `sizes`) are
    best given as lists or NumPy arrays: reading one back from the device waits for the stream.

    The output is a CuPy array, or a `PackedArray` for a type narrower than a byte. Squeeze and Unsqueeze return a
    view of their input. `out`, a device array of the output's shape and type, is filled and returned instead.

    Raises `OpgapError` before any launch: `UnsupportedError` for a valid node that no kernel serves,
    `UnavailableError` without CuPy or a GPU, and the base class for an invalid node.
    """
    schema, operator = resolve(op, opset)
    gpu = device.cupy().cuda.runtime.getDevice()
    try:
        arrays, described, misaligned = _described(schema, operator, inputs, gpu)
        if _KEYS_AS_THEY_ARE.issuperset(map(type, attributes.values())):
            plan = _plan(op, opset, described, tuple(attributes.items()))
        else:
            given = arguments.given_attributes(schema, attributes)
            plan = _plan(op, opset, described, given, repr(given))
        if out is not None:
            is_packed = plan.dtype in PACKED_BITS if operator.reads_data else isinstance(inputs[0], PackedArray)
            target = output.checked(out, plan, gpu, is_packed=is_packed)
    except OpgapError as error:
        name_in(error, schema)
        raise
    for index in misaligned:
        arrays[index] = contiguous_copy(arrays[index])
    if out is None:
        return plan(*arrays)
    if operator.reads_data:
        output.write(plan, arrays, target)
    else:
        output.write_view(plan(*arrays), target)
    return out


def name_in(error: OpgapError, schema: Schema) -> None:
    """Make an error say which operator and version it is about."""
    error.args = (f"{schema.op}-{schema.version}: {error}",)


def _described(
    schema: Schema, operator: Operator, inputs: Sequence[Any], gpu: int
) -> tuple[list[DeviceArray], tuple[_Described, ...], list[int]]:
    """The arrays that the plan takes, what the planner may know of each input, and which arrays need a copy."""
    if len(inputs) > len(schema.inputs):
        raise OpgapError(f"too many inputs; it takes {', '.join(parameter.name for parameter in schema.inputs)}")
    arrays: list[DeviceArray] = []
    described: list[_Described] = []
    misaligned = []
    native = device.cupy().ndarray
    for parameter, value in zip(schema.inputs, inputs):  # noqa: B905 (a keyword slows the call)
        if value is None:
            described.append(None)
        elif parameter.name in operator.host_inputs:
            described.append(arguments.host_value(value, parameter))
        elif isinstance(value, PackedArray):
            array = device.borrow(value.data, gpu)
            arrays.append(array)
            described.append((value.dtype, value.shape, None, array.data.ptr % WIDEST_ACCESS == 0))
        else:
            array = value if type(value) is native and value.data.device_id == gpu else device.borrow(value, gpu)
            dtype, strides, address = array.dtype, array.strides, array.data.ptr
            if math.gcd(address, *strides) % dtype.itemsize and operator.reads_data:
                misaligned.append(len(arrays))
                strides, address = tuple(stride * dtype.itemsize for stride in contiguous_strides(array.shape)), 0
            arrays.append(array)
            described.append((dtype, array.shape, strides, address % WIDEST_ACCESS == 0))
    return arrays, tuple(described), misaligned


@lru_cache(maxsize=PLANS_KEPT)
def _plan(
    op: str,
    opset: int,
    inputs: tuple[_Described, ...],
    attributes: tuple[tuple[str, object], ...],
    _spelling: str = "",  # Keys 0.0 and -0.0 apart, which compare equal.
) -> Plan:
    schema, operator = resolve(op, opset)
    given = arguments.given_attributes(schema, dict(attributes))
    named = {
        parameter.name: each if each is None or isinstance(each, HostValue) else _operand(*each)
        for parameter, each in zip_longest(schema.inputs, inputs)
    }
    types = [None if each is None else arguments.tensor_type(each.dtype) for each in named.values()]
    require_kernel(schema, types)
    call = Call(
        version=schema.version,
        operands=tuple(each for each in named.values() if isinstance(each, Operand)),
        values={name: each.array() for name, each in named.items() if isinstance(each, HostValue)},
        attributes=arguments.all_attributes(schema, dict(given)),
    )
    plan = operator.plan(call)
    # An attribute may have chosen the output's type.
    require_kernel(schema, types, arguments.tensor_type(plan.dtype))
    return plan


def _operand(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...] | None, is_aligned: bool) -> Operand:
    is_packed = strides is None
    return Operand(dtype, shape, strides or contiguous_strides(shape), is_aligned, is_packed)
