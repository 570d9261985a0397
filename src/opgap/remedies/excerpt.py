"""Cuts a model down to some of its nodes, so that trying a remedy on a large model costs little."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import onnx

from opgap.adapt import inlining, rewriting
from opgap.adapt.sites import Site, sites_of
from opgap.adapt.weights import SMALL
from opgap.audit.models.graph import elements, nodes_in, subgraphs_of, text
from opgap.audit.models.inference import type_proto, type_string
from opgap.audit.models.results import Placement
from opgap.audit.models.runtime import Runtime

_REACH = 8
"""A node's placement can hang on a chain of nodes that are off the GPU. This many of them are kept."""


@dataclass(eq=False, slots=True)
class Node:
    proto: onnx.NodeProto
    inputs: list[str]
    outputs: list[str]
    owner: "Node | None"
    """The node whose subgraph holds this one."""
    producers: Sequence["Node | None"]
    """The node that makes each input, if one does."""
    subgraphs: Sequence[list["Node"]] = ()

    @property
    def output_name(self) -> str:
        return text(next(filter(None, self.outputs), ""))


class Specimen:
    """A model with no weights and no functions of its own, and what is known of each of its nodes."""

    def __init__(self, model: onnx.ModelProto, runtime: Runtime) -> None:
        self.model, self._runtime = model, runtime

    @classmethod
    def of(cls, model: onnx.ModelProto, runtime: Runtime) -> "Specimen":
        bare = _without_data(model)
        rewriting.inline_functions(bare, runtime)
        return cls(bare, runtime)

    @cached_property
    def _main(self) -> list[Node]:
        return _linked(self.model.graph, None, {})

    @cached_property
    def nodes(self) -> list[Node]:
        """Each node is followed by those of its subgraphs."""
        return list(_descend(self._main))

    @cached_property
    def sites(self) -> list[Site]:
        """The site of each of `nodes`. Making them takes about as long as a prediction."""
        return sites_of(self.model, self._runtime)

    @cached_property
    def types(self) -> dict[str, onnx.TypeProto]:
        """The type of each value. onnx's inference is quick, and the sites tell what it cannot."""
        inferred = self.model
        with suppress(onnx.shape_inference.InferenceError):
            inferred = onnx.shape_inference.infer_shapes(self.model, data_prop=True)
        graphs = [inferred.graph]
        if any(node.subgraphs for node in self._main):
            graphs += [graph for node in nodes_in(inferred.graph.node) for graph in subgraphs_of(node.attribute)]
        declared = (one for graph in graphs for one in (*graph.value_info, *graph.output, *graph.input))
        types = {one.name: one.type for one in declared if one.type.ByteSize()}
        for tensor in (one for graph in graphs for one in graph.initializer):
            types.setdefault(tensor.name, onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        if any(name and name not in types for node in self.nodes for name in node.outputs):
            for node, site in zip(self.nodes, self.sites, strict=True):
                made = zip(node.outputs, site.outputs, strict=True)
                types |= {name: type_proto(one.type, one.shape) for name, one in made if one and name not in types}
        return types

    def editable(self) -> tuple[onnx.ModelProto, list[tuple[onnx.NodeProto, Site]]]:
        """A copy of the model, and each node of that copy with its site."""
        copy = self.copy()
        return copy, list(zip(_protos(copy.graph), self.sites, strict=True))

    def copy(self) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self.model)
        return copy

    def one_of_each(self, nodes: Iterable[Node], placements: Mapping[str, Placement], at_most: int) -> list[Node]:
        """The first node of each kind. If there are too many kinds, ranks stand in for shapes."""
        stored = {one.name for one in self.model.graph.initializer}

        def firsts(nodes: Iterable[Node], form: Callable[[onnx.TypeProto], Hashable]) -> list[Node]:
            forms = cache(lambda name: name in self.types and (name in stored, form(self.types[name])))
            placed = cache(lambda node: node and (node.proto.op_type, placements.get(node.output_name)))
            kinds: dict[Hashable, Node] = {}
            for node in nodes:
                settings = [(one.name, one.i, one.s, *one.ints, *one.strings) for one in node.proto.attribute]
                arguments = map(forms, node.inputs + node.outputs)
                kinds.setdefault(
                    (node.proto.domain, placed(node), *arguments, *settings, *map(placed, node.producers)), node
                )
            return list(kinds.values())

        chosen = firsts(nodes, onnx.TypeProto.SerializeToString)
        return chosen if len(chosen) <= at_most else firsts(chosen, _outline)

    def around(self, chosen: Iterable[Node], placements: Mapping[str, Placement]) -> "Specimen":
        """The excerpt that has these nodes, and those that they read from. What it lacks becomes an input."""
        kept: set[Node] = set()
        front = set(chosen)
        for step in range(_REACH):
            kept |= front
            reaching = (node for node in front if not step or placements.get(node.output_name) is not Placement.GPU)
            front = {one for node in reaching for one in node.producers if one} - kept
        return Specimen(self.only(kept), self._runtime)

    def only(self, kept: Iterable[Node]) -> onnx.ModelProto:
        """The model in which the results of the other nodes are inputs."""
        return _Cutter(self, _completed(kept)).cut(self._main)


def _outline(declared: onnx.TypeProto) -> Hashable:
    """The type, the rank, and whether the tensor may be empty."""
    dims = declared.tensor_type.shape.dim
    return (
        type_string(declared),
        declared.tensor_type.HasField("shape") and len(dims),
        all(one.dim_value for one in dims),
    )


def _without_data(model: onnx.ModelProto) -> onnx.ModelProto:
    """A large weight stays a constant, as the optimizers ask for that, and is marked as being in another file."""
    graph = model.graph
    bare = onnx.GraphProto(name=graph.name, node=graph.node, input=graph.input, output=graph.output)
    bare.value_info.extend(graph.value_info)
    bare.sparse_initializer.extend(graph.sparse_initializer)
    for tensor in graph.initializer:
        if elements(tensor.dims) <= SMALL:
            bare.initializer.append(tensor)
        else:
            bare.initializer.add(
                name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, data_location=tensor.EXTERNAL
            )
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, graph=bare, functions=model.functions
    )


def _linked(graph: onnx.GraphProto, owner: Node | None, made: dict[str, Node]) -> list[Node]:
    nodes = []
    for proto in graph.node:
        inputs = proto.input[:]
        node = Node(proto, inputs, proto.output[:], owner, list(map(made.get, inputs)))
        if proto.attribute:
            node.subgraphs = [_linked(inner, node, made) for inner in subgraphs_of(proto.attribute)]
        made.update((name, node) for name in node.outputs if name)
        nodes.append(node)
    return nodes


def _descend(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for inner in node.subgraphs:
            yield from _descend(inner)


def _protos(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for proto in graph.node:
        yield proto
        for inner in subgraphs_of(proto.attribute):
            yield from _protos(inner)


def _completed(chosen: Iterable[Node]) -> set[Node]:
    """Adds what the nodes cannot do without: their constants, their owners, and the results of their subgraphs."""
    kept: set[Node] = set()
    waiting = list(chosen)
    while waiting:
        if (node := waiting.pop()) in kept:
            continue
        kept.add(node)
        waiting += [one for one in node.producers if one and one.proto.op_type == "Constant"]
        waiting += [node.owner] if node.owner else []
        for graph, inner in zip(subgraphs_of(node.proto.attribute), node.subgraphs, strict=True):
            results = {one.name for one in graph.output}
            waiting += [one for one in inner if results.intersection(one.outputs)]
    return kept


class _Cutter:
    def __init__(self, whole: Specimen, kept: Collection[Node]) -> None:
        self._model, self._types, self._kept = whole.model, whole.types, kept
        self._prefixes = inlining.unused_prefixes(onnx.ModelProto(graph=onnx.GraphProto(node=[n.proto for n in kept])))
        self._new_inputs: dict[str, onnx.ValueInfoProto] = {}
        self._read = {name for node in kept for name in node.inputs}
        self._read |= {one.name for n in kept for graph in subgraphs_of(n.proto.attribute) for one in graph.output}

    def cut(self, nodes: Sequence[Node]) -> onnx.ModelProto:
        whole = self._model
        graph = self._graph(whole.graph, nodes, frozenset())
        graph.input.extend([*(one for one in whole.graph.input if one.name in self._read), *self._new_inputs.values()])
        results = {one.name for one in whole.graph.output}
        for name in (name for node in nodes if node in self._kept for name in node.outputs):
            if name in self._types and (name in results or name not in self._read):
                graph.output.add(name=name, type=self._types[name])
        return onnx.ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import, graph=graph)

    def _graph(self, whole: onnx.GraphProto, nodes: Sequence[Node], outer: frozenset[str]) -> onnx.GraphProto:
        """The graph's own inputs and outputs are left to the caller."""
        nodes = [node for node in nodes if node in self._kept]
        graph = onnx.GraphProto(
            name=whole.name, initializer=[one for one in whole.initializer if one.name in self._read]
        )
        made = {name for node in nodes for name in node.outputs}
        graph.value_info.extend(one for one in whole.value_info if one.name in made)
        defined = outer.union(made, (one.name for one in (*whole.input, *graph.initializer)))
        for node in nodes:
            graph.node.append(node.proto)
            proto = graph.node[-1]
            for position, name in enumerate(node.inputs):
                if name and name not in defined:
                    new = onnx.ValueInfoProto(name=next(self._prefixes), type=self._types.get(name))
                    proto.input[position] = self._new_inputs.setdefault(name, new).name
            for inner, inner_nodes in zip(subgraphs_of(proto.attribute), node.subgraphs, strict=True):
                smaller = self._graph(inner, inner_nodes, defined)
                smaller.input.extend(inner.input)
                smaller.output.extend(inner.output)
                inner.CopyFrom(smaller)
        return graph
