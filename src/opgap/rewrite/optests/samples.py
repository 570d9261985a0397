"""Nodes with inputs that a test can start from: opgap's own in samples.toml, then ONNX's node cases."""

import importlib
import pkgutil
import tomllib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

Array = NDArray[Any]
_NODE_CASES = "onnx.backend.test.case.node"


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


@cache
def _modules() -> dict[str, str]:
    """By the operator's name in lower case. ONNX writes `if_`, `reduce_log_sum` and `rangeop`."""
    root = importlib.import_module(_NODE_CASES)
    names = (module.name for module in pkgutil.walk_packages(root.__path__, f"{_NODE_CASES}."))
    return {name.rpartition(".")[2].replace("_", "").replace("rangeop", "range"): name for name in names}


def _node_cases(op: str) -> list[Sample]:
    """Those of one node on tensors. Importing an operator's module adds its cases to one private list."""
    if op.lower() in _modules():
        # A few modules need a package that onnx does not depend on.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            importlib.import_module(_modules()[op.lower()])
    found = []
    for case in importlib.import_module(_NODE_CASES)._NodeTestCases:
        graph, (values, _) = case.model.graph, case.data_sets[0]
        alone = len(graph.node) == 1 and graph.node[0].op_type == op
        if alone and all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            arrays = (onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values)
            inputs = {value.name: np.asarray(array) for value, array in zip(graph.input, arrays, strict=True)}
            name = case.name.removeprefix("test_").removeprefix(op.lower())
            found.append(Sample(name, graph.node[0], inputs, case.model.opset_import[0].version))
    return sorted(found, key=lambda sample: sample.name)
