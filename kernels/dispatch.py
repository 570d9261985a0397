"""Run one node on device arrays. A warm call only describes its arguments, finds their plan and launches it."""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels import arguments, catalog, device, functions, output
from opgap.kernels.arguments import HostValue
from opgap.kernels.call import Call, Operand, Operator, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import WIDEST_ACCESS, DeviceArray
from opgap.kernels.launch import PLANS_KEPT, outputs_of
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.packed import PackedArray
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import require_kernel, resolve
from opgap.registry.schemas import Schema

_Described = HostValue | tuple[Any, ...] | None
"""An array is the fields of its `Operand` in a plain tuple, which is quickest. A packed one has no strides."""

_KEYS_AS_THEY_ARE = frozenset({int, str})


def run(
    op: str, /, *inputs: object, opset: int, out: object = None, outputs: int | None = None, **attributes: object
) -> DeviceArray:
    """Run an ONNX operator on the current GPU and CuPy's current stream, and return its output.

    `inputs` follow the operator's schema at `opset`; None omits one. Data is a CuPy array, a `PackedArray`, or any
    device array that speaks DLPack, and is read in place. Shape-like inputs (`axes`, `roi`, `scales`, `sizes`) are
    best given as lists or NumPy arrays: reading one back from the device waits for the stream.

    The output is a CuPy array, or a `PackedArray` for a type narrower than a byte. Squeeze, Unsqueeze and BitCast
    return a view of their input. `out`, a device array of the output's shape and type, is filled and returned instead.
    `outputs` is how many of the schema's outputs are wanted, by default the required ones. Several come as a tuple,
    and `out` is then one too.

    Raises `OpgapError` before any launch: `UnsupportedError` for a valid node that no kernel serves,
    `UnavailableError` without CuPy or a GPU, and the base class for an invalid node.
    """
    schema, operator = resolve(op, opset)
    gpu = device.cupy().cuda.runtime.getDevice()
    try:
        arrays, described, misaligned = _described(schema, operator, inputs, gpu)
        if _KEYS_AS_THEY_ARE.issuperset(map(type, attributes.values())):
            plan = _plan(op, opset, outputs, described, tuple(attributes.items()))
        else:
            given = arguments.given_attributes(schema, attributes)
            plan = _plan(op, opset, outputs, described, given, repr(given))
        if out is not None:
            views_packed = None if operator.reads_data else isinstance(inputs[0], PackedArray)
            targets = output.checked(out, plan, gpu, views_packed=views_packed)
    except OpgapError as error:
        name_in(error, schema)
        raise
    for index in misaligned:
        arrays[index] = contiguous_copy(arrays[index])
    if out is None:
        return plan(*arrays)
    if operator.reads_data:
        output.write(plan, arrays, targets)
    else:
        output.write_view(plan(*arrays), *targets)
    return out


def name_in(error: OpgapError, schema: Schema) -> None:
    """Make an error say which operator and version it is about."""
    error.args = (f"{schema.op}-{schema.version}: {error}",)


def _described(
    schema: Schema, operator: Operator, inputs: Sequence[Any], gpu: int
) -> tuple[list[DeviceArray], tuple[_Described, ...], list[int]]:
    """The arrays that the plan takes, what the planner may know of each input, and which arrays need a copy."""
    parameters = schema.inputs if len(inputs) <= len(schema.inputs) else arguments.parameters(schema, len(inputs))
    arrays: list[DeviceArray] = []
    described: list[_Described] = []
    misaligned = []
    native = device.cupy().ndarray
    for parameter, value in zip(parameters, inputs):  # noqa: B905 (a keyword slows the call)
        if value is None:
            described.append(None)
        elif parameter.name in operator.host_inputs:
            described.append(arguments.host_value(value, parameter, schema))
        elif isinstance(value, PackedArray):
            array = device.borrow(value.data, gpu)
            arrays.append(array)
            described.append((value.dtype, value.shape, None, array.data.ptr % WIDEST_ACCESS == 0))
        elif parameter.name in operator.scalar_inputs and not device.is_on_device(value):
            described.append(arguments.host_scalar(value, parameter, described[0] and described[0][0]))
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
    outputs: int | None,
    inputs: tuple[_Described, ...],
    attributes: tuple[tuple[str, object], ...],
    _spelling: str = "",  # Keys 0.0 and -0.0 apart, which compare equal.
) -> Plan:
    schema, operator = resolve(op, opset)
    given = arguments.given_attributes(schema, dict(attributes))
    named = [
        (parameter.name, each if each is None or isinstance(each, HostValue) else _operand(*each))
        for parameter, each in zip_longest(arguments.parameters(schema, len(inputs)), inputs)
    ]
    types = [None if each is None else arguments.tensor_type(each.dtype) for _, each in named]
    require_kernel(schema, types)
    call = Call(
        version=schema.version,
        operands=tuple(each for _, each in named if isinstance(each, Operand)),
        values={name: each.array() for name, each in named if isinstance(each, HostValue)},
        attributes=arguments.all_attributes(schema, dict(given)),
        outputs=arguments.output_count(schema, outputs),
    )
    plan = operator.plan(call)
    # An attribute may have chosen an output's type.
    require_kernel(schema, types, [arguments.tensor_type(each.dtype) for each in outputs_of(plan)])
    return plan


def _operand(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...] | None, is_aligned: bool) -> Operand:
    is_packed = strides is None
    return Operand(dtype, shape, strides or contiguous_strides(shape), is_aligned, is_packed)


def use_folder(folder: str | os.PathLike[str] | None) -> None:
    """From now on the provider also has the device functions in this folder, here and in child processes.

    None takes them away again. Raises `OpgapError`, and changes nothing, if a file is not a device function.
    """
    for file in () if folder is None else functions.files_in(Path(folder)):
        functions.read(file)
    os.environ[catalog.FOLDER_VARIABLE] = "" if folder is None else str(Path(folder).absolute())
    for cached in (catalog.device_functions, catalog.operators, registrations, resolve, _plan):
        cached.cache_clear()
