"""The runtime's choice to leave on the CPU the nodes that read only what is there already."""

from collections.abc import Collection, Mapping

from opgap.audit.models.graph import Graph, GraphNode, Value
from opgap.audit.models.results import GAPS, Cause, Placement
from opgap.audit.models.runtime import KernelMatch, Runtime

SMALL = 100
"""The most elements in an initializer that counts as being on the CPU."""
_DEVICE_TYPES = {
    f"tensor({name})"
    for name in ("float16", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float4e2m1")
}
"""A node that reads one of these stays on the device."""
_SHAPE_TYPES = ("tensor(int32)", "tensor(int64)", "tensor(bool)")
"""A kernel whose memory types are not known may keep arguments of these types in CPU memory."""

Kept = dict[GraphNode, Cause | None]
"""Each node, with the gap whose result it reads, if it is not plain shape arithmetic."""


def kept_on_cpu(
    graph: Graph, matches: Mapping[GraphNode, KernelMatch], runtime: Runtime, taken: Collection[GraphNode] = ()
) -> tuple[Kept, Kept]:
    """The unplaced nodes with a GPU kernel that are surely kept on the CPU, and those that may be.

    The provider has `taken` some nodes in an earlier offer.
    """
    surely = _follow(graph, matches, runtime, taken, assume_cpu=False)
    doubt = any(
        node.placement is Placement.UNKNOWN or (node in matches and matches[node].gpu and not node.memory)
        for node in graph.running
    )
    return surely, _follow(graph, matches, runtime, taken, assume_cpu=True) if doubt else surely


def _follow(
    graph: Graph,
    matches: Mapping[GraphNode, KernelMatch],
    runtime: Runtime,
    taken: Collection[GraphNode],
    assume_cpu: bool,
) -> Kept:
    """Follows CPU memory through the graph. With `assume_cpu`, every doubt favours the CPU, which keeps more nodes."""
    kept: Kept = {}
    # The runtime has one object for all omitted arguments, so None too can come to count as on the CPU.
    on_cpu: dict[Value | None, Cause | None] = {}
    for node in graph.running:
        found = matches.get(node)
        reached = [one for one in (*node.inputs, *node.captured) if one and one in on_cpu] if on_cpu else []
        gap = next(filter(None, map(on_cpu.get, reached)), None) if reached else None
        if found and found.gpu:
            if reached and _reads_only_cpu(node, graph, on_cpu, runtime, assume_cpu):
                kept[node] = gap
                on_cpu |= dict.fromkeys(node.outputs, gap)
            elif node.memory is None:
                on_cpu |= dict.fromkeys(one for one in node.outputs if assume_cpu and one and one.type in _SHAPE_TYPES)
            elif node.memory.outputs:
                on_cpu |= dict.fromkeys(
                    one for index, one in enumerate(node.outputs) if one and index in node.memory.outputs
                )
        elif node.placement is Placement.UNKNOWN and not _has_gap(node):
            if assume_cpu:
                on_cpu |= dict.fromkeys(one for one in node.outputs if one and (reached or one.type in _SHAPE_TYPES))
        elif reached and node.placement is not Placement.GPU and node not in taken:
            # A node that the provider does not take passes the choice on, whatever the size of its results.
            cause = found.cause if found else node.cause if node.placement is Placement.CPU else gap
            expands = found and found.cpu is False and node.schema and node.schema.has_function
            on_cpu |= dict.fromkeys(node.outputs, gap if expands else cause)
    return kept


def _has_gap(node: GraphNode) -> bool:
    return node.cause is not None and node.cause.kind in GAPS


def _reads_only_cpu(
    node: GraphNode, graph: Graph, on_cpu: Mapping[Value | None, object], runtime: Runtime, assume_cpu: bool
) -> bool:
    for index, value in enumerate(node.inputs):
        if value is None and runtime.overlooks_omitted_inputs:
            continue
        if value and value.type in _DEVICE_TYPES:
            return False
        if value and (value.input_of is graph if value.size is None else value.size <= SMALL):
            continue
        # An input that the kernel wants in CPU memory costs no copy, so it is no reason to move the node.
        if value not in on_cpu or (index in node.memory.inputs if node.memory else not assume_cpu):
            return False
    return True
