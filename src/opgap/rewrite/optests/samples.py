"""Nodes with inputs that a test can start from: opgap's own in samples.toml, then ONNX's node cases."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

from opgap.conformance.onnx_cases import arrays, single_node_cases

Array = NDArray[Any]


@dataclass(frozen=True)
class Sample:
    """samples.toml describes the optional fields."""

    name: str
    node: onnx.NodeProto
    inputs: Mapping[str, Array]
    opset: int | None = None
    """The opset that a node case was written for. None for opgap's own, which run as they are."""
    shows: tuple[int, ...] = ()
    like: tuple[onnx.NodeProto, ...] = ()
    bounds: tuple[float, float] | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        return {attribute.name: attribute_value(attribute) for attribute in self.node.attribute}


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in attribute.strings]
    return attribute.s.decode() if attribute.type == attribute.STRING else onnx.helper.get_attribute_value(attribute)


def element(array: Array) -> str:
    """ONNX's name for the type of the elements."""
    code = onnx.TensorProto.STRING if array.dtype.kind in "OU" else onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return str(onnx.TensorProto.DataType.Name(code)).lower()


def dtype(name: str) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))


@cache
def settings() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("samples.toml").read_text(encoding="utf-8"))


def samples(op: str) -> list[Sample]:
    own = [_own(name, entry) for name, entry in settings()["samples"].get(op, {}).items()]
    return own if op in settings()["without_node_cases"] else own + _node_cases(op)


def _own(name: str, entry: Mapping[str, Any]) -> Sample:
    node = onnx.parser.parse_node(entry["node"])
    inputs = {
        argument: np.array(values, dtype(kind))
        for argument in filter(None, node.input)
        for kind, values in entry[argument].items()
    }
    like = tuple(map(onnx.parser.parse_node, entry.get("like", "").splitlines()))
    return Sample(name, node, inputs, None, tuple(entry.get("shows", ())), like, entry.get("bounds"))


def _node_cases(op: str) -> list[Sample]:
    """Those on tensors."""
    found = []
    for case in single_node_cases(op):
        graph, (values, _) = case.model.graph, case.data_sets[0]
        if all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            inputs = {value.name: array for value, array in zip(graph.input, arrays(values), strict=True)}
            name = case.name.removeprefix("test_").removeprefix(op.lower())
            found.append(Sample(name, graph.node[0], inputs, case.model.opset_import[0].version))
    return sorted(found, key=lambda sample: sample.name)
