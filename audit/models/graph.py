"""A model as the runtime holds it: values linked to their nodes. Partitioning changes it in place."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from numpy.typing import NDArray

from opgap.audit.models.results import Cause, Placement
from opgap.registry.model import ONNX, CpuMemory
from opgap.registry.schemas import Schema

Attributes = Mapping[str, onnx.AttributeProto]
Types = tuple[str | None, ...]
"""The type of each argument: None for an omitted one, and UNTYPED where it could not be inferred."""
Dims = tuple[int | str | None, ...]
"""A shape. A length that is not fixed has a name, or None."""
UNTYPED = "?"


@dataclass(eq=False, slots=True)
class Value:
    type: str = UNTYPED
    producer: "GraphNode | None" = None
    input_of: "Graph | None" = None
    """The graph that is fed this value."""
    size: int | None = None
    """The number of elements, for an initializer or a constant."""
    declared: onnx.TypeProto | None = None
    stored: onnx.TensorProto | onnx.AttributeProto | None = None
    """Where the file holds an initializer or a constant."""
    shape: Dims | None = None
    """The shape as far as the runtime infers it. Only the optimizer sets this field and the next two."""
    vague: bool = False
    """Whether the runtime may know more of the shape than opgap does."""
    data: NDArray[Any] | None = None
    """The elements, if they are few and known."""

    @property
    def is_constant(self) -> bool:
        return self.size is not None and self.input_of is None


@dataclass(eq=False, slots=True)
class GraphNode:
    """A node of the model, of a function body that took a node's place, or one that the optimizer added."""

    name: str
    domain: str
    op: str
    attributes: Attributes
    inputs: list[Value | None]
    outputs: list[Value | None]
    output_name: str
    scope: tuple[str, ...]
    """The subgraphs and function calls that it is in, outermost first."""
    in_file: bool
    """Whether the model's file has it, and not an operator's function body."""
    schema: Schema | None = None
    subgraphs: Sequence["Graph"] = ()
    captured: Sequence[Value] = ()
    """The values of outer graphs that its subgraphs read."""
    body: Sequence["GraphNode"] = ()
    callee: Sequence["GraphNode"] | None = None
    """For a call of the model's own function, the nodes that will run in its place."""
    placement: Placement | None = None
    reason: str = ""
    cause: Cause | None = None
    drawn_by: Cause | None = None
    """The gap that drew a node to the CPU although it has a kernel."""
    memory: CpuMemory | None = None
    added: str = ""
    """For a node that the optimizer adds, why it does."""

    @property
    def is_listed(self) -> bool:
        """Whether a report lists it by itself, and not in the body of another node."""
        return self.in_file or bool(self.added)

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def other_input(self, value: Value | None) -> Value | None:
        """For a node with two inputs, of which `value` is one."""
        return self.inputs[self.inputs[0] is value] if value in self.inputs else None

    def integer(self, name: str, default: int) -> int:
        """The value of an attribute."""
        return self.attributes[name].i if name in self.attributes else default

    def integers(self, name: str) -> list[int] | None:
        return list(self.attributes[name].ints) if name in self.attributes else None

    @property
    def types(self) -> tuple[Types, Types]:
        return types_of(self.inputs), types_of(self.outputs)

    @property
    def version(self) -> int | None:
        return self.schema.version if self.schema else None

    @property
    def label(self) -> str:
        return self.name or f"{self.op} of {self.output_name}"

    def place(self, placement: Placement, reason: str, cause: Cause | None = None) -> None:
        self.placement, self.reason, self.cause = placement, reason, cause


@dataclass(eq=False, slots=True)
class Graph:
    listed: list[GraphNode] = field(default_factory=list)
    """The nodes in the order of the file."""
    running: list[GraphNode] = field(default_factory=list)
    """The nodes that run, each after its producers. An expanded one has given way to its body."""
    outputs: list[Value | None] = field(default_factory=list)

    def graphs(self) -> Iterator["Graph"]:
        yield self
        for node in self.running:
            for subgraph in node.subgraphs:
                yield from subgraph.graphs()


def types_of(values: Iterable[Value | None]) -> Types:
    return tuple([value.type if value else None for value in values])


def descend(nodes: Iterable[GraphNode]) -> list[GraphNode]:
    """Each node, followed by what is inside it."""
    found = []
    stack = list(nodes)[::-1]
    while stack:
        found.append(node := stack.pop())
        if node.body or node.subgraphs:
            stack += reversed(node.body or [inner for graph in node.subgraphs for inner in graph.listed])
    return found


def elements(dims: Sequence[int]) -> int:
    return math.prod(dims[:64])  # No tensor has more dimensions, and the product of millions would take hours.


def without_elements(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    return onnx.TensorProto(name=text(sparse.values.name), data_type=sparse.values.data_type, dims=sparse.dims)


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="replace")


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    """The value as Python has it, with text in place of bytes."""
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return list(map(text, value))
    return text(value) if attribute.type == attribute.STRING else value


def domain_name(domain: str | bytes) -> str:
    return text(domain) or ONNX


def subgraphs_of(attributes: Iterable[onnx.AttributeProto]) -> list[onnx.GraphProto]:
    return [graph for one in attributes for graph in ([one.g] if one.HasField("g") else one.graphs)]


def nodes_in(nodes: Iterable[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """These nodes, and those of their subgraphs."""
    found = list(nodes)
    for node in found:
        if node.attribute:
            found += [inner for graph in subgraphs_of(node.attribute) for inner in graph.node]
    return found
