"""Moves nodes to opgap's own domains."""

from collections.abc import Iterator, Mapping, Sequence

import onnx

from opgap.adapt.inlining import replace_nodes
from opgap.adapt.sites import Site
from opgap.audit.models.graph import subgraphs_of
from opgap.audit.models.inference import type_proto
from opgap.registry import dtypes
from opgap.registry.model import element_name
from opgap.runtime.native.signatures import ANCHOR_TYPE, Signature


def signature(site: Site) -> Signature:
    inputs, outputs = (tuple(one and element_name(one) for one in side) for side in site.node.types)
    return Signature(site.node.op, site.facts.schema.version, (inputs, outputs))


def detach(
    model: onnx.ModelProto, sites: Sequence[Site], signatures: Mapping[Site, Signature], prefixes: Iterator[str]
) -> None:
    """`sites` are all of the model's, and `signatures` has those to move."""
    _detach(model.graph, iter(sites), signatures, prefixes)
    domains = sorted({one.domain for one in signatures.values()})
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in domains)


def _detach(
    graph: onnx.GraphProto, sites: Iterator[Site], signatures: Mapping[Site, Signature], prefixes: Iterator[str]
) -> None:
    declared = {one.name for one in (*graph.value_info, *graph.output)}
    anchor = None
    for node in graph.node:
        site = next(sites)
        for subgraph in subgraphs_of(node.attribute):
            _detach(subgraph, sites, signatures, prefixes)
        if site not in signatures:
            continue
        anchor = anchor or f"{next(prefixes)}anchor"
        node.domain = signatures[site].domain
        node.input.append(anchor)
        # The runtime cannot infer a shape through the node any more, and later optimizers want one.
        for name, output in zip(node.output, site.outputs, strict=True):
            if output and name not in declared:
                graph.value_info.append(onnx.helper.make_value_info(name, type_proto(output.type, output.shape)))
    if anchor:
        value = onnx.helper.make_tensor(anchor, dtypes.BY_NAME[ANCHOR_TYPE].number, [], [0])
        replace_nodes(graph, [onnx.helper.make_node("Constant", [], [anchor], value=value), *graph.node])
