"""The copies between host and device that the runtime inserts."""

from collections import defaultdict
from dataclasses import dataclass

from opgap.audit.models.graph import Graph, GraphNode, Value
from opgap.audit.models.results import Cause, CauseKind, Placement
from opgap.audit.report.common import operator_name
from opgap.registry.model import CpuMemory
from opgap.registry.schemas import parameter

_ON_CPU = (Placement.CPU, Placement.CPU_PREFERRED)


@dataclass(frozen=True)
class Copy:
    value: Value
    nodes: list[GraphNode]
    """The nodes that have the value on the host: its producer, or else its readers there."""

    @property
    def causes(self) -> list[Cause]:
        """What put those nodes on the CPU. It is empty if they are all on the GPU."""
        return list(dict.fromkeys(cause for node in self.nodes if (cause := node.drawn_by or node.cause)))

    def memory_cause(self, provider: str) -> Cause:
        """Why a node on the GPU has the value on the host."""
        node = self.nodes[0]
        assert node.schema
        if self.value in node.outputs:
            text = "gives its result in CPU memory, and a node on the GPU reads it"
        else:
            name = parameter(node.schema.inputs, node.inputs.index(self.value)).name
            text = f"takes `{name}` in CPU memory, and that value is on the GPU"
        text = f"{provider}'s {operator_name(node.domain, node.op)} {text}"
        return Cause(CauseKind.MEMORY, text, node.domain, node.op, node.version)


def find_copies(main: Graph) -> list[Copy]:
    """A subgraph counts once."""
    copies = []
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
        for value, on_host in ends.items():
            if value in on_device:
                # A result on the host is copied for its producer's sake, whoever else reads it there.
                producers = [node for node, produces in on_host if produces]
                copies.append(Copy(value, producers or [node for node, _ in on_host]))
    return copies
