"""Runs one node on device arrays. A warm call only describes its arguments, finds their plan and launches it."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels import arguments, catalog, device, functions, output
from opgap.kernels.arguments import HostValue
from opgap.kernels.device import DeviceArray
from opgap.kernels.executors.cupy import PreparedPlan
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.operators import Operator
from opgap.kernels.packed import PackedArray
from opgap.kernels.plan import Slot
from opgap.kernels.planning import PACK_BYTES, Tensor
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import make_plan, resolve
from opgap.registry.schemas import Schema

_Description = HostValue | tuple[Any, ...] | None
"""An array is described by the fields of its `Tensor` in a plain tuple, which is the quickest to make."""

_PLAIN_KEYS = frozenset({int, str})
"""Attributes of these types can key the cache as they are."""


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
    cupy = device.cupy()
    gpu = cupy.cuda.runtime.getDevice()
    try:
        arrays, descriptions = _describe(schema, operator, inputs, cupy.ndarray, gpu)
        if not attributes:
            plan = _prepare(op, opset, outputs, descriptions)
        elif _PLAIN_KEYS.issuperset(map(type, attributes.values())):
            plan = _prepare(op, opset, outputs, descriptions, tuple(attributes.items()))
        else:
            given = arguments.given_attributes(schema, attributes)
            plan = _prepare(op, opset, outputs, descriptions, given, repr(given))
        if out is not None:
            targets = output.targets_of(out, plan.outputs, gpu)
    except OpgapError as error:
        name_operator(error, schema)
        raise
    if out is None:
        return plan.run(arrays)
    output.write(plan, arrays, targets)
    return out


def name_operator(error: OpgapError, schema: Schema) -> None:
    """Make an error say which operator and version it is about."""
    error.args = (f"{schema.op}-{schema.version}: {error}",)


def _describe(
    schema: Schema, operator: Operator, inputs: Sequence[Any], ndarray: Any, gpu: int
) -> tuple[list[DeviceArray], tuple[_Description, ...]]:
    """Return the CuPy array at each position, or None, and what a planner may know of each input."""
    parameters = schema.inputs if len(inputs) <= len(schema.inputs) else arguments.parameters(schema, len(inputs))
    arrays: list[DeviceArray] = []
    descriptions: list[_Description] = []
    for parameter, value in zip(parameters, inputs):  # noqa: B905 (a keyword slows the call)
        array = None
        if value is None:
            descriptions.append(None)
        elif parameter.name in operator.host_inputs:
            descriptions.append(arguments.host_value(value, parameter, schema))
        elif type(value) is ndarray and value.data.device_id == gpu:  # This usual case needs no further checks.
            array = value
            descriptions.append((array.dtype, array.shape, array.strides, array.data.ptr % PACK_BYTES))
        elif isinstance(value, PackedArray):
            array = device.borrow(value.data, gpu)
            descriptions.append((value.dtype, value.shape, None, array.data.ptr % PACK_BYTES))
        elif parameter.name in operator.scalar_inputs and not device.is_on_device(value):
            descriptions.append(arguments.host_scalar(value, parameter, descriptions[0] and descriptions[0][0]))
        else:
            array = device.borrow(value, gpu)
            descriptions.append((array.dtype, array.shape, array.strides, array.data.ptr % PACK_BYTES))
        arrays.append(array)
    return arrays, tuple(descriptions)


@lru_cache(maxsize=4096)
def _prepare(
    op: str,
    opset: int,
    outputs: int | None,
    descriptions: tuple[_Description, ...],
    attributes: tuple[tuple[str, object], ...] = (),
    _spelling: str = "",  # This keeps 0.0 and -0.0 apart in the cache, as they compare equal.
) -> PreparedPlan:
    inputs = [_input(position, each) for position, each in enumerate(descriptions)]
    return PreparedPlan(make_plan(op, opset, inputs, dict(attributes), outputs))


def _input(position: int, description: _Description) -> Tensor | HostValue | None:
    if description is None or isinstance(description, HostValue):
        return description
    dtype, shape, strides, misalignment = description
    is_packed = strides is None
    return Tensor(Slot("input", position), dtype, shape, strides or contiguous_strides(shape), misalignment, is_packed)


def use_folder(folder: str | os.PathLike[str] | None) -> None:
    """Give the provider the device functions in this folder, here and in child processes.

    None takes them away again. Raises `OpgapError`, and changes nothing, if a file is not a device function.
    """
    for file in () if folder is None else functions.files_in(Path(folder)):
        functions.read(file)
    os.environ[catalog.FOLDER_VARIABLE] = "" if folder is None else str(Path(folder).absolute())
    for cached in (catalog.device_functions, catalog.operators, registrations, resolve, _prepare):
        cached.cache_clear()
