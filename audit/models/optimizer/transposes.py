"""The transpose optimizer, which moves Transposes down the graph where that pays, and the layout transformer."""

from collections.abc import Collection
from itertools import chain, islice

from opgap.audit.models.graph import Graph, GraphNode, Value
from opgap.audit.models.optimizer import constants, quantization
from opgap.audit.models.optimizer.constants import rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.pushing import HANDLERS, Handler, Push
from opgap.audit.models.optimizer.quantization import DQ, Q
from opgap.audit.models.optimizer.releases import Feature
from opgap.audit.models.optimizer.transposing import Perm, Transposer, channels_last, inverse, perm_of
from opgap.audit.models.runtime import OLDEST_LAYOUT_OPSET
from opgap.registry.model import ONNX

_IMAGE_OPERATORS = {
    *("AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace", "FusedConv"),
    *("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "GridSample", "InstanceNormalization", "LpPool", "LRN"),
    *("MaxPool", "MaxUnpool", "QLinearConv", "Resize", "SpaceToDepth"),
}
_CONTRIB = (Q, DQ, "FastGelu", "Gelu", "QuickGelu")
"""The optimizer handles these operators in com.microsoft too."""
_MOST_AHEAD = 32
"""No more permutations than these are remembered for a value, which keeps the time linear."""
_UNKNOWN_RANK = 5
"""A tensor of unknown shape costs as much to transpose as one with this many axes."""


def optimize(editor: Editor) -> None:
    if editor.session.opset >= OLDEST_LAYOUT_OPSET:
        _Optimizer(Transposer(editor, "as it moves a Transpose"), favours_layout=False).run()


def concerns_layout(graph: Graph) -> bool:
    return any(node.op in _IMAGE_OPERATORS or node.op in ("Transpose", DQ) for node in graph.running)


def change_layout(editor: Editor, taken: Collection[GraphNode]) -> None:
    """Puts each image operator that the provider has taken between two Transposes, and then cancels what it can."""
    session = editor.session
    runtime = session.runtime
    tool = Transposer(editor, f"as {runtime.provider} wants the channels last")
    for node in editor.order():
        if node.op not in _IMAGE_OPERATORS or node not in taken or node.op in runtime.behaviour.keeps_layout:
            continue
        data, dims = node.inputs[0], rank(node.inputs[0])
        if (
            dims is None
            and node.op in ("Conv", "ConvTranspose", "FusedConv")
            and session.has(Feature.TAKES_RANK_FROM_WEIGHTS)
        ):
            dims = rank(node.inputs[1])
        if dims is not None and dims >= 2:
            tool.transpose_input(node, 0, channels_last(dims))
            tool.transpose_outputs(node, inverse(channels_last(dims)), only_first=True)
            session.channels_last.add(node)
            editor.renew(node)
        elif data:
            session.suspect_adding(node, "Transpose", data.type)
    _Optimizer(tool, favours_layout=True).run()


class _Optimizer:
    def __init__(self, tool: Transposer, favours_layout: bool) -> None:
        self.tool, self.editor, self.favours_layout = tool, tool.editor, favours_layout
        self._ahead: dict[Value | None, set[Perm | None]] = {}
        """For a value from which a Transpose can be pushed on until it meets others, the permutations of those."""
        self._passable: dict[Value | None, bool] = {}

    def run(self) -> None:
        editor, order = self.editor, self.editor.order()
        if "Transpose" in editor.ops:
            for node in reversed(order):
                self._look_ahead(node)
            for node in order:
                if node in editor.nodes and editor.session.is_open(node):
                    self._visit(node)
        if any(node.op == DQ for node in order):
            self._mend_quantized_units()

    def _look_ahead(self, node: GraphNode) -> None:
        if node.op == "Transpose":
            self._ahead.setdefault(node.input(0), set()).add(perm_of(node))
        elif (found := [self._ahead[one] for one in node.outputs if one in self._ahead]) and (
            handler := self._handler(node)
        ):
            perms = set(islice(chain(*found), _MOST_AHEAD))
            for position in handler.positions(node) if handler.transposes_outputs else ():
                self._ahead.setdefault(node.input(position), set()).update(perms)

    def _meets_transpose(self, value: Value | None, perm: Perm) -> bool:
        """Whether a Transpose that is added on this result is expected to go away again."""
        editor = self.editor
        if value not in self._ahead or not editor.session.has(Feature.WEIGHS_BRANCHES):
            return value in self._ahead
        has_one_reader = editor.uses(value) <= 2 and len({reader for reader, _ in editor.edges(value)}) == 1
        return editor.is_private(value) and (has_one_reader or inverse(perm) in self._ahead[value])

    def _handler(self, node: GraphNode) -> Handler | None:
        session, handler = self.editor.session, HANDLERS.get(node.op)
        if not handler or node in session.channels_last or (handler.needs and not session.has(handler.needs)):
            return None
        return handler if node.domain == ONNX or node.op in _CONTRIB else None

    def _visit(self, node: GraphNode) -> None:
        sources = [(position, found) for position, one in enumerate(node.inputs) if (found := self.tool.source(one))]
        if not sources or not (handler := self._handler(node)):
            return
        positions, before = handler.positions(node), self.editor.session.edits
        tried = set()
        for position, (transpose, perm) in sources:
            if position in positions and perm not in tried and self.editor.session.edits == before:
                tried.add(perm)
                if self._pays(node, handler, perm):
                    handler.push(Push(self.tool, transpose, node, perm, positions))

    def _pays(self, node: GraphNode, handler: Handler, perm: Perm) -> bool:
        layouts = (last := channels_last(len(perm))), inverse(last)
        if node.op == "Transpose" or (self.favours_layout and node.op != "Concat" and perm in layouts):
            return True
        cost = sum(self._cost(node.inputs[position], perm) for position in handler.positions(node))
        if (
            cost < 0
            and handler.transposes_outputs
            and not any(self._meets_transpose(one, perm) for one in node.outputs)
        ):
            cost += max(map(_weight, node.outputs))
        return cost < 0

    def _cost(self, value: Value | None, perm: Perm) -> int:
        """What it costs to undo `perm` on an input. It is negative if a Transpose goes away."""
        if value is None or value.is_constant or self.tool.weight_behind(value):
            return 0
        behind = value
        if unpacking := self.editor.producer(value, DQ):
            squeeze = self.editor.producer(unpacking.inputs[0], "Squeeze")
            behind = (squeeze or unpacking).inputs[0] or value
        if not (source := self.tool.source(behind)):
            return _weight(value)
        return -_weight(value) if source[1] == perm and self._can_pass_on(behind) else 0

    def _can_pass_on(self, value: Value) -> bool:
        """Whether every reader has a handler. Those that have none stay, so the answer does too."""
        if value not in self._passable:
            readers = (reader for reader, _ in self.editor.edges(value))
            self._passable[value] = value not in self.editor.outputs and all(map(self._handler, readers))
        return self._passable[value]

    def _mend_quantized_units(self) -> None:
        """Moving Transposes leaves some without a DequantizeLinear before them, or a QuantizeLinear after them."""
        editor = self.editor
        for node in editor.each("Transpose", "Squeeze"):
            data, result = node.inputs[0], node.outputs[0]
            if data and result and data.is_constant and data not in editor.outer and editor.uses(result):
                editor.replace(result, constants.unread(result.type, result.shape))
                if not editor.is_result(node):
                    editor.remove(node, "folds it into a constant")
        for node in editor.each(Q, "Transpose"):
            data, result = node.inputs[0], node.outputs[0]
            unpacking = editor.producer(data, DQ)
            if node.op == Q:
                if unpacking:
                    self._drop_empty_unit(unpacking, node)
            elif unpacking:
                if editor.uses(result) <= 1 and Q not in editor.reading_ops(result):
                    self.tool.complete_unit(unpacking)
            elif data and (packing := editor.only_reader(node, Q)) and editor.producer(data) and editor.uses(data) == 1:
                quantization.insert_pair(editor, data, packing, [None])

    def _drop_empty_unit(self, unpacking: GraphNode, packing: GraphNode) -> None:
        editor, data, result = self.editor, unpacking.inputs[0], packing.outputs[0]
        if not editor.only_reader(unpacking) or unpacking.types[0][0] != packing.types[1][0]:
            return
        is_last = result in editor.outputs and not editor.uses(result)
        fits = editor.only_reader(editor.producer(data)) if is_last else editor.only_reader(packing)
        if fits and quantization.match(unpacking, packing):
            for node in (unpacking, packing):
                editor.remove(node, "drops it, as the value is quantized again at once")
            if is_last:
                editor.take_over(data, result)
            else:
                editor.replace(result, data)


def _weight(value: Value | None) -> int:
    return _UNKNOWN_RANK if value is None or value.shape is None else sum(length != 1 for length in value.shape)
