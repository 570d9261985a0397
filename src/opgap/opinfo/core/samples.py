"""A sample is a node with its inputs. This module has the class, and the ways in which a record writes one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
import onnx.parser

from opgap.audit.models.graph import attribute_value
from opgap.audit.node_facts import Argument, NodeFacts
from opgap.opinfo.core.values import Array, Value, arrays_in, as_value, dtype, element_of, floats, type_number
from opgap.registry import matching, schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Parameter, Schema, parameter

EDGE_PREFIX, SWEEP_PREFIX, HARD_MARK = "edge_", "sweep_", "_hard"


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    node: onnx.NodeProto
    inputs: Mapping[str, Any]
    """The keys are the node's names for its inputs."""
    opset: int | None = None
    """The node was written for this opset. None means that it is used unchanged at any."""
    outputs: Mapping[str, Any] | None = None
    """These are the right outputs, once they are known."""
    optionals: frozenset[str] = frozenset()
    """These inputs and outputs have an optional type."""
    constants: frozenset[str] = frozenset()
    """The model stores these inputs as initializers, so a kernel can prepare them before it runs."""
    reviews: Sequence[int] = ()
    """A C++ sample tests what is new in these versions. With none, it is the plain test of every version."""
    bounds: tuple[float, float] | None = None
    """A C++ test of a random operator checks only that its values lie in this range."""

    @property
    def op(self) -> str:
        return self.node.op_type

    @property
    def is_hard(self) -> bool:
        """Tells whether a hard sweep made the sample. Its name says so, as a saved case keeps nothing else."""
        return self.name.startswith(f"{SWEEP_PREFIX}{self.op.lower()}{HARD_MARK}")

    @cached_property
    def schema(self) -> Schema:
        return schemas.schema_at(self.node.domain or ONNX, self.op, self.opset or 0) or self.history[-1]

    @property
    def history(self) -> tuple[Schema, ...]:
        return schemas.history(self.node.domain or ONNX, self.op)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """These are only the attributes that the node sets."""
        return {attribute.name: attribute_value(attribute) for attribute in self.node.attribute}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Each attribute of the schema has the node's value here, or else its default, or else None."""
        return {name: attribute.default for name, attribute in self.schema.attributes.items()} | self.attributes

    @cached_property
    def operands(self) -> list[Any]:
        """These are the inputs by position, with None for each one that is omitted."""
        given = [self.inputs.get(name) for name in self.node.input]
        return given + [None] * (len(self.schema.inputs) - len(given))

    def operands_in_double(self) -> list[Any]:
        """Returns float64 copies of `operands`, in which a reference computes."""
        return [None if x is None else x.astype(np.float64) for x in self.operands]

    @property
    def facts(self) -> NodeFacts:
        """An output whose value is not known yet has no type."""

        def argument(name: str) -> Argument | None:
            if name not in self.values:
                return Argument("") if name else None
            array = self.values[name] if isinstance(self.values[name], np.ndarray) else None
            return Argument(self.type_of(name), None if array is None else array.shape, array)

        inputs, outputs = list(map(argument, self.node.input)), list(map(argument, self.node.output))
        return NodeFacts(self.schema, self.attributes, inputs, outputs)

    @property
    def feeds(self) -> dict[str, Any]:
        """These are the inputs that are given at run time."""
        return {name: value for name, value in self.inputs.items() if name not in self.constants}

    @property
    def input_arrays(self) -> list[Array]:
        return [array for value in self.inputs.values() for array in arrays_in(value)]

    @property
    def expected(self) -> list[Any]:
        return list((self.outputs or {}).values())

    @property
    def values(self) -> dict[str, Any]:
        return {**self.inputs, **(self.outputs or {})}

    @property
    def has_subgraph(self) -> bool:
        return any(attribute.type == attribute.GRAPH for attribute in self.node.attribute)

    @property
    def has_only_tensors(self) -> bool:
        return not self.optionals and all(isinstance(value, np.ndarray) for value in self.values.values())

    def present(self, outputs: Sequence[Array]) -> list[Array]:
        """Of a value for each of the schema's outputs, returns those that the node asks for."""
        return [value for name, value in zip(self.node.output, outputs, strict=False) if name]

    def argument(self, name: str) -> Any:
        """Returns the input or else the setting of that name, as some inputs are attributes in older versions."""
        inputs = (x for one, x in zip(self.schema.inputs, self.operands, strict=False) if one.name == name)
        return next((x for x in inputs if x is not None), self.settings.get(name))

    def with_outputs(self, outputs: Sequence[Value]) -> Self:
        return replace(self, outputs=dict(zip(filter(None, self.node.output), outputs, strict=True)))

    def with_attributes(self, **attributes: Any) -> Self:
        """A value of None removes the attribute. The copy has no outputs, as they may no longer be right."""
        node = onnx.helper.make_node(self.op, self.node.input, self.node.output, domain=self.node.domain or None)
        node.attribute.extend(attribute for attribute in self.node.attribute if attribute.name not in attributes)
        node.attribute.extend(onnx.helper.make_attribute(k, v) for k, v in attributes.items() if v is not None)
        return replace(self, node=node, outputs=None)

    def parameters(self, schema: Schema) -> Iterator[tuple[str, Parameter]]:
        """Yields the name of each input and output that is present, with the schema's parameter for it."""
        for names, formal in (self.node.input, schema.inputs), (self.node.output, schema.outputs):
            yield from ((name, parameter(formal, i)) for i, name in enumerate(names) if name and formal)

    def type_of(self, name: str, element: str | None = None) -> str:
        """Spells the type of an input or output as a schema does. `element` replaces its element type."""
        value = self.values[name]
        spelling = f"tensor({element or element_of(value)})"
        spelling = f"seq({spelling})" if isinstance(value, list) else spelling
        return f"optional({spelling})" if name in self.optionals else spelling

    def for_matching(self, schema: Schema) -> matching.Node:
        types = {name: self.type_of(name) for name in self.values}
        return matching.bind(schema, list(map(types.get, self.node.input)), list(map(types.get, self.node.output)))

    def model(self, opset: int, *, output_lengths: bool = True) -> onnx.ModelProto:
        """The model declares no type for an output whose value is not known yet."""
        inputs = [self._value_info(name) for name in self.feeds]
        outputs = [self._value_info(name) for name in self.node.output if name]
        if not output_lengths:
            for length in (length for info in outputs for length in info.type.tensor_type.shape.dim):
                length.Clear()
        stored = [onnx.numpy_helper.from_array(x, name) for name, x in self.inputs.items() if name in self.constants]
        graph = onnx.helper.make_graph([self.node], "test", inputs, outputs, stored)
        opsets = [onnx.helper.make_opsetid(self.node.domain, opset)]
        # Before IR version 4 every initializer is an input, which no test needs.
        version = max(onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True), onnx.IR_VERSION_2019_1_22)
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=version)

    def _value_info(self, name: str) -> onnx.ValueInfoProto:
        if name not in self.values:
            return onnx.helper.make_empty_tensor_value_info(name)
        value = self.values[name]
        declared = onnx.helper.make_tensor_type_proto(type_number(element_of(value)), getattr(value, "shape", None))
        if isinstance(value, list):
            declared = onnx.helper.make_sequence_type_proto(declared)
        if name in self.optionals:
            declared = onnx.helper.make_optional_type_proto(declared)
        return onnx.helper.make_value_info(name, declared)


def is_valid(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def make_sample(
    op: str, name: str, opset: int, inputs: Sequence[Value], outputs: int = 1, /, **attributes: Any
) -> Sample:
    """None omits an input or an attribute."""
    names = ["" if value is None else f"x{number}" for number, value in enumerate(inputs)]
    node = onnx.helper.make_node(op, names, [f"y{number}" for number in range(outputs)], **attributes)
    return Sample(name, node, {key: value for key, value in zip(names, inputs, strict=True) if key}, opset)


def edge_case(op: str, opset: int, name: str, inputs: Sequence[Value], *outputs: Value, **attributes: Any) -> Sample:
    """This is a node that some implementation has got wrong. Its outputs, if given, follow the specification's text."""
    sample = make_sample(op, f"{EDGE_PREFIX}{op.lower()}_{name}", opset, inputs, len(outputs) or 1, **attributes)
    return sample.with_outputs(outputs) if outputs else sample


def cpp_sample(text: str, *inputs: Any, name: str = "plain", **fields: Any) -> Sample:
    """`text` is a node in ONNX's text format. An input that is not an array is made one of floats."""
    node = onnx.parser.parse_node(text)
    arrays = (x if isinstance(x, np.ndarray) else floats(x) for x in inputs)
    return Sample(name, node, dict(zip(filter(None, node.input), arrays, strict=True)), **fields)


def new_kernel_sample(schema: Schema, element: str, *inputs: Any, **attributes: Any) -> Sample:
    """The inputs are cast to one element type, and have the schema's names."""
    formal = [parameter(schema.inputs, position) for position in range(len(inputs))]
    names = [f"{one.name}_{number}" if one.option == "variadic" else one.name for number, one in enumerate(formal)]
    arrays = {name: np.asarray(x).astype(dtype(element)) for name, x in zip(names, inputs, strict=True)}
    node = onnx.helper.make_node(schema.op, names, [schema.outputs[0].name], **attributes)
    return Sample(schema.op, node, arrays, schema.version)


def from_model(name: str, model: onnx.ModelProto, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sample:
    """The model must have one node."""
    graph, (node,) = model.graph, model.graph.node
    opset = next(entry.version for entry in model.opset_import if (entry.domain or ONNX) == (node.domain or ONNX))
    given, expected = (
        {info.name: value for info, value in zip(infos, values, strict=True)}
        for infos, values in ((graph.input, inputs), (graph.output, outputs))
    )
    optionals = frozenset(info.name for info in (*graph.input, *graph.output) if info.type.HasField("optional_type"))
    stored = {one.name: as_value(onnx.numpy_helper.to_array(one)) for one in graph.initializer}
    if stored:  # The first of a sample's inputs is taken for its data, so they keep the node's order.
        given = {argument: (given | stored)[argument] for argument in filter(None, node.input)}
    return Sample(name, node, given, opset, expected, optionals, frozenset(stored))
