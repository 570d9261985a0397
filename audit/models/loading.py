"""Builds the graph that the runtime would: names resolved, types inferred, and each call given its body."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import onnx

from opgap.audit.models import functions, inference
from opgap.audit.models.graph import (
    UNTYPED,
    Attributes,
    Graph,
    GraphNode,
    Types,
    Value,
    domain_name,
    elements,
    subgraphs_of,
    text,
    types_of,
    without_elements,
)
from opgap.audit.models.results import Cause, CauseKind, Placement
from opgap.audit.models.runtime import Runtime
from opgap.audit.report.common import operator_name
from opgap.page import code
from opgap.registry import runtime_schemas
from opgap.registry.matching import bind, serves
from opgap.registry.model import NHWC, ONNX
from opgap.registry.schemas import Schema, parameters

_OPSET_OF_ONNX_1_21 = 26
_FREE_ARGUMENTS = 8
"""A call of a function with no more than these costs nothing beyond its nodes."""
_LITERALS = {"float": "tensor(float)", "int": "tensor(int64)", "string": "tensor(string)"}
"""The types of Constant's attributes `value_float`, `value_floats` and their kin."""


@dataclass
class _Frame:
    """The names of one graph or function body."""

    graph: Graph
    scope: tuple[str, ...] = ()
    in_file: bool = True
    outer: "_Frame | None" = None
    given: Attributes | None = None
    """In a function, the attributes of the call."""
    values: dict[str, Value | None] = field(default_factory=dict)
    """The value of each name. An input that the call of a function omits has None."""
    declared: Mapping[str, str] = field(default_factory=dict)
    protos: Mapping[str, onnx.TypeProto] = field(default_factory=dict)
    """The declared types again, with their shapes."""
    results: Mapping[str, Value] = field(default_factory=dict)
    """In a function, the values that the call's consumers already hold."""
    captured: dict[Value, None] = field(default_factory=dict)

    def find(self, name: str) -> Value | None:
        """Looks a name up here and in the outer graphs, and raises KeyError if it is not defined."""
        if name in self.values or self.outer is None:
            return self.values[name]
        if value := self.outer.find(name):
            self.captured[value] = None
        return value


class Loader:
    def __init__(self, model: onnx.ModelProto, runtime: Runtime) -> None:
        self.runtime = runtime
        self.imports = {domain_name(one.domain): one.version for one in model.opset_import}
        self.opsets = {**runtime.opsets, NHWC: self.imports.get(ONNX, runtime.opsets[NHWC]), **self.imports}
        self._model = model
        self._functions = functions.local_functions(model)
        self._allowance = functions.allowance(model)
        self._schemas: dict[tuple[str, str], Schema | None] = {}
        self._signatures: dict[object, tuple[Types, Types, str | None]] = {}
        self._inferred: dict[object, Types] = {}
        self._bodies: dict[object, onnx.FunctionProto | None] = {}
        self._frames: dict[GraphNode, _Frame] = {}

    @property
    def has_functions(self) -> bool:
        return bool(self._functions)

    def load(self) -> Graph:
        return self._graph(self._model.graph, _Frame(Graph()), ())

    def body(self, node: GraphNode) -> onnx.FunctionProto | None:
        """ONNX's function body for a node whose schema the installed onnx defines."""
        assert node.schema
        if (key := (node.schema, node.types, _fingerprint(node.attributes))) not in self._bodies:
            self._bodies[key] = functions.operator_body(node.schema, node.attributes, *node.types, self.opsets)
        return self._bodies[key]

    def expand(self, node: GraphNode, body: onnx.FunctionProto, graph: Graph) -> list[GraphNode]:
        """Put ONNX's `body` in place of a node, and give the nodes that now run."""
        assert node.schema
        given = {**functions.defaults(node.schema), **node.attributes}
        return self._inline(node, body, given, self._frames.get(node) or _Frame(graph), in_file=False)

    def _graph(self, proto: onnx.GraphProto, frame: _Frame, fed: Sequence[str | None]) -> Graph:
        graph = frame.graph
        frame.protos = {one.name: one.type for one in (*proto.value_info, *proto.output)}
        frame.declared = {name: inference.type_string(one) for name, one in frame.protos.items()}
        self._count_against_limit(
            frame, len(proto.input) + len(proto.initializer) + len(frame.declared), frame.declared
        )
        for index, one in enumerate(proto.input):
            passed = fed[index] if index < len(fed) else None
            declared = inference.type_string(one.type)
            kind = passed or UNTYPED if declared == UNTYPED else declared
            frame.values[one.name] = Value(kind, input_of=graph, declared=one.type)
        for tensor in (*proto.initializer, *map(without_elements, proto.sparse_initializer)):
            # Since IR version 4, an initializer that is also an input is a default that the caller may replace.
            value = Value(inference.tensor_type(tensor.data_type), size=elements(tensor.dims), stored=tensor)
            if (default_of := frame.values.get(tensor.name)) and self._model.ir_version >= 4:
                value.input_of, value.declared = graph, default_of.declared
            frame.values[tensor.name] = value
        graph.listed = self._nodes(proto.node, frame, graph.running)
        for one in proto.output:
            try:
                graph.outputs.append(frame.find(one.name))
            except KeyError:
                graph.outputs.append(None)
        return graph

    def _nodes(self, protos: Sequence[onnx.NodeProto], frame: _Frame, running: list[GraphNode]) -> list[GraphNode]:
        """The nodes in the order given. Those that run are added to `running`, each after its producers."""
        if len(frame.scope) > functions.MAX_DEPTH:
            raise functions.too_deep()
        nodes = [(proto, proto.input[:], proto.output[:]) for proto in protos]
        built = {index: self._node(*nodes[index], frame, running) for index in _order(nodes)}
        return [built[index] for index in range(len(nodes))]

    def _node(
        self, proto: onnx.NodeProto, reads: list[str], writes: list[str], frame: _Frame, running: list[GraphNode]
    ) -> GraphNode:
        inputs, undefined = [], None
        for name in reads:
            try:
                inputs.append(frame.find(name) if name else None)
            except KeyError:
                inputs.append(Value(frame.declared.get(name, UNTYPED)))
                undefined = name
        outputs = [frame.results.get(name) or Value() if name else None for name in writes]
        domain, kind = domain_name(proto.domain), text(proto.op_type)
        attributes = _attributes(proto.attribute, frame.given)
        first = text(next(filter(None, writes), ""))
        node = GraphNode(text(proto.name), domain, kind, attributes, inputs, outputs, first, frame.scope, frame.in_file)
        if frame.given is not None:
            names = node.name, domain, kind, *reads, *writes, *attributes, *frame.scope
            # A constant's data is never read, and a subgraph's nodes are charged for themselves.
            data = sum(one.ByteSize() for one in attributes.values() if kind != "Constant" and not one.HasField("g"))
            self._count_against_limit(
                frame, len(reads) + len(writes) + len(proto.attribute) + len(frame.scope) // 2 + data // 512, names
            )
        if (domain, kind) not in self._schemas:
            self._schemas[domain, kind] = self.runtime.schema(domain, kind, self.opsets.get(domain, 0))
        node.schema = self._schemas[domain, kind]
        if (domain, kind) == (ONNX, "Constant"):
            _constant(node)
        elif node.schema is None and (function := self._functions.get(functions.call_key(proto))):
            node.place(Placement.EXPANDED, "a call of the model's own function")
            given = {**{text(one.name): one for one in function.attribute_proto}, **attributes}
            node.callee = self._inline(node, function, given, frame, frame.in_file)
            running.append(node)
        else:
            self._resolve(node, frame, [frame.declared.get(name, UNTYPED) for name in writes])
            running.append(node)
        if undefined is not None:
            _invalid(node, f"its input {code(text(undefined))} is never defined, or depends on its output")
        for name, value in zip(writes, outputs, strict=True):
            if value:
                if name in frame.values:
                    _invalid(node, f"its output {code(text(name))} is defined twice")
                if value.type == UNTYPED:
                    value.type = frame.declared.get(name, UNTYPED)
                value.declared = frame.protos.get(name, value.declared)
                frame.values[name] = value
        return node

    def _count_against_limit(self, frame: _Frame, arguments: int, names: Iterable[str]) -> None:
        if frame.given is not None:
            self._allowance -= functions.weight(arguments, names)
            if self._allowance < 0:
                raise functions.too_many(self._model)

    def _inline(
        self, node: GraphNode, function: onnx.FunctionProto, given: Attributes, caller: _Frame, in_file: bool
    ) -> list[GraphNode]:
        formal = function.input[:]
        frame = _Frame(caller.graph, (*node.scope, node.label), in_file, caller, given)
        frame.values = dict.fromkeys(formal) | dict(zip(formal, node.inputs, strict=False))
        frame.results = {name: one for name, one in zip(function.output, node.outputs, strict=False) if one}
        frame.declared = {one.name: inference.type_string(one.type) for one in function.value_info}
        if (size := len(formal) + len(function.output) + len(frame.declared) + len(given)) > _FREE_ARGUMENTS:
            self._count_against_limit(frame, size, formal)
        running: list[GraphNode] = []
        node.body = self._nodes(function.node, frame, running)
        if len(node.inputs) > len(formal) or len(node.outputs) > len(function.output):
            _invalid(node, "it has more arguments than its function")
        return running

    def _resolve(self, node: GraphNode, frame: _Frame, declared: Sequence[str]) -> None:
        """Give the node's outputs their types, and place it at once if it is invalid or not understood."""
        inputs = types_of(node.inputs)
        outputs: Types = tuple([UNTYPED if one else None for one in node.outputs])
        if node.attributes and subgraphs_of(node.attributes.values()):
            outputs = self._subgraphs(node, frame, inputs, outputs)
        schema, problem = node.schema, None
        if schema:
            inputs, outputs, problem = self._signature(schema, inputs, outputs)
            if UNTYPED in outputs and not problem:
                outputs = self._infer(node, schema, inputs, outputs, declared)
                inputs, outputs, problem = self._signature(schema, inputs, outputs)
        for value, name in zip(node.inputs, inputs, strict=True):
            if value and name and value.type == UNTYPED:
                value.type = name
        for value, name, stated in zip(node.outputs, outputs, declared, strict=True):
            if value and name:
                value.type, value.producer = name if name != UNTYPED else value.type, node
                if stated not in (name, UNTYPED) and name != UNTYPED and frame.given is None:
                    problem = problem or f"its output is {name}, and the model declares {stated}"
        if schema is None:
            self._without_schema(node)
        elif self.opsets[node.domain] > runtime_schemas.newest_opsets()[node.domain]:
            _unknown(node, f"the installed onnx does not know opset {self.opsets[node.domain]} of {node.domain}")
        elif schema.deprecated:
            _invalid(node, f"opset {schema.version} removed the operator")
        elif problem and not functions.is_defined(schema) and self.runtime.registry.source != runtime_schemas.release():
            _unknown(
                node, f"{node.op} does not fit its schema in {runtime_schemas.release()}, the only one known: {problem}"
            )
        elif problem:
            _invalid(node, problem)
        elif _is_inverse_real_dft(node) and self.runtime.ceiling.release < _OPSET_OF_ONNX_1_21:
            _invalid(node, "the source's onnx does not allow `inverse` together with `onesided`")
        elif UNTYPED in inputs:
            _unknown(node, "the type of an input could not be inferred")

    def _signature(self, schema: Schema, inputs: Types, outputs: Types) -> tuple[Types, Types, str | None]:
        if (key := (schema, inputs, outputs)) not in self._signatures:
            unified = inference.unify(schema, inputs, outputs)
            self._signatures[key] = *unified, inference.violation(schema, *unified)
        return self._signatures[key]

    def _infer(self, node: GraphNode, schema: Schema, inputs: Types, outputs: Types, declared: Sequence[str]) -> Types:
        """The output types that the inputs' do not settle: by onnx, by declaration, or as all kernels agree."""
        if not node.subgraphs:
            if (key := (schema, inputs, outputs, _fingerprint(node.attributes))) not in self._inferred:
                self._inferred[key] = inference.ask_onnx(schema, node.attributes, inputs, outputs)
            outputs = self._inferred[key]
        outputs = tuple(stated if name == UNTYPED else name for name, stated in zip(outputs, declared, strict=True))
        if UNTYPED not in outputs or UNTYPED in inputs or schema.has_function:
            return outputs
        # With any type but the one that its kernels agree on, the model would not load.
        bound = bind(schema, inputs, [None if name == UNTYPED else name for name in outputs])
        kernels = [one for one in self.runtime.kernels(node.domain, node.op) if serves(one, bound) is not False]
        agreed = []
        for parameter, name in zip(parameters(schema.outputs, len(outputs)), outputs, strict=True):
            types = {one for kernel in kernels for one in kernel.types.get(parameter.type) or [UNTYPED]}
            agreed.append(types.pop() if name == UNTYPED and len(types) == 1 else name)
        return tuple(agreed)

    def _subgraphs(self, node: GraphNode, frame: _Frame, inputs: Types, outputs: Types) -> Types:
        flow = inference.flow(node.schema)
        graphs = []
        captured: dict[Value, None] = {}
        for name, attribute in node.attributes.items():
            for proto in subgraphs_of([attribute]):
                inner = _Frame(Graph(), (*node.scope, f"{node.label}.{name}"), frame.in_file, frame, frame.given)
                graphs.append(graph := self._graph(proto, inner, flow.into(inputs)))
                captured |= inner.captured
                found = [*flow.out_of(types_of(graph.outputs)), *[None] * len(outputs)]
                outputs = tuple(new or old if old == UNTYPED else old for old, new in zip(outputs, found, strict=False))
        node.subgraphs, node.captured = graphs, list(captured)
        self._frames[node] = frame
        return outputs

    def _without_schema(self, node: GraphNode) -> None:
        name, opset = operator_name(node.domain, node.op), self.opsets.get(node.domain, 0)
        history = runtime_schemas.history(node.domain, node.op)
        if node.domain in runtime_schemas.newest_opsets() and opset > runtime_schemas.newest_opsets()[node.domain]:
            _unknown(node, f"the installed onnx does not know opset {opset} of {node.domain}")
        elif history:
            _invalid(node, f"opset {opset} does not have the operator")
        elif self.runtime.kernels(node.domain, node.op):
            _unknown(node, f"the source has kernels for {name}, and opgap has no schema to match them by")
        else:
            reason = f"the source has no operator {code(name)}; the model loads only with a custom library that adds it"
            node.place(Placement.NONE, reason, Cause(CauseKind.OPERATOR, reason, node.domain, node.op))


def _is_inverse_real_dft(node: GraphNode) -> bool:
    """onnx 1.21 came to allow such a node, at every opset."""
    return node.op == "DFT" and bool(node.integer("inverse", 0) and node.integer("onesided", 0))


def _invalid(node: GraphNode, problem: str) -> None:
    reason = f"{code(operator_name(node.domain, node.op))} is invalid: {problem}"
    node.place(Placement.NONE, reason, Cause(CauseKind.INVALID, reason, node.domain, node.op, node.version))


def _unknown(node: GraphNode, reason: str) -> None:
    node.place(Placement.UNKNOWN, reason, Cause(CauseKind.UNKNOWN, reason))


def _constant(node: GraphNode) -> None:
    node.place(Placement.EXPANDED, "a constant, which the runtime turns into an initializer")
    for name, attribute in node.attributes.items():
        if name == "value":
            kind, size = inference.tensor_type(attribute.t.data_type), elements(attribute.t.dims)
        elif name == "sparse_value":
            sparse = attribute.sparse_tensor
            kind, size = inference.tensor_type(sparse.values.data_type), elements(sparse.dims)
        else:
            kind = _LITERALS.get(name.removeprefix("value_").removesuffix("s"), UNTYPED)
            size = len(attribute.floats) + len(attribute.ints) + len(attribute.strings) or 1
        for value in filter(None, node.outputs):
            value.type, value.size, value.producer, value.stored = kind, size, None, attribute


def _attributes(protos: Iterable[onnx.AttributeProto], given: Attributes | None) -> Attributes:
    """The attributes, with each reference replaced by the call's attribute, or dropped if the call has none."""
    found = {}
    for proto in protos:
        if not proto.ref_attr_name:
            found[text(proto.name)] = proto
        elif given and text(proto.ref_attr_name) in given:
            found[text(proto.name)] = given[text(proto.ref_attr_name)]
    return found


def _fingerprint(attributes: Attributes) -> tuple[object, ...]:
    return tuple([(name, one.SerializeToString()) for name, one in attributes.items()])


def _order(nodes: Sequence[tuple[onnx.NodeProto, list[str], list[str]]]) -> Iterable[int]:
    """An order in which each node follows its producers. The runtime takes a graph that is not sorted."""
    producers = {name: index for index, (_, _, writes) in enumerate(nodes) for name in writes if name}
    needs = {}
    for index, (proto, reads, _) in enumerate(nodes):
        needs[index] = [producers[name] for name in (*reads, *_free_names(proto)) if name in producers]
    if all(earlier < index for index, listed in needs.items() for earlier in listed):
        return range(len(nodes))
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return range(len(nodes))


def _free_names(node: onnx.NodeProto) -> Iterable[str]:
    """The names that a node's subgraphs read and do not define."""
    if not node.attribute or not (graphs := subgraphs_of(node.attribute)):
        return ()
    free = set()
    for graph in graphs:
        read = {name for inner in graph.node for name in (*inner.input, *_free_names(inner))}
        defined = {name for inner in graph.node for name in inner.output}
        defined |= {one.name for one in graph.input} | {one.name for one in graph.initializer}
        free |= (read | {one.name for one in graph.output}) - defined
    return free
