"""The rewrite rules, which each look at one node and its neighbours."""

from collections.abc import Callable

from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import weights
from opgap.audit.models.optimizer.constants import NO_END, rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature

_NUMBERS = {f"tensor({name})" for name in ("float", "float16", "double", "int32", "int64")}
_NO_EFFECT = "drops it, as it changes nothing"


def apply(editor: Editor) -> None:
    for node in editor.each(*_RULES):
        number = editor.nodes[node]
        for rule in _RULES[node.op]:
            if editor.nodes.get(node) == number:  # A node that a rule has made anew waits for the next round.
                rule(editor, node)


def _passed_on(editor: Editor, node: GraphNode) -> Value | None:
    """The input that would stand in for the node's result, if the runtime can take the node out."""
    if editor.is_result(node) or editor.uses(node.outputs[0]) != editor.fan_out(node):
        return None
    computed = [value for value in node.inputs if editor.producer(value)]
    value = computed[0] if len(computed) == 1 else node.inputs[0] if len(node.inputs) == 1 else None
    # The runtime does not rename a value in a subgraph that has, or ever had, the new name.
    subgraphs = (inner for captor in editor.captors(node.outputs[0]) for inner in editor.inner[captor])
    return None if any(value in inner.outer for inner in subgraphs) else value


def _bypass(editor: Editor, node: GraphNode, how: str = _NO_EFFECT) -> bool:
    if value := _passed_on(editor, node):
        editor.replace(node.outputs[0], value)
        editor.remove(node, how)
    return value is not None


def _identity(editor: Editor, node: GraphNode) -> None:
    if _bypass(editor, node) or editor.fan_out(node) or not editor.is_result(node):
        return
    data = node.inputs[0]
    if editor.producer(data) and data not in editor.outputs and editor.uses(data) == 1:
        editor.remove(node, _NO_EFFECT)
        editor.take_over(data, node.outputs[0])


def _dropout(editor: Editor, node: GraphNode) -> None:
    if editor.session.lists(node, 13):
        _bypass(editor, node, "drops it, as it does nothing in inference")


def _slice(editor: Editor, node: GraphNode) -> None:
    if not _passed_on(editor, node) or not all(value.is_constant for value in node.inputs[1:] if value):
        return
    starts, ends = node.integers("starts"), node.integers("ends")
    # The runtime looks at the steps only if there are axes.
    given = [editor.session.read(node.input(position), node) for position in (1, 2, 4)[: 3 if node.input(3) else 2]]
    if given[0] is not None and given[1] is not None:
        starts, ends = given[0].ravel().tolist(), given[1].ravel().tolist()
    if node.input(3) and node.input(4) and (given[2] is None or (given[2] != 1).any()):
        return
    if starts and ends and not any(starts) and min(ends) >= NO_END:
        _bypass(editor, node)


def _expand(editor: Editor, node: GraphNode) -> None:
    data, wanted = node.inputs
    if not data or data.shape is None or not _passed_on(editor, node):
        return
    shape = editor.session.read(wanted, node)
    if shape is not None and shape.ndim == 1 and 0 < shape.size <= len(data.shape):
        pairs = zip(reversed(data.shape), reversed(shape.tolist()), strict=False)
        if all(new <= 1 or old == new for old, new in pairs):
            _bypass(editor, node)


def _cast(editor: Editor, node: GraphNode) -> None:
    data, result = node.inputs[0], node.outputs[0]
    if data and result and data.type == result.type:
        _bypass(editor, node)
    elif list(editor.reading_ops(result)) == ["Shape"]:
        reader = editor.edges(result)[0][0]
        if editor.is_a(reader, "Shape") and editor.session.lists(reader, 19) and (reader.version or 0) >= 13:
            _bypass(editor, node, "drops it, as only its shape is used")


def _neutral_operand(editor: Editor, node: GraphNode) -> None:
    """This is for adding 0, multiplying by 1, and their like."""
    other, constant = node.inputs
    if other and other.is_constant and node.op in ("Add", "Mul"):
        other, constant = constant, other
    if not constant or not other or constant.size != 1 or other.is_constant or constant.type not in _NUMBERS:
        return
    if (rank(other) is not None or other.vague) and _passed_on(editor, node):
        is_neutral = editor.session.scalar(constant, node) == (node.op in ("Mul", "Div"))
        if is_neutral and other.shape is None:
            editor.session.may_go.add(node)
        elif is_neutral and len(constant.shape or ()) <= len(other.shape or ()):
            _bypass(editor, node)


def _reciprocal_times(editor: Editor, node: GraphNode) -> None:
    """(1 / a) * b becomes b / a."""
    product, one = editor.only_reader(node, "Mul"), node.inputs[0]
    if product and one and one.type in _NUMBERS and editor.session.scalar(one, product) == 1:
        editor.set_input(node, 0, product.other_input(node.outputs[0]))
        weights.absorb(editor, node, product)


def _relu_before_clip(editor: Editor, node: GraphNode) -> None:
    clip = editor.only_reader(node, "Clip")
    if clip and all(low.is_constant for low in clip.inputs[1:2] if low):
        _bypass(editor, node, "fuses it into the Clip that reads it")


def _not_before_where(editor: Editor, node: GraphNode) -> None:
    negation = editor.producer(node.inputs[0], "Not")
    if not negation or not editor.session.lists(node, 9) or not _passed_on(editor, negation):
        return
    result = negation.outputs[0]
    if list(editor.reading_ops(result)) == ["Where"]:
        for where in dict.fromkeys(reader for reader, _ in editor.edges(result)):
            _, when_true, when_false = where.inputs
            editor.set_input(where, 1, when_false)
            editor.set_input(where, 2, when_true)
        _bypass(editor, negation, "drops it, and swaps the branches of each Where that reads it")


def _pad(editor: Editor, node: GraphNode) -> None:
    """Zeros around an image become the padding of the Conv or pool that reads them."""
    session, reader = editor.session, editor.only_reader(node)
    if not session.has(Feature.FUSES_PAD) or not session.lists(node, 19) or not reader or len(node.inputs) > 3:
        return
    cast = (
        reader
        if editor.is_a(reader, "Cast") and (session.has(Feature.KNOWS_NEW_VERSIONS) or session.lists(reader, 13))
        else None
    )
    target = editor.only_reader(cast) if cast else reader
    if not target or not editor.is_a(target, "Conv", "AveragePool", "MaxPool") or not session.lists(target, 19):
        return
    if target.op == "MaxPool" and session.has(Feature.KEEPS_PAD_OF_MAX_POOL):
        return
    own = target.integers("pads") or []
    if _word(node, "mode", b"constant") != b"constant" or _word(target, "auto_pad", b"NOTSET") != b"NOTSET":
        return
    if len(target.outputs) > 1 or (
        target.op == "AveragePool" and any(own) and not target.integer("count_include_pad", 0)
    ):
        return
    if reader.inputs[0] is not node.outputs[0] or not all(value and value.is_constant for value in node.inputs[1:]):
        return
    pads = node.integers("pads")
    fill: float | None = node.attributes["value"].f if "value" in node.attributes else 0
    if node.input(1):
        pads = None if (data := session.read(node.inputs[1], node)) is None else data.ravel().tolist()
        fill = session.scalar(node.inputs[2], node) if node.input(2) else 0
    if not pads or fill != 0 or len(pads) < 4 or len(pads) % 2 or min(pads) < 0 or len(own) not in (0, len(pads) - 4):
        return
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if not any(before[:2] + after[:2]) and max(pads + own) < 2**62:
        added = before[2:] + after[2:]
        session.set_attributes(target, pads=[a + b for a, b in zip(added, own or [0] * len(added), strict=True)])
        editor.set_input(reader, 0, node.inputs[0])
        if cast and cast.outputs[0]:
            cast.outputs[0].shape = None
        editor.remove(node, f"fuses it into the {target.op} that reads it")


def _word(node: GraphNode, name: str, default: bytes) -> bytes:
    return node.attributes[name].s if name in node.attributes else default


_RULES: dict[str, list[Callable[[Editor, GraphNode], None]]] = {
    "Identity": [_identity],
    "Slice": [_slice],
    "Dropout": [_dropout],
    "Expand": [_expand],
    "Cast": [_cast],
    "Add": [_neutral_operand],
    "Sub": [_neutral_operand],
    "Mul": [_neutral_operand],
    "Div": [_neutral_operand, _reciprocal_times],
    "Relu": [_relu_before_clip],
    "Gemm": [weights.gemm_and_sum, weights.gemm_and_transposes],
    "Where": [_not_before_where],
    "Conv": [weights.conv_and_constants],
    "Pad": [_pad],
    "MatMul": [weights.matmul_and_normalization],
}
