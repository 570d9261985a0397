"""Runs the nodes of a graph in order. A value moves between host and device only when a node needs it there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_
from typing import Any

import onnx
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.arguments import parameters
from opgap.kernels.device import DeviceArray
from opgap.kernels.dispatch import name_operator, run
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.packed import PACKED_BITS, PackedArray
from opgap.kernels.selection import require_kernel, resolve
from opgap.registry import dtypes
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class GraphNode:
    """A node that the provider has a planner for."""

    schema: Schema
    inputs: tuple[str, ...]
    """An empty name is an omitted input."""
    data: frozenset[str]
    """These inputs must be on the device."""
    attributes: Mapping[str, object]
    outputs: tuple[str, ...]
    """They end with the last one that has a name."""


def read_node(node: onnx.NodeProto, opset: int) -> GraphNode:
    if node.domain not in ("", ONNX):
        raise UnsupportedError(
            f"{node.op_type} of domain {node.domain} is unsupported; the cupy provider has only {ONNX}"
        )
    schema, operator = resolve(node.op_type, opset)
    outputs = tuple(reversed([*dropwhile(not_, reversed(node.output))]))
    is_variadic = any(parameter.option == "variadic" for parameter in schema.inputs)
    if not 1 <= len(outputs) <= len(schema.outputs) or (len(node.input) > len(schema.inputs) and not is_variadic):
        raise OpgapError(f"a {node.op_type} node cannot have {len(node.input)} inputs and {len(node.output)} outputs")
    bound = zip(parameters(schema, len(node.input)), node.input, strict=False)
    data = frozenset(name for parameter, name in bound if name and parameter.name not in operator.host_inputs)
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    if reserved := sorted(attributes.keys() & {"opset", "out", "outputs"}):
        raise OpgapError(f"a {node.op_type} node has no attribute {reserved[0]!r}")
    return GraphNode(schema, tuple(node.input), data, attributes, outputs)


def check_names(nodes: Iterable[GraphNode], given: Iterable[str], outputs: Iterable[str]) -> None:
    """Require that each value is defined once, before its use. onnx's checker would also demand declared shapes."""
    defined = {"", *given}
    for each in nodes:
        if undefined := sorted(set(each.inputs) - defined):
            raise OpgapError(f"a {each.schema.op} node reads {undefined}, which nothing before it defines")
        for name in filter(None, each.outputs):
            if name in defined:
                raise OpgapError(f"a {each.schema.op} node writes {name!r}, which is not a new name")
            defined.add(name)
    if undefined := [name for name in outputs if not name or name not in defined]:
        raise OpgapError(f"nothing defines the graph's outputs {undefined}")


def upload_data(nodes: Iterable[GraphNode], host: Mapping[str, NDArray[Any]]) -> dict[str, DeviceArray]:
    """Copy to the device the values that a node takes as data. Strings stay behind, for `evaluate` to refuse."""
    wanted = {name for each in nodes for name in each.data} & host.keys()
    return {name: _upload(host[name]) for name in wanted if dtypes.of(host[name].dtype).kind != "string"}


def _upload(array: NDArray[Any]) -> DeviceArray:
    return PackedArray.from_numpy(array) if array.dtype in PACKED_BITS else device.upload(array)


def evaluate(
    nodes: Sequence[GraphNode],
    host: Mapping[str, NDArray[Any]],
    resident: Mapping[str, DeviceArray],
    outputs: Sequence[str],
) -> list[NDArray[Any]]:
    """`resident` holds the copies that `upload_data` made of `host`."""
    on_device = dict(resident)
    last_use = {name: index for index, each in enumerate(nodes) for name in each.inputs}
    for index, each in enumerate(nodes):
        results = _run(each, host, on_device)
        named = zip(each.outputs, results if len(each.outputs) > 1 else [results], strict=True)
        on_device |= {name: array for name, array in named if name}
        for name in each.data:
            if last_use[name] == index and name not in outputs:
                del on_device[name]
    return [host[name].copy() if name in host else device.download(on_device[name]) for name in outputs]


def _run(node: GraphNode, host: Mapping[str, NDArray[Any]], on_device: Mapping[str, DeviceArray]) -> DeviceArray:
    inputs = [
        on_device.get(name, host.get(name)) if name in node.data else host.get(name, on_device.get(name))
        for name in node.inputs
    ]
    if node.data - on_device.keys():
        # A string cannot reach the device, so `run` would blame its place instead of its type.
        try:
            require_kernel(node.schema, inputs)
        except OpgapError as error:
            name_operator(error, node.schema)
            raise
    schema = node.schema
    return run(schema.op, *inputs, opset=schema.version, out=None, outputs=len(node.outputs), **node.attributes)
