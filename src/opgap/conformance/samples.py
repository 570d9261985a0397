"""A node with its inputs, and the model that holds it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx

from opgap.conformance.values import Array, Value, arrays_in, code, element_in, summary
from opgap.registry import matching, schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Parameter, Schema, parameter


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    node: onnx.NodeProto
    inputs: Mapping[str, Any]
    """Values, by the node's names for them."""
    opset: int | None = None
    """The opset that it was written for. None if it is meant as it stands at any."""
    outputs: Mapping[str, Any] | None = None
    """The right answer, where it is given."""
    optionals: frozenset[str] = frozenset()
    """The names whose type is an optional."""

    @cached_property
    def schema(self) -> Schema:
        return schemas.schema_at(self.node.domain or ONNX, self.node.op_type, self.opset or 0) or self.history[-1]

    @property
    def history(self) -> tuple[Schema, ...]:
        return schemas.history(self.node.domain or ONNX, self.node.op_type)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Those that the node sets."""
        return {attribute.name: attribute_value(attribute) for attribute in self.node.attribute}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every attribute of the schema: as the node sets it, else its default, else None."""
        return {name: attribute.default for name, attribute in self.schema.attributes.items()} | self.attributes

    @cached_property
    def arguments(self) -> list[Any]:
        """A value for each input of the schema, and more for a variadic one. None where one is omitted."""
        given = [self.inputs.get(name) for name in self.node.input]
        return given + [None] * (len(self.schema.inputs) - len(given))

    @property
    def has_subgraph(self) -> bool:
        return any(attribute.type == attribute.GRAPH for attribute in self.node.attribute)

    @property
    def values(self) -> dict[str, Value]:
        return {**self.inputs, **(self.outputs or {})}

    @property
    def answer(self) -> list[Any]:
        return list((self.outputs or {}).values())

    @property
    def arrays(self) -> list[Array]:
        """Those of the inputs."""
        return [array for value in self.inputs.values() for array in arrays_in(value)]

    def bound(self, schema: Schema) -> Iterator[tuple[str, Parameter]]:
        """Each argument that is present, inputs first, with the schema's parameter for it."""
        for names, parameters in (self.node.input, schema.inputs), (self.node.output, schema.outputs):
            yield from ((name, parameter(parameters, i)) for i, name in enumerate(names) if name and parameters)

    def spelled(self, name: str, element: str | None = None) -> str:
        """The type of an argument as a schema spells it, or what it would be with other elements."""
        value = self.values[name]
        spelling = f"tensor({element or element_in(value)})"
        spelling = f"seq({spelling})" if isinstance(value, list) else spelling
        return f"optional({spelling})" if name in self.optionals else spelling

    def describe(self) -> str:
        """The inputs and attributes in a line: `X: float [1, 2]; axis=0`."""
        given = [(one.name, self.inputs[name]) for name, one in self.bound(self.schema) if name in self.inputs]
        parts = [f"{name}: {summary(value)}" for name, value in given]
        for name, value in self.attributes.items():
            parts.append(f"{name}={_setting(value)}")
        return "; ".join(parts)

    def matched(self, schema: Schema) -> matching.Node:
        """What the matching rule sees."""
        types = {name: self.spelled(name) for name in self.values}
        return matching.bind(schema, list(map(types.get, self.node.input)), list(map(types.get, self.node.output)))

    def model(self, opset: int, nodes: Sequence[onnx.NodeProto] = ()) -> onnx.ModelProto:
        """Outputs have no type until they are given. `nodes` stand in for the sample's own."""
        inputs = [self._declared(name) for name in self.inputs]
        outputs = [self._declared(name) for name in self.node.output if name]
        graph = onnx.helper.make_graph(nodes or [self.node], "test", inputs, outputs)
        opsets = [onnx.helper.make_opsetid(self.node.domain, opset)]
        # Before IR version 4 every initializer is an input, which no test needs.
        version = max(onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True), onnx.IR_VERSION_2019_1_22)
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=version)

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        if name not in self.values:
            return onnx.helper.make_empty_tensor_value_info(name)
        value = self.values[name]
        declared = onnx.helper.make_tensor_type_proto(code(element_in(value)), getattr(value, "shape", None))
        if isinstance(value, list):
            declared = onnx.helper.make_sequence_type_proto(declared)
        if name in self.optionals:
            declared = onnx.helper.make_optional_type_proto(declared)
        return onnx.helper.make_value_info(name, declared)


def sample(
    op: str, name: str, opset: int, inputs: Sequence[Value], outputs: Sequence[Value] | int = 1, /, **attributes: Any
) -> Sample:
    """None omits an input or an attribute. `outputs` is the right answer, or just how many there are."""
    names = ["" if value is None else f"x{number}" for number, value in enumerate(inputs)]
    results = [f"y{number}" for number in range(outputs if isinstance(outputs, int) else len(outputs))]
    node = onnx.helper.make_node(op, names, results, **attributes)
    given = None if isinstance(outputs, int) else dict(zip(results, outputs, strict=True))
    return Sample(name, node, {key: value for key, value in zip(names, inputs, strict=True) if key}, opset, given)


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in attribute.strings]
    return attribute.s.decode() if attribute.type == attribute.STRING else onnx.helper.get_attribute_value(attribute)


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, int | str) else "..."


def with_attributes(node: onnx.NodeProto, **attributes: Any) -> onnx.NodeProto:
    """A copy of `node` with these set, or removed where the value is None."""
    copy = onnx.helper.make_node(node.op_type, node.input, node.output, domain=node.domain or None)
    copy.attribute.extend(attribute for attribute in node.attribute if attribute.name not in attributes)
    copy.attribute.extend(onnx.helper.make_attribute(k, v) for k, v in attributes.items() if v is not None)
    return copy


def from_model(name: str, model: onnx.ModelProto, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sample:
    """The sample of a model that has one node."""
    graph, (node,) = model.graph, model.graph.node
    opset = next(entry.version for entry in model.opset_import if (entry.domain or ONNX) == (node.domain or ONNX))
    given, answer = (
        {info.name: value for info, value in zip(infos, values, strict=True)}
        for infos, values in ((graph.input, inputs), (graph.output, outputs))
    )
    optionals = frozenset(info.name for info in (*graph.input, *graph.output) if info.type.HasField("optional_type"))
    return Sample(name, node, given, opset, answer, optionals)
