"""The nodes of a model, each with what is known of its arguments."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from opgap.audit.models.graph import Graph, GraphNode, Value, attribute_value, elements, subgraphs_of
from opgap.audit.models.loading import Loader
from opgap.audit.models.runtime import Runtime
from opgap.audit.node_facts import Argument, NodeFacts, Shape
from opgap.registry.model import ONNX

_FEW_VALUES = 64
"""A constant with no more elements than this is read, as it may hold scales, sizes or axes."""
_NEVER_NEGATIVE = ("Abs", "Relu", "Sigmoid")
_KEEPING_SIGNS = ("AveragePool", "Concat", "LRN", "MaxPool")


@dataclass(frozen=True, eq=False)
class Site:
    """One node of a model."""

    node: GraphNode
    inputs: tuple[Argument | None, ...]
    outputs: tuple[Argument | None, ...]

    @cached_property
    def facts(self) -> NodeFacts:
        assert self.node.schema
        attributes = {name: attribute_value(one) for name, one in self.node.attributes.items() if not _is_large(one)}
        return NodeFacts(self.node.schema, attributes, self.inputs, self.outputs)

    @cached_property
    def form(self) -> tuple[object, ...]:
        """Nodes of one form are rewritten alike."""
        node = self.node
        attributes = [(name, _is_large(one) or one.SerializeToString()) for name, one in node.attributes.items()]
        arguments = [
            one and (one.type, one.shape, one.is_non_negative, None if one.values is None else one.values.tobytes())
            for one in (*self.inputs, *self.outputs)
        ]
        constants = [value and value.size is not None and value.input_of is None for value in node.inputs]
        return node.domain, node.op, node.version, node.placement, *attributes, *arguments, *constants


def sites_of(model: onnx.ModelProto, runtime: Runtime) -> list[Site]:
    """Each node is followed by those of its subgraphs. The model must have no functions of its own."""
    inferred = model
    with suppress(onnx.shape_inference.InferenceError):  # The runtime loads some models that onnx refuses.
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return list(_sites(inferred.graph, Loader(inferred, runtime).load(), ChainMap(), ChainMap()))


def _sites(
    proto: onnx.GraphProto, graph: Graph, shapes: ChainMap[str, Shape | None], constants: ChainMap[str, Any]
) -> Iterator[Site]:
    shapes = shapes.new_child({one.name: _shape(one.type) for one in (*proto.output, *proto.value_info, *proto.input)})
    fed = {one.name for one in proto.input}  # An initializer that is also an input may be replaced by the caller.
    stored = [one for one in proto.initializer if one.name not in fed]
    shapes.update({one.name: tuple(one.dims) for one in stored})
    constants = constants.new_child(dict.fromkeys(fed) | {one.name: _values(one) for one in stored})
    non_negative: set[str] = set()

    def argument(name: str, value: Value | None) -> Argument | None:
        return Argument(value.type, shapes.get(name), constants.get(name), name in non_negative) if value else None

    for node_proto, node in zip(proto.node, graph.listed, strict=True):
        inputs = tuple(map(argument, node_proto.input, node.inputs))
        yield Site(node, inputs, tuple(map(argument, node_proto.output, node.outputs)))
        keeps_sign = node.op in _KEEPING_SIGNS and non_negative.issuperset(node_proto.input)
        if node.domain == ONNX and (node.op in _NEVER_NEGATIVE or keeps_sign):
            non_negative.update(node_proto.output)
        if node.op == "Constant" and node_proto.attribute:
            constants[node_proto.output[0]] = _constant(node_proto.attribute[0])
        for inner_proto, inner in zip(subgraphs_of(node_proto.attribute), node.subgraphs, strict=True):
            yield from _sites(inner_proto, inner, shapes, constants)


def _shape(declared: onnx.TypeProto) -> Shape | None:
    if not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims)


def _values(tensor: onnx.TensorProto) -> Any:
    if elements(tensor.dims) <= _FEW_VALUES and tensor.data_location != onnx.TensorProto.EXTERNAL:
        with suppress(ValueError, TypeError, KeyError):
            return onnx.numpy_helper.to_array(tensor)
    return None


def _constant(attribute: onnx.AttributeProto) -> Any:
    if attribute.name == "value":
        return _values(attribute.t)
    kind = {"value_int": np.int64, "value_float": np.float32}.get(attribute.name.removesuffix("s"))
    values = np.array(attribute_value(attribute), kind) if kind else None
    return values if values is not None and values.size <= _FEW_VALUES else None


def _is_large(attribute: onnx.AttributeProto) -> bool:
    """A node with a subgraph or a tensor is never replaced, so its form need not hold them."""
    return any(map(attribute.HasField, ("g", "t", "sparse_tensor")))
