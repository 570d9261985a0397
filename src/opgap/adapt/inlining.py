"""Puts a function's nodes in place of a call."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count

import onnx

from opgap.audit.models.functions import FunctionKey, call_key
from opgap.audit.models.graph import Attributes, nodes_in, subgraphs_of, text


def unused_prefixes(model: onnx.ModelProto) -> Iterator[str]:
    """Prefixes for new nodes and values. No name in the model starts with one."""
    nodes = nodes_in(model.graph.node)
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs_of(node.attribute))]
    names = {name for node in nodes for name in (node.name, *node.input, *node.output)}
    names |= {one.name for graph in graphs for one in _declarations(graph)}
    stem = "opgap"
    while any(text(name).startswith(stem) for name in names):
        stem += "_"
    return (f"{stem}{number}_" for number in count())


def inline(function: onnx.FunctionProto, call: onnx.NodeProto, given: Attributes, prefix: str) -> list[onnx.NodeProto]:
    """The nodes that do what `call` does. `given` has its attributes, with the function's defaults."""
    outside = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    copies = []
    for formal, actual in zip(function.output, call.output, strict=False):
        if actual and formal in outside:  # The function returns one of its inputs, or one value twice.
            copies.append(onnx.helper.make_node("Identity", [outside[formal]], [actual]))
        elif actual:
            outside[formal] = actual
    body = onnx.GraphProto(node=function.node)
    _rename(body, lambda name: name and outside.get(name, prefix + name))
    for number, node in enumerate(nodes_in(body.node)):
        node.name = f"{prefix}{number}_{node.op_type}"
        _resolve_references(node, given)
    return [*body.node, *copies]


def inline_functions(
    graph: onnx.GraphProto, functions: Mapping[FunctionKey, onnx.FunctionProto], prefixes: Iterator[str]
) -> None:
    """Replaces every call of these functions, in subgraphs and in the functions themselves too."""

    def expanded(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
        for node in nodes:
            if function := functions.get(call_key(node)):
                given = {one.name: one for one in (*function.attribute_proto, *node.attribute)}
                yield from expanded(inline(function, node, given, next(prefixes)))
            else:
                for subgraph in subgraphs_of(node.attribute):
                    inline_functions(subgraph, functions, prefixes)
                yield node

    replace_nodes(graph, list(expanded(graph.node)))


def replace_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    new = onnx.GraphProto(node=nodes)  # This copies them first, since they may be the graph's own.
    del graph.node[:]
    graph.node.extend(new.node)


def _declarations(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto | onnx.TensorProto]:
    sparse = [one.values for one in graph.sparse_initializer]
    return [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse]


def _rename(graph: onnx.GraphProto, new_name: Callable[[str], str]) -> None:
    for declared in _declarations(graph):
        declared.name = new_name(declared.name)
    for node in graph.node:
        node.input[:] = map(new_name, node.input[:])
        node.output[:] = map(new_name, node.output[:])
        for subgraph in subgraphs_of(node.attribute):
            _rename(subgraph, new_name)


def _resolve_references(node: onnx.NodeProto, given: Attributes) -> None:
    """An attribute that refers to one which the call lacks is dropped."""
    for index in reversed(range(len(node.attribute))):
        attribute = node.attribute[index]
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in given:
            attribute.CopyFrom(given[reference])
            attribute.name = name
        elif reference:
            del node.attribute[index]
