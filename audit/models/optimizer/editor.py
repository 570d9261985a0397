"""One graph while it is being optimized: who reads each value, and the edits that keep that true."""

from collections.abc import Collection, Iterator, Sequence

from opgap.audit.models.graph import Graph, GraphNode, Value, descend
from opgap.audit.models.optimizer.session import Session
from opgap.audit.models.results import Placement
from opgap.registry.model import ONNX

Edge = tuple[GraphNode, int]
"""A node, and the position at which it reads a value."""
CAPTURED = -1
"""This is the position of a value that the node's subgraphs read."""


class Editor:
    def __init__(self, graph: Graph, session: Session, outer: Collection[Value] = ()) -> None:
        self.graph, self.session = graph, session
        self.outer = set(outer)
        """The values that belong to outer graphs."""
        self.nodes: dict[GraphNode, int] = {}
        self.ops: set[str] = set()
        """The operators that the graph has, or had."""
        self.inner: dict[GraphNode, list[Editor]] = {}
        self.outputs = set(filter(None, graph.outputs))
        self.stale: set[GraphNode] = set()
        """The nodes whose shapes are to be inferred again."""
        # Edges are filed by operator, so that no question about a value with many readers has to visit them all.
        self._edges: dict[Value, dict[str, dict[Edge, None]]] = {}
        self._holding_ops: set[str] = set()
        self._is_sorted = False
        for node in graph.running:
            self.insert(node)

    def editors(self) -> Iterator["Editor"]:
        yield self
        for inner in [editor for listed in self.inner.values() for editor in listed]:
            yield from inner.editors()

    def order(self) -> list[GraphNode]:
        """Sorts the graph as the runtime does, since the order decides which of two equal nodes it keeps."""
        if self._is_sorted:
            return self.graph.running
        nodes, number = self.nodes, self.nodes.__getitem__
        parents: dict[GraphNode, list[GraphNode]] = {}
        for node in nodes:
            read = (*node.inputs, *node.captured) if node.captured else node.inputs
            parents[node] = found = [one.producer for one in read if one and one.producer and one.producer in nodes]
            if len(found) > 1:
                found.sort(key=number)
        leaves = nodes.keys() - {parent for found in parents.values() for parent in found}
        stack, done = [(leaf, False) for leaf in sorted(leaves, key=number)], []
        while stack:
            node, is_ready = stack.pop()
            if is_ready:
                done.append(node)
            elif (waiting := parents.pop(node, None)) is not None:
                stack.append((node, True))
                stack += [(parent, False) for parent in waiting]
        self.graph.running, self._is_sorted = done, True
        return done

    def each(self, *ops: str) -> Iterator[GraphNode]:
        """The nodes of these operators in order, less those that are removed meanwhile."""
        wanted = self.ops.intersection(ops)
        for node in [node for node in self.order() if node.op in wanted] if wanted else ():
            if node in self.nodes and self.is_a(node, *ops):
                yield node

    def is_a(self, node: GraphNode | None, *ops: str) -> bool:
        if node is None or node.op not in ops or not self.session.is_open(node):
            return False
        return node.domain == ONNX or node.op.endswith("uantizeLinear")  # Those two have twins in com.microsoft.

    def producer(self, value: Value | None, *ops: str) -> GraphNode | None:
        """The node of this graph that computes the value, if it is one of `ops` or none is named."""
        node = value.producer if value else None
        return node if node in self.nodes and (not ops or self.is_a(node, *ops)) else None

    def parents(self, node: GraphNode) -> list[GraphNode]:
        """The producer of each input that has one."""
        return list(filter(None, map(self.producer, node.inputs)))

    def edges(self, value: Value | None, op: str | None = None) -> list[Edge]:
        by_op = self._edges.get(value, {}) if value else {}
        return list(by_op.get(op, ())) if op else [edge for edges in by_op.values() for edge in edges]

    def reading_ops(self, value: Value | None) -> Collection[str]:
        return self._edges.get(value, {}).keys() if value else ()

    def uses(self, value: Value | None, op: str | None = None) -> int:
        """How many edges leave the value, in all or for nodes of one operator."""
        if not value or not (by_op := self._edges.get(value)):
            return 0
        return len(by_op.get(op, ())) if op else sum(map(len, by_op.values()))

    def fan_out(self, node: GraphNode) -> int:
        return sum(map(self.uses, node.outputs))

    def is_result(self, node: GraphNode) -> bool:
        """Whether it computes an output of the graph."""
        return not self.outputs.isdisjoint(node.outputs)

    def captors(self, value: Value | None) -> list[GraphNode]:
        """The nodes whose subgraphs read the value."""
        ops = self._holding_ops.intersection(self.reading_ops(value)) if self.inner else ()
        return [node for op in ops for node, position in self.edges(value, op) if position == CAPTURED]

    def is_private(self, value: Value | None) -> bool:
        """Whether only this graph's own nodes see the value."""
        return value not in self.outputs and not self.captors(value)

    def only_reader(self, node: GraphNode | None, *ops: str) -> GraphNode | None:
        """The node's reader, if it is one of `ops` or none is named, and the results have no other use."""
        used = [self._edges[value] for value in node.outputs if value in self._edges] if node else []
        if not node or len(used) != 1 or len(used[0]) != 1:
            return None
        (edges,) = used[0].values()
        if len(edges) != 1 or self.is_result(node):
            return None
        ((reader, _),) = edges
        return reader if not ops or self.is_a(reader, *ops) else None

    def insert(self, node: GraphNode, inner: list["Editor"] | None = None) -> None:
        self.nodes[node] = self.session.number(node)
        self.ops.add(node.op)
        if node not in self.session.inferred_once:
            self.stale.add(node)
        for value, edge in _edges_of(node):
            self._link(value, edge)
        if node.subgraphs:
            self._holding_ops.add(node.op)
            self.inner[node] = inner or [Editor(graph, self.session, node.captured) for graph in node.subgraphs]
        self._note_edit()

    def add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        output: Value | None,
        origin: GraphNode,
        why: str,
        domain: str = ONNX,
        **attributes: int | Sequence[int] | None,
    ) -> GraphNode:
        """Adds a node, which is named after `origin`. `why` completes "a default session adds it"."""
        stem = origin.name.rpartition("/")[0] if origin.added else origin.name or origin.output_name
        node = GraphNode(f"{stem}/{op}", domain, op, {}, list(inputs), [None], origin.output_name, origin.scope, False)
        node.schema, node.added = self.session.schema(op, domain), why
        if attributes:
            self.session.set_attributes(node, **attributes)
        self.session.added.append(node)
        self.insert(node)
        self.set_output(node, 0, output)
        return node

    def renew(self, node: GraphNode) -> None:
        """The runtime makes a new node where opgap changes the old one, and a new node sorts differently."""
        del self.session.numbers[node]
        self.nodes[node] = self.session.number(node)
        self._note_edit()

    def detach(self, node: GraphNode) -> None:
        for value, edge in _edges_of(node):
            self._unlink(value, edge)
        del self.nodes[node]
        self.inner.pop(node, None)
        self._note_edit()

    def remove(self, node: GraphNode, how: str) -> None:
        """`how` completes "a default session"."""
        for editor in self.inner.get(node, ()):
            editor.clear("drops the node that holds it")
        self.detach(node)
        node.place(Placement.REMOVED, f"a default session {how}")

    def clear(self, how: str) -> None:
        for node in descend(list(self.nodes)):
            if node.placement not in (Placement.EXPANDED, Placement.REMOVED, Placement.NONE):
                node.place(Placement.REMOVED, f"a default session {how}")

    def prune(self, node: GraphNode | None, how: str) -> None:
        """Removes a node that nothing reads, and those that only it read."""
        stack = [node]
        while stack:
            node = stack.pop()
            if node and node in self.nodes and not (node.placement or self.fan_out(node) or self.is_result(node)):
                self.remove(node, how)
                stack += self.parents(node)

    def set_input(self, node: GraphNode, position: int, value: Value | None) -> None:
        node.inputs += [None] * (position + 1 - len(node.inputs))
        if old := node.inputs[position]:
            self._unlink(old, (node, position))
        if value:
            self._link(value, (node, position))
        node.inputs[position] = value
        self.stale.add(node)
        self._note_edit()

    def set_output(self, node: GraphNode, position: int, value: Value | None) -> None:
        node.outputs[position] = value
        if value:
            value.producer = node
        self.stale.add(node)
        self._note_edit()

    def take_over(self, old: Value | None, new: Value | None) -> None:
        """The node that computes `old` computes `new` in its place, and those that read `old` read `new`."""
        assert old and old.producer
        self.set_output(old.producer, old.producer.outputs.index(old), new)
        self.replace(old, new)

    def replace(self, old: Value | None, new: Value | None) -> None:
        """Every node that reads `old` reads `new`."""
        assert old and new
        for node, position in self.edges(old):
            if position != CAPTURED:
                self.set_input(node, position, new)
                continue
            self._unlink(old, (node, CAPTURED))
            self._link(new, (node, CAPTURED))
            node.captured = list(dict.fromkeys(new if one is old else one for one in node.captured))
            self._note_edit()
            for editor in self.inner[node]:
                editor.outer.add(new)
                editor.replace(old, new)

    def touch(self, value: Value) -> None:
        """More is now known of the value."""
        for node, position in self.edges(value):
            self.stale.add(node)
            for editor in self.inner[node] if position == CAPTURED else ():
                editor.touch(value)

    def release_captures(self, node: GraphNode) -> None:
        """Forgets the values that the node's subgraphs no longer read."""
        inner = self.inner[node]
        used = [one for one in node.captured if any(one in graph._edges or one in graph.outputs for graph in inner)]
        for value in set(node.captured).difference(used):
            self._unlink(value, (node, CAPTURED))
            self._note_edit()
        node.captured = used

    def _note_edit(self) -> None:
        self._is_sorted = False
        self.session.edits += 1

    def _link(self, value: Value, edge: Edge) -> None:
        self._edges.setdefault(value, {}).setdefault(edge[0].op, {})[edge] = None

    def _unlink(self, value: Value, edge: Edge) -> None:
        by_op = self._edges[value]
        del by_op[edge[0].op][edge]
        if not by_op[edge[0].op]:
            del by_op[edge[0].op]
            if not by_op:
                del self._edges[value]


def _edges_of(node: GraphNode) -> list[tuple[Value, Edge]]:
    edges = [(value, (node, position)) for position, value in enumerate(node.inputs) if value]
    return edges + [(value, (node, CAPTURED)) for value in node.captured] if node.captured else edges
