"""Run the nodes of a graph in order. A value moves between host and device only when a node needs it there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, zip_longest
from operator import not_
from typing import Any

import onnx
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.arguments import parameters, tensor_type
from opgap.kernels.device import DeviceArray
from opgap.kernels.dispatch import name_in, run
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.packed import PACKED_BITS, PackedArray
from opgap.kernels.selection import require_kernel, resolve
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class Step:
    """A node that the provider has a planner for."""

    schema: Schema
    inputs: tuple[str, ...]
    """An empty name is an omitted input."""
    data: frozenset[str]
    """The inputs that must be on the device."""
    attributes: Mapping[str, object]
    outputs: tuple[str, ...]
    """Up to the last that has a name."""


def step(node: onnx.NodeProto, opset: int) -> Step:
    if node.domain not in ("", ONNX):
        raise UnsupportedError(
            f"{node.op_type} of domain {node.domain} is unsupported; the cupy provider has only {ONNX}"
        )
    schema, operator = resolve(node.op_type, opset)
    outputs = tuple(reversed([*dropwhile(not_, reversed(node.output))]))
    is_variadic = schema.inputs[-1].option == "variadic"
    if not 1 <= len(outputs) <= len(schema.outputs) or (len(node.input) > len(schema.inputs) and not is_variadic):
        raise OpgapError(f"a {node.op_type} node cannot have {len(node.input)} inputs and {len(node.output)} outputs")
    bound = zip(parameters(schema, len(node.input)), node.input, strict=False)
    data = frozenset(name for parameter, name in bound if name and parameter.name not in operator.host_inputs)
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    if reserved := sorted(attributes.keys() & {"opset", "out", "outputs"}):
        raise OpgapError(f"a {node.op_type} node has no attribute {reserved[0]!r}")
    return Step(schema, tuple(node.input), data, attributes, outputs)


def check_names(steps: Iterable[Step], given: Iterable[str], outputs: Iterable[str]) -> None:
    """Require that each value is defined once, before its use. onnx's checker would also demand declared shapes."""
    defined = {"", *given}
    for each in steps:
        if undefined := sorted(set(each.inputs) - defined):
            raise OpgapError(f"a {each.schema.op} node reads {undefined}, which nothing before it defines")
        for name in filter(None, each.outputs):
            if name in defined:
                raise OpgapError(f"a {each.schema.op} node writes {name!r}, which is not a new name")
            defined.add(name)
    if undefined := [name for name in outputs if not name or name not in defined]:
        raise OpgapError(f"nothing defines the graph's outputs {undefined}")


def uploaded(steps: Iterable[Step], host: Mapping[str, NDArray[Any]]) -> dict[str, DeviceArray]:
    """Device copies of the values that a step takes as data. Strings stay behind, for `evaluate` to refuse."""
    wanted = {name for each in steps for name in each.data} & host.keys()
    return {name: _upload(host[name]) for name in wanted if tensor_type(host[name].dtype) != "tensor(string)"}


def _upload(array: NDArray[Any]) -> DeviceArray:
    return PackedArray.from_numpy(array) if array.dtype in PACKED_BITS else device.upload(array)


def evaluate(
    steps: Sequence[Step], host: Mapping[str, NDArray[Any]], resident: Mapping[str, DeviceArray], outputs: Sequence[str]
) -> list[NDArray[Any]]:
    """`resident` holds the `uploaded` copies of `host`."""
    on_device = dict(resident)
    last_use = {name: index for index, each in enumerate(steps) for name in each.inputs}
    for index, each in enumerate(steps):
        results = _run(each, host, on_device)
        named = zip(each.outputs, results if len(each.outputs) > 1 else [results], strict=True)
        on_device |= {name: array for name, array in named if name}
        for name in each.data:
            if last_use[name] == index and name not in outputs:
                del on_device[name]
    return [host[name].copy() if name in host else device.download(on_device[name]) for name in outputs]


def _run(node: Step, host: Mapping[str, NDArray[Any]], on_device: Mapping[str, DeviceArray]) -> DeviceArray:
    inputs = [
        on_device.get(name, host.get(name)) if name in node.data else host.get(name, on_device.get(name))
        for name in node.inputs
    ]
    if node.data - on_device.keys():
        # A string cannot reach the device, so `run` would blame its place instead of its type.
        padded = (value for _, value in zip_longest(node.schema.inputs, inputs))
        try:
            require_kernel(node.schema, [None if value is None else tensor_type(value.dtype) for value in padded])
        except OpgapError as error:
            name_in(error, node.schema)
            raise
    schema = node.schema
    return run(schema.op, *inputs, opset=schema.version, out=None, outputs=len(node.outputs), **node.attributes)
