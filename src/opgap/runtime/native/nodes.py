"""Answers the library's two questions: what a new node is, and what its plan is for new inputs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from ctypes import byref, c_char, c_float, c_int, c_int64, c_size_t, c_void_p, string_at
from functools import lru_cache

from onnx import helper, numpy_helper

from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device
from opgap.kernels.arguments import HostValue
from opgap.kernels.executors import libraries
from opgap.kernels.plan import Fft, Plan
from opgap.kernels.selection import make_plan, resolve
from opgap.registry import dtypes
from opgap.registry.schemas import Schema
from opgap.runtime import cuda
from opgap.runtime.native import encoding
from opgap.runtime.native.c_api import Api, CallError
from opgap.runtime.native.encoding import InputForm, NodeForm, PlannerInput, Reading
from opgap.runtime.native.signatures import Signature

_DEFAULT_MEMORY = 0


def describe(api: Api, signature: Signature, info: int) -> bytes:
    """`info` is the node's `OrtKernelInfo`. The node may be one that an optimizer made, so all is read from there."""
    schema, _ = resolve(signature.op, signature.version)
    gpu = _gpu(api, info)
    types = _types(api, info, "Input")
    if signature.has_own_domain:
        del types[-1]  # This is the anchor.
    inputs = tuple(_input(api, info, signature, position, types, gpu) for position in range(len(types)))
    outputs = _types(api, info, "Output")
    while outputs and not outputs[-1]:
        del outputs[-1]
    form = NodeForm(schema.op, schema.version, gpu, tuple(_attributes(api, info, schema)), inputs, tuple(outputs))
    return encoding.description(form, cuda.context(gpu))


def plan(description: bytes, key: bytes) -> bytes:
    """Returns a program with handles of its own, which the library closes when it drops the plan."""
    form = encoding.read_description(description)
    made, inputs = _planned(description, key, resolve(form.op, form.version)[1].planner)
    with ExitStack() as unless_done:

        def open_handle(step: Fft) -> libraries.Handle:
            with device.on_gpu(form.gpu):
                handle = libraries.open_handle(step)
            unless_done.callback(libraries.make, handle.close, {})
            return handle

        program = encoding.program(made, inputs, lambda launch: cuda.function(launch, form.gpu), open_handle)
        unless_done.pop_all()
    return program


@lru_cache(maxsize=1024)
def _planned(description: bytes, key: bytes, _planner: object) -> tuple[Plan, list[PlannerInput]]:
    """Nodes of one form share this work. The planner is part of the key, since `use_folder` may replace it."""
    form = encoding.read_description(description)
    inputs = encoding.read_key(form, key)
    made = make_plan(form.op, form.version, inputs, dict(form.attributes), len(form.output_types))
    for output, wanted in zip(made.outputs, form.output_types, strict=True):
        # The runtime sizes an output by its own idea of the type.
        if wanted not in (None, dtypes.of(output.dtype).name):
            raise OpgapError(f"the model declares an output as {wanted}, but it is {dtypes.of(output.dtype).name}")
    return made, inputs


def _gpu(api: Api, info: int) -> int:
    allocator = api.get(c_void_p, "KernelInfoGetAllocator", info, _DEFAULT_MEMORY)
    try:
        return int(api.get(c_int, "MemoryInfoGetId", api.get(c_void_p, "AllocatorGetInfo", allocator)))
    finally:
        api.release("Allocator", allocator)


def _types(api: Api, info: int, side: str) -> list[str | None]:
    """`side` is `Input` or `Output`. An omitted argument has no name, and no type."""
    types: list[str | None] = []
    for position in range(api.get(c_size_t, f"KernelInfo_Get{side}Count", info)):
        if api.get_list(c_char, f"KernelInfo_Get{side}Name", info, position) == b"\0":
            types.append(None)
            continue
        type_info = api.get(c_void_p, f"KernelInfo_Get{side}TypeInfo", info, position)
        number = api.get(c_int, "GetTensorElementType", api.get(c_void_p, "CastTypeInfoToTensorInfo", type_info))
        api.release("TypeInfo", type_info)
        if number not in dtypes.BY_C_API_NUMBER:
            raise UnsupportedError(f"the element type with the number {number} is unsupported")
        types.append(dtypes.BY_C_API_NUMBER[number].name)
    return types


def _input(
    api: Api, info: int, signature: Signature, position: int, types: Sequence[str | None], gpu: int
) -> InputForm:
    name = types[position]
    if name is None:
        return InputForm(Reading.IGNORED)
    if position not in signature.host_positions:
        return InputForm(Reading.SHAPE, name)
    if signature.has_own_domain:
        return InputForm(Reading.HOST_VALUES, name)
    is_constant, value = c_int(), c_void_p()
    api.call("KernelInfoGetConstantInput_tensor", info, position, byref(is_constant), byref(value))
    if not is_constant.value:
        return InputForm(Reading.DEVICE_VALUES, name)
    dtype, shape = dtypes.BY_NAME[name].dtype, _shape(api, value)
    data = cuda.download(api.get(c_void_p, "GetTensorMutableData", value), math.prod(shape) * dtype.itemsize, gpu)
    return InputForm(Reading.IGNORED, name, HostValue(dtype, shape, data))


def _shape(api: Api, value: c_void_p) -> tuple[int, ...]:
    info = api.get(c_void_p, "GetTensorTypeAndShape", value)
    lengths = (c_int64 * api.get(c_size_t, "GetDimensionsCount", info))()
    api.call("GetDimensions", info, lengths, len(lengths))
    api.release("TensorTypeAndShapeInfo", info)
    return tuple(lengths)


def _attributes(api: Api, info: int, schema: Schema) -> Iterator[tuple[str, object]]:
    for name, attribute in schema.attributes.items():
        with suppress(CallError):  # The node does not have the attribute.
            yield name, _attribute(api, info, name.encode(), attribute.type)


def _tensor_attribute(api: Api, info: int, name: bytes) -> HostValue:
    allocator = api.get(c_void_p, "GetAllocatorWithDefaultOptions")
    value = api.get(c_void_p, "KernelInfoGetAttribute_tensor", info, name, allocator)
    described = api.get(c_void_p, "GetTensorTypeAndShape", value)
    element, shape = dtypes.BY_C_API_NUMBER[api.get(c_int, "GetTensorElementType", described)], _shape(api, value)
    api.release("TensorTypeAndShapeInfo", described)
    data = string_at(api.get(c_void_p, "GetTensorMutableData", value), element.byte_count(math.prod(shape)))
    api.release("Value", value)
    unpacked = numpy_helper.to_array(helper.make_tensor("", element.number, shape, data, raw=True))
    return HostValue(element.dtype, shape, unpacked.tobytes())


def _attribute(api: Api, info: int, name: bytes, kind: str) -> object:
    if kind == "string":
        return api.get_list(c_char, "KernelInfoGetAttribute_string", info, name)[:-1].decode(errors="replace")
    if kind == "tensor":
        return _tensor_attribute(api, info, name)
    if kind not in ("int", "ints", "float", "floats"):
        raise UnsupportedError(f"an attribute of type {kind} is unsupported in a session")
    c_type, suffix = (c_int64, "int64") if kind.startswith("int") else (c_float, "float")
    if kind.endswith("s"):
        return tuple(api.get_list(c_type, f"KernelInfoGetAttributeArray_{suffix}", info, name))
    return api.get(c_type, f"KernelInfoGetAttribute_{suffix}", info, name)
