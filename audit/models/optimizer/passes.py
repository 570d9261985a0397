"""The optimizer's passes, in the runtime's order."""

from collections.abc import Callable, Collection

from opgap.audit.models.graph import Graph, GraphNode, descend
from opgap.audit.models.loading import Loader
from opgap.audit.models.optimizer import folding, patterns, quantization, reshapes, rules, shapes, transposes, weights
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.session import Session
from opgap.audit.models.results import GAPS, Cause, CauseKind, Placement

_MAX_ROUNDS = 10
_PASSES: list[Callable[[Editor], None]] = [
    rules.apply,
    quantization.remove_double_pairs,
    folding.share_constants,
    folding.merge_equal_nodes,
    folding.fold,
    weights.matmul_and_add,
    reshapes.fuse,
    patterns.space_to_depth,
    patterns.gelu,
    patterns.layer_normalization,
    quantization.propagate,
    quantization.quantize_weights,
    quantization.separate_dequantizers,
    quantization.quantize_where,
    transposes.optimize,
]
"""These are the basic optimizations. The others come after placement, and keep each node with its provider."""
_FIRST_ROUND_ONLY = (folding.share_constants, transposes.optimize)
_MAIN_GRAPH_ONLY = (quantization.remove_double_pairs, folding.share_constants, folding.fold)
"""Folding enters the subgraphs by itself."""
_UNKNOWN_INPUT = "a constant or a shape that opgap does not know"


class Optimizer:
    def __init__(self, loader: Loader) -> None:
        self._session = Session(loader)
        self._is_valid = True
        self._root: Editor | None = None
        """This is the optimized graph until its layout is first changed. Later rounds bring new nodes."""

    def optimize(self, main: Graph) -> None:
        # The runtime refuses an invalid model before it optimizes anything.
        self._is_valid = not any(node.cause and node.cause.kind is CauseKind.INVALID for node in descend(main.listed))
        if not self._is_valid:
            return
        for graph in main.graphs():
            # The nodes of a function's body are numbered after those of the graph that calls it.
            arrivals = list(graph.listed)
            for node in arrivals:
                self._session.number(node)
                arrivals += node.body
        root = self._root = self._open(main)
        self._run(quantization.separate_dequantizers, root)
        for count in range(_MAX_ROUNDS):
            if not any([self._run(one, root) for one in _PASSES if not count or one not in _FIRST_ROUND_ONLY]):  # noqa: C419
                break
        for editor in root.editors():
            editor.order()

    def change_layout(self, main: Graph, taken: Collection[GraphNode]) -> None:
        """The provider has `taken` these nodes for now. A graph in which it has no node is left alone."""
        root, self._root = self._root, None
        if not self._is_valid or not any(map(transposes.concerns_layout, main.graphs())):
            return
        for editor in list((root or self._open(main)).editors()):
            if any(node in taken or node.placement is Placement.GPU for node in editor.nodes):
                transposes.change_layout(editor, taken)
            editor.order()

    @property
    def added(self) -> list[GraphNode]:
        """The nodes that it has added, and not removed again."""
        return [node for node in self._session.added if node.placement is not Placement.REMOVED]

    def admit_doubts(self) -> None:
        """A node is unknown where it is not known whether anything falls back. It is enough to say so of the others."""
        session = self._session
        for node in session.may_go:
            doubt = f"whether a default session removes it depends on {_UNKNOWN_INPUT}"
            if node.placement in (Placement.CPU, Placement.NONE) and node.cause and node.cause.kind in GAPS:
                node.place(Placement.UNKNOWN, f"{node.cause.text}; {doubt}", node.cause)
            elif node.placement in (Placement.GPU, Placement.CPU_PREFERRED):
                node.reason += f"; {doubt}"
        for node, op in session.may_add.items():
            if node.placement is Placement.GPU:
                doubt = f"a default session may add a {op} that {session.runtime.provider} has no kernel for"
                doubt += f", which depends on {_UNKNOWN_INPUT}"
                node.place(Placement.UNKNOWN, doubt, Cause(CauseKind.UNKNOWN, doubt))

    def _open(self, main: Graph) -> Editor:
        root = Editor(main, self._session)
        for editor in root.editors():
            shapes.prepare(editor, is_main=editor is root)
        shapes.resolve(root)
        return root

    def _run(self, one: Callable[[Editor], None], root: Editor) -> bool:
        """Runs a pass, and tells whether it changed anything."""
        before = self._session.edits
        for editor in [root] if one in _MAIN_GRAPH_ONLY else root.editors():
            one(editor)
        if changed := self._session.edits != before:
            shapes.resolve(root)
        return changed
