"""The fusions of Reshape: a computed shape becomes a constant, and a run of reshaping nodes becomes one."""

from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.constants import NO_END, axes_of, is_static, lengths, rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature

_REPLACED = "replaces the shape that it helps to compute with a constant"


def fuse(editor: Editor) -> None:
    session = editor.session
    for node in editor.each("Reshape"):
        if len(node.inputs) == 2 and session.lists(node, 14) and not node.integer("allowzero", 0):  # noqa: SIM102
            if not _fix_shape(editor, node) and session.has(Feature.JOINS_RESHAPES):
                _join(editor, node)


def _fix_shape(editor: Editor, node: GraphNode) -> bool:
    """A length that is copied from the data becomes 0, and one other computed length may become -1."""
    concat = editor.producer(node.inputs[1], "Concat")
    if not concat or not editor.only_reader(concat):
        return False
    shape: list[int] = []
    for part in concat.inputs:
        if part and part.is_constant:
            if (data := editor.session.read(part, concat, *editor.parents(concat))) is None:
                return False
            shape += data.ravel().tolist()
        elif _copies_length(editor, node, part, len(shape)):
            shape.append(0)
        elif _has_one_element(editor, node, part):
            shape.append(-1)
        else:
            return False
        if shape.count(-1) > 1 or len(shape) > constants.MAX_RANK:
            return False
    parents = [parent for parent in editor.parents(concat) if editor.fan_out(parent) == 1]
    editor.set_input(node, 1, constants.from_integers(shape))
    editor.remove(concat, _REPLACED)
    for parent in parents:
        editor.prune(parent, _REPLACED)
    return True


def _unsqueezed(editor: Editor, part: Value | None) -> GraphNode | None:
    node = editor.producer(part, "Unsqueeze")
    return node if node and editor.session.lists(node, 13) and axes_of(node) == [0] else None


def _gathered(editor: Editor, part: Value | None) -> tuple[GraphNode, GraphNode] | None:
    """The Gather and the Shape, if the part is one length of a tensor."""
    unsqueeze = _unsqueezed(editor, part)
    gather = editor.producer(unsqueeze.inputs[0], "Gather") if unsqueeze else None
    shape = editor.producer(gather.inputs[0], "Shape") if gather else None
    if not gather or not shape or not editor.session.lists(shape, 15):
        return None
    return (gather, shape) if shape.integer("start", 0) == 0 and shape.integer("end", NO_END) == NO_END else None


def _copies_length(editor: Editor, node: GraphNode, part: Value | None, axis: int) -> bool:
    if not (found := _gathered(editor, part)):
        return False
    session, data, index, source = editor.session, node.inputs[0], found[0].inputs[1], found[1].inputs[0]
    if not data or not source or rank(index) not in (0, 1) or session.scalar(index) != axis:
        return False
    if source is data or (is_static(source.shape) and source.shape == data.shape):
        return True
    if session.has(Feature.MATCHES_NAMED_LENGTHS):
        pool = editor.producer(data, "GlobalAveragePool")
        if pool and pool.inputs[0] is source and axis == 0:
            return True
        ours, theirs = ((value.shape or ())[axis : axis + 1] for value in (data, source))
        if ours == theirs and ours not in ((), (None,)):
            return True
    return _is_square_projection(editor, data, source)


def _is_square_projection(editor: Editor, data: Value, source: Value) -> bool:
    """Whether the data is `source` times a square matrix, plus a bias."""
    add = editor.producer(data, "Add")
    matmul = editor.producer(add.inputs[0], "MatMul") if add else None
    if not add or not matmul or not editor.session.lists(add, 7) or not (root := editor.producer(source)):
        return False
    bias = lengths(add.inputs[1]) if add.inputs[1] and add.inputs[1].size is not None else None
    is_square = bias is not None and len(bias) == 1 and lengths(matmul.inputs[1]) == bias * 2
    return is_square and editor.producer(matmul.inputs[0]) in (None, root)


def _is_single(value: Value | None) -> bool:
    shape = lengths(value)
    return shape is not None and all(length == 1 for length in shape)


def _has_one_element(editor: Editor, node: GraphNode, part: Value | None) -> bool:
    if _is_single(part) or ((found := _gathered(editor, part)) and _is_single(found[0].inputs[1])):
        return True
    if not (unsqueeze := _unsqueezed(editor, part)):
        return False
    scalar = (editor.producer(unsqueeze.inputs[0], "Div", "Mul") or unsqueeze).inputs[0]
    return _is_single(scalar) or _is_sliced_length(editor, node, scalar)


def _is_sliced_length(editor: Editor, node: GraphNode, value: Value | None) -> bool:
    """The runtime recognizes this only where Slice has its bounds as attributes."""
    squeeze = editor.producer(value, "Squeeze")
    part = editor.producer(squeeze.inputs[0], "Slice") if squeeze else None
    shape = editor.producer(part.inputs[0], "Shape") if part else None
    if not part or not shape or shape.inputs[0] is not node.inputs[0]:
        return False
    match part.integers("starts"), part.integers("ends"):
        case [start], [end]:
            return bool(abs(end - start) == 1 or (start == -1 and end >= 2**31 - 1))
    return False


def _join(editor: Editor, node: GraphNode) -> None:
    run = [node]
    while (reader := editor.only_reader(run[-1], "Reshape", "Squeeze", "Unsqueeze")) and not reader.integer(
        "allowzero", 0
    ):
        if reader.inputs[0] is not run[-1].outputs[0] or not (result := reader.outputs[0]):
            break
        if not is_static(result.shape):
            if result.vague:
                editor.session.may_go.add(reader)
            break
        run.append(reader)
    shape = lengths(run[-1].outputs[0])
    if len(run) > 1 and shape is not None and 0 not in shape:
        for reader in run[1:]:
            editor.remove(reader, "fuses it into the Reshape before it")
        editor.set_input(node, 1, constants.from_integers(shape))
        editor.set_output(node, 0, run[-1].outputs[0])
        editor.renew(node)
