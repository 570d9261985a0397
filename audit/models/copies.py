"""The copies between host and device that the runtime inserts."""

from collections import Counter, defaultdict

from opgap.audit.models.graph import Graph, GraphNode, Value
from opgap.audit.models.results import Cause, Placement
from opgap.registry.model import CpuMemory

_ON_CPU = (Placement.CPU, Placement.CPU_PREFERRED)


def count_copies(main: Graph) -> tuple[int, Counter[Cause]]:
    """How many values are copied, and how many of those each cause has a part in. A subgraph counts once."""
    total, by_cause = 0, Counter[Cause]()
    for graph in main.graphs():
        ends: dict[Value, list[tuple[GraphNode, bool]]] = defaultdict(list)
        on_device: set[Value] = set()
        for node in graph.running:
            if node.placement is Placement.GPU or node.placement in _ON_CPU:
                memory = node.memory or CpuMemory()
                for values, in_cpu_memory in ((node.inputs, memory.inputs), (node.outputs, memory.outputs)):
                    for index, value in enumerate(values):
                        # An initializer is stored on both sides.
                        if value and value.size is None:
                            if node.placement is Placement.GPU and index not in in_cpu_memory:
                                on_device.add(value)
                            else:
                                ends[value].append((node, node is value.producer))
        for value in on_device & ends.keys():
            total += 1
            # A result on the host is copied for its producer's sake, whoever else reads it there.
            blamed = [node for node, produces in ends[value] if produces] or [node for node, _ in ends[value]]
            by_cause.update({cause for node in blamed if (cause := node.drawn_by or node.cause)})
    return total, by_cause
