"""The runtime's choice to leave on the CPU the nodes that read only what is there already."""

from collections.abc import Mapping

from opgap.audit.models.graph import Graph, Op, Value
from opgap.audit.models.results import GAPS, Cause, Placement
from opgap.audit.models.runtime import Offer

SMALL = 100
"""The most elements in an initializer that counts as being on the CPU."""
_DEVICE_TYPES = {
    f"tensor({name})"
    for name in ("float16", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float4e2m1")
}
"""A node that reads one of these stays on the device."""
_SHAPE_TYPES = ("tensor(int32)", "tensor(int64)", "tensor(bool)")
"""A kernel whose memory types are not known may keep arguments of these types in CPU memory."""

Kept = dict[Op, Cause | None]
"""Each node, with the gap whose result it reads, if it is not plain shape arithmetic."""


def kept_on_cpu(graph: Graph, offers: Mapping[Op, Offer]) -> tuple[Kept, Kept]:
    """Among the nodes on offer that have a kernel, those that are surely kept, and those that may be."""
    surely = _follow(graph, offers, generous=False)
    doubt = any(
        op.placement is Placement.UNKNOWN or (op in offers and offers[op].gpu and not op.memory) for op in graph.ops
    )
    return surely, _follow(graph, offers, generous=True) if doubt else surely


def _follow(graph: Graph, offers: Mapping[Op, Offer], generous: bool) -> Kept:
    """With `generous`, whatever is not known is taken to favour the CPU; the choice only grows with that."""
    kept: Kept = {}
    # The runtime has one object for all omitted arguments, so None too can come to count as on the CPU.
    on_cpu: dict[Value | None, Cause | None] = {}
    for op in graph.ops:
        offer = offers.get(op)
        reached = [one for one in (*op.inputs, *op.captured) if one and one in on_cpu] if on_cpu else []
        gap = next(filter(None, map(on_cpu.get, reached)), None) if reached else None
        if offer and offer.gpu:
            if reached and _reads_only_cpu(op, graph, on_cpu, generous):
                kept[op] = gap
                on_cpu |= dict.fromkeys(op.outputs, gap)
            elif op.memory is None:
                on_cpu |= dict.fromkeys(one for one in op.outputs if generous and one and one.type in _SHAPE_TYPES)
            elif op.memory.outputs:
                on_cpu |= dict.fromkeys(
                    one for index, one in enumerate(op.outputs) if one and index in op.memory.outputs
                )
        elif op.placement is Placement.UNKNOWN and not _has_gap(op):
            if generous:
                on_cpu |= dict.fromkeys(one for one in op.outputs if one and (reached or one.type in _SHAPE_TYPES))
        elif reached and op.placement is not Placement.GPU:
            # A node that the provider does not take passes the choice on, whatever the size of its results.
            cause = offer.cause if offer else op.cause if op.placement is Placement.CPU else gap
            expands = offer and offer.cpu is False and op.schema and op.schema.has_function
            on_cpu |= dict.fromkeys(op.outputs, gap if expands else cause)
    return kept


def _has_gap(op: Op) -> bool:
    return op.cause is not None and op.cause.kind in GAPS


def _reads_only_cpu(op: Op, graph: Graph, on_cpu: Mapping[Value | None, object], generous: bool) -> bool:
    for index, value in enumerate(op.inputs):
        if value and value.type in _DEVICE_TYPES:
            return False
        if value and (value.input_of is graph if value.size is None else value.size <= SMALL):
            continue
        # An input that the kernel wants in CPU memory costs no copy, so it is no reason to move the node.
        if value not in on_cpu or (index in op.memory.inputs if op.memory else not generous):
            return False
    return True
