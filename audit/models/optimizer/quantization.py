"""The changes around QuantizeLinear and DequantizeLinear, which give each quantized node its own pair of them."""

from collections.abc import Sequence

from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.constants import lengths, rank
from opgap.audit.models.optimizer.editor import CAPTURED, Edge, Editor
from opgap.audit.models.optimizer.releases import Feature

Q, DQ = "QuantizeLinear", "DequantizeLinear"
_MOVING = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
"""These operators only select or move elements, so they can as well work on quantized ones."""
_INTEGERS = {f"tensor({name})" for name in ("int8", "uint8", "int16", "uint16")}
_WHY = "to keep the node beside it between quantized values"


def is_scalar(value: Value | None) -> bool:
    return lengths(value) in ([], [1])


def _has_fixed_scalars(node: GraphNode) -> bool:
    return all(value is None or (value.is_constant and is_scalar(value)) for value in node.inputs[1:])


def match(a: GraphNode, b: GraphNode) -> bool:
    """Whether two nodes have the same scale and zero point."""

    def same(x: Value | None, y: Value | None) -> bool:
        known = [one.data if one and one.is_constant else None for one in (x, y)]
        if x is y or known[0] is None or known[1] is None:
            return x is y or (None in (x, y) and any(one is not None and not one.any() for one in known))
        return known[0].tobytes() == known[1].tobytes()

    return same(a.input(1), b.input(1)) and same(a.input(2), b.input(2))


def separate_dequantizers(editor: Editor) -> None:
    for node in editor.each(DQ):
        result = node.outputs[0]
        edges = [edge for edge in editor.edges(result) if edge[1] != CAPTURED]
        edges.sort(key=lambda edge: (editor.nodes[edge[0]], edge[1]))
        for reader, position in edges[1:] if editor.is_private(result) else edges:
            assert result
            own = Value(result.type, shape=result.shape)
            copy = editor.add(DQ, node.inputs, own, node, "so that each reader has one of its own", node.domain)
            copy.attributes = node.attributes
            editor.set_input(reader, position, own)


def insert_pair(editor: Editor, value: Value, like: GraphNode, edges: Sequence[Edge | None]) -> None:
    """Quantizes a value as the node `like` does, and dequantizes it for each edge. None is the graph's output."""
    quantized = like.outputs[0] if like.op == Q else like.inputs[0]
    assert quantized
    source, packed = value, Value(quantized.type, shape=value.shape)
    if None in edges:
        assert value.producer
        editor.set_output(
            value.producer, value.producer.outputs.index(value), source := Value(value.type, shape=value.shape)
        )
    axis = like.integer("axis", 1) if "axis" in like.attributes else None
    editor.add(Q, [source, *like.inputs[1:]], packed, like, _WHY, like.domain, axis=axis)
    for edge in edges:
        unpacked = Value(value.type, shape=value.shape) if edge else value
        editor.add(DQ, [packed, *like.inputs[1:]], unpacked, like, _WHY, like.domain, axis=axis)
        if edge:
            editor.set_input(*edge, unpacked)


def remove_double_pairs(editor: Editor) -> None:
    """Q, DQ, Q, DQ becomes Q, DQ."""
    for first in editor.each(Q):
        middle = editor.only_reader(first, DQ)
        second = editor.only_reader(middle, Q)
        if not middle or not second or editor.is_result(second) or list(editor.reading_ops(second.outputs[0])) != [DQ]:
            continue
        readers = [reader for reader, _ in editor.edges(second.outputs[0])]
        pairs = [(first, middle), *((second, reader) for reader in readers)]
        if first.types[1] != second.types[1] or first.types[1][0] not in _INTEGERS:
            continue
        if all(q.input(2) and dq.input(2) and _has_fixed_scalars(q) and match(q, dq) for q, dq in pairs):
            editor.replace(second.outputs[0], first.outputs[0])
            for reader in readers:  # The pair that is left gets one scale and zero point, whichever those are.
                editor.set_input(reader, 1, first.inputs[1])
                editor.set_input(reader, 2, first.inputs[2])
            for node in (second, middle):
                editor.remove(node, "drops it, as the value is quantized twice in a row")


def propagate(editor: Editor) -> None:
    quantizers, dequantizers = list(editor.each(Q)), list(editor.each(DQ))
    for node in quantizers:
        if _has_fixed_scalars(node):
            _propagate_back(editor, node)
    for node in dequantizers:
        is_weight = node.inputs[0] and node.inputs[0].is_constant
        if _has_fixed_scalars(node) and not (is_weight and editor.session.has(Feature.LEAVES_QUANTIZED_WEIGHTS)):
            _propagate_forward(editor, node)


def _only_moves(editor: Editor, node: GraphNode | None) -> bool:
    if not node or not editor.is_a(node, *_MOVING) or not editor.session.lists(node, 21):
        return False
    return node.op != "MaxPool" or (node.version or 0) >= 12


def _propagate_back(editor: Editor, node: GraphNode) -> None:
    def is_sole(value: Value | None) -> bool:
        return not editor.producer(value) or (editor.uses(value) == 1 and value not in editor.outputs)

    value = node.inputs[0]
    while is_sole(value) and (step := editor.producer(value)) and _only_moves(editor, step):
        value = step.inputs[0]
        if not value or not is_sole(value) or editor.producer(value, DQ) or value in editor.outer:
            return
        insert_pair(editor, value, node, [(step, 0)])


def _propagate_forward(editor: Editor, node: GraphNode) -> None:
    steps = [editor.only_reader(node)]
    while steps:
        step = steps.pop()
        if not step or not _only_moves(editor, step) or not (value := step.outputs[0]):
            continue
        edges = editor.edges(value)
        ends: list[Edge | None] = [*edges, None] if value in editor.outputs else [*edges]
        is_data = step.inputs[0] and step.inputs[0].producer and step.inputs[0].producer.op == DQ
        if ends and is_data and Q not in editor.reading_ops(value) and all(edge[1] != CAPTURED for edge in edges):
            insert_pair(editor, value, node, ends)
            steps += [reader for reader, position in edges if position == 0]


def quantize_weights(editor: Editor) -> None:
    """A node between quantized values gets its float weight and bias quantized too."""
    for node in editor.each("Conv", "ConvTranspose", "Gemm") if editor.session.has(Feature.QUANTIZES_WEIGHTS) else ():
        source, weight, bias = editor.producer(node.inputs[0], DQ), node.inputs[1], node.input(2)
        if not source or not weight or not is_scalar(source.inputs[1]) or not _ends_quantized(editor, node):
            continue
        unpacking = editor.producer(weight, DQ)
        if bias and (bias.size is None or rank(bias) != 1):
            continue
        if unpacking is None and (weight.size is None or weight.type != "tensor(float)"):
            continue
        if unpacking and not (bias and _scales_each_output(node, unpacking, bias)):
            continue
        if unpacking is None:
            _dequantize(editor, node, 1, "tensor(int8)", has_zero_point=True)
        if bias:
            _dequantize(editor, node, 2, "tensor(int32)", has_zero_point=False)


def _ends_quantized(editor: Editor, node: GraphNode) -> bool:
    while step := editor.only_reader(node, "Relu", "Clip"):
        node = step
    return editor.only_reader(node, Q) is not None


def _scales_each_output(node: GraphNode, unpacking: GraphNode, bias: Value) -> bool:
    if is_scalar(scale := unpacking.inputs[1]):
        return True
    output_axis = {"Conv": 0, "ConvTranspose": 1, "Gemm": int(not node.integer("transB", 0))}[node.op]
    axis = unpacking.integer("axis", 1) % (rank(unpacking.inputs[0]) or 1)
    return lengths(scale) == lengths(bias) and not unpacking.integer("block_size", 0) and axis == output_axis


def _dequantize(editor: Editor, node: GraphNode, position: int, kind: str, has_zero_point: bool) -> None:
    """The nodes that would quantize the constant are left out, since they are folded at once."""
    value = node.inputs[position]
    assert value
    inputs = [constants.unread(kind, value.shape), constants.unread(value.type, ())]
    if has_zero_point:
        inputs.append(constants.unread(kind, ()))
    editor.add(DQ, inputs, unpacked := Value(value.type, shape=value.shape), node, _WHY)
    editor.set_input(node, position, unpacked)


def quantize_where(editor: Editor) -> None:
    """A Where between quantized values gets its scalar branch quantized too."""
    for node in editor.each("Where") if editor.session.has(Feature.QUANTIZES_WHERE) else ():
        target = editor.only_reader(node, Q)
        for position in (1, 2) if target else ():
            scalar, source = node.inputs[position], editor.producer(node.inputs[3 - position], DQ)
            if not scalar or not scalar.is_constant or rank(scalar) != 0 or scalar.type != "tensor(float)":
                continue
            if target and source and source.input(2) and all(one and one.size for one in source.inputs[1:]):  # noqa: SIM102
                if (kind := source.types[0][0]) in _INTEGERS and kind and target.types[1] == (kind,):
                    _dequantize(editor, node, position, kind, has_zero_point=True)
