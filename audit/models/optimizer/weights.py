"""The fusions into a Conv or a Gemm."""

import math

from opgap.audit.models.graph import Dims, GraphNode, Value
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.constants import lengths, rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature

_FLOATS = ("tensor(float)", "tensor(float16)", "tensor(double)")
_GEMM_TYPES = ("tensor(float)", "tensor(float16)", "tensor(bfloat16)")


def absorb(editor: Editor, node: GraphNode, reader: GraphNode) -> None:
    """The node takes over the work and the result of its reader."""
    editor.remove(reader, f"fuses it into the {node.op} before it")
    editor.set_output(node, 0, reader.outputs[0])


def _are_weights(values: list[Value | None], kind: str) -> bool:
    return kind in _FLOATS and all(value and value.is_constant and value.type == kind for value in values)


def conv_and_constants(editor: Editor, node: GraphNode) -> None:
    """An Add, a Mul and a BatchNormalization with constants, in that order, go into the weights."""
    weight = node.inputs[1]
    shape = lengths(weight) or []
    if not weight or len(shape) < 3 or not editor.session.lists(node, 11):
        return
    for op in ("Add", "Mul", "BatchNormalization"):
        reader = editor.only_reader(node, op)
        if not reader or not _are_weights([*node.inputs[1:], *reader.inputs[1:]], weight.type):
            continue
        if op == "BatchNormalization":
            fits = not any(reader.outputs[1:]) and all(lengths(one) == shape[:1] for one in reader.inputs[1:])
        else:
            per_channel = [shape[0], *[1] * (len(shape) - 2)]
            fits = lengths(reader.inputs[1]) in (per_channel, [1, *per_channel], *([[]] if op == "Mul" else []))
        if fits and (reader.version or 0) >= 7:
            if op != "Add":
                editor.set_input(node, 1, constants.unread(weight.type, weight.shape))
            if op != "Mul" or node.input(2):
                editor.set_input(node, 2, constants.unread(weight.type, (shape[0],)))
            absorb(editor, node, reader)


def _is_same(a: int | str | None, b: int | str | None) -> bool:
    return a is not None and a == b


def _is_bias(bias: Dims | None, rows: int | str | None, columns: int | str | None) -> bool:
    """Whether Gemm can add a tensor of this shape."""
    if bias is None or len(bias) != 2:
        return bias is not None and len(bias) == 1 and _is_same(bias[0], columns)
    if _is_same(bias[1], columns):
        return bias[0] == 1 or _is_same(bias[0], rows)
    return bias[1] == 1 and _is_same(bias[0], rows)


def gemm_and_sum(editor: Editor, node: GraphNode) -> None:
    total, result = editor.only_reader(node, "Sum"), node.outputs[0]
    if not total or len(total.inputs) != 2 or len(node.inputs) != 2 or not editor.session.lists(node):
        return
    bias = total.other_input(result)
    if bias and result and result.shape and len(result.shape) == 2 and _is_bias(bias.shape, *result.shape):
        editor.set_input(node, 2, bias)
        absorb(editor, node, total)
        editor.renew(node)


def gemm_and_transposes(editor: Editor, node: GraphNode) -> None:
    session = editor.session
    if editor.fan_out(node) > 1 or not session.lists(node):
        return

    def swaps_axes(transpose: GraphNode | None) -> bool:
        return transpose is not None and session.lists(transpose, 13) and transpose.integers("perm") in (None, [1, 0])

    def feeds_only_gemms(value: Value | None) -> GraphNode | None:
        transpose = editor.producer(value, "Transpose")
        fits = swaps_axes(transpose) and value not in editor.outputs
        return transpose if fits and list(editor.reading_ops(value)) == ["Gemm"] else None

    flags = [node.integer("transA", 0), node.integer("transB", 0)]
    before = session.edits
    for position, transpose in enumerate([feeds_only_gemms(value) for value in node.inputs[:2]]):
        if transpose:
            editor.set_input(node, position, transpose.inputs[0])
            flags[position] = int(not flags[position])
            if not editor.fan_out(transpose):
                editor.remove(transpose, "fuses it into the Gemm that reads it")
    after = editor.only_reader(node, "Transpose")
    if after and len(node.inputs) == 2 and swaps_axes(after):
        a, b = node.inputs
        editor.set_input(node, 0, b)
        editor.set_input(node, 1, a)
        flags = [int(not flags[1]), int(not flags[0])]
        absorb(editor, node, after)
    if session.edits != before:
        session.set_attributes(node, transA=flags[0], transB=flags[1])
        editor.renew(node)


def matmul_and_normalization(editor: Editor, node: GraphNode) -> None:
    (data, weight), last = node.inputs, node
    if not weight or not weight.is_constant or rank(data) != 2 or len(shape := lengths(weight) or []) != 2:
        return
    axis: int | None = 1
    while (step := editor.only_reader(last, "Reshape", "Transpose")) and editor.session.lists(step, 19):
        last, axis = step, None if axis is None else _axis_after(step, axis)
    if axis != 1 and editor.session.has(Feature.CHECKS_CHANNELS_OF_NORMALIZATION):
        return
    norm = editor.only_reader(last, "BatchNormalization")
    if not norm or any(norm.outputs[1:]) or not _are_weights([weight, *norm.inputs[1:]], weight.type):
        return
    if all(lengths(one) == shape[1:] for one in norm.inputs[1:]):
        scaled, bias = constants.unread(weight.type, weight.shape), constants.unread(weight.type, (shape[1],))
        editor.remove(node, "fuses it and a BatchNormalization into a Gemm")
        editor.remove(norm, "fuses it and a MatMul into a Gemm")
        why = "in place of a MatMul and a BatchNormalization"
        gemm = editor.add("Gemm", [data, scaled, bias], node.outputs[0], node, why)
        editor.set_output(gemm if last is node else last, 0, norm.outputs[0])


def _axis_after(node: GraphNode, axis: int) -> int | None:
    """Where a Reshape or a Transpose puts an axis, if that stays whole."""
    before, after = (value.shape or () if value else () for value in (node.inputs[0], node.outputs[0]))
    if node.op == "Transpose":
        perm = node.integers("perm") or list(reversed(range(len(before))))
        return perm.index(axis) if axis in perm else None

    def span(shape: Dims, start: int) -> tuple[int, int] | None:
        """An axis's length and stride."""
        rest = [length for length in shape[start:] if isinstance(length, int)]
        return (rest[0], math.prod(rest[1:])) if 0 < len(rest) == len(shape) - start else None

    return next((new for new in range(len(after)) if span(after, new) and span(after, new) == span(before, axis)), None)


def matmul_and_add(editor: Editor) -> None:
    """The two become a Gemm, between two Reshapes unless the data is a matrix."""
    session = editor.session
    attention: set[GraphNode] = set()
    for node in editor.each("MatMul"):
        add, (data, weight) = editor.only_reader(node, "Add"), node.inputs
        if not add or (add.version or 0) < 7 or not data or not weight or data.type not in _GEMM_TYPES:
            continue
        bias, columns = add.other_input(node.outputs[0]), weight.shape[-1] if weight.shape else None
        if not bias or rank(weight) != 2:
            continue
        if rank(data) == 2 and data.shape:
            if _is_bias(bias.shape, data.shape[0], columns):
                _to_gemm(editor, node, add, bias, None)
        elif session.has(Feature.RESHAPES_FOR_GEMM) and not _is_attention(editor, node, add, attention):
            if lengths(weight) is None or bias.shape != (columns,):
                continue
            if (shape := lengths(data)) and math.prod(shape[:-1]) < 2**63:
                _to_gemm(editor, node, add, bias, shape)
            elif data.vague:
                session.may_go.update((node, add))
                session.suspect_adding(node, "Reshape", data.type, "tensor(int64)")


def _to_gemm(editor: Editor, node: GraphNode, add: GraphNode, bias: Value, shape: list[int] | None) -> None:
    (data, weight), result = node.inputs, add.outputs[0]
    editor.remove(node, "fuses it and the Add after it into a Gemm")
    editor.remove(add, "fuses it and the MatMul before it into a Gemm")
    if shape:
        why = "around the Gemm that it makes of a MatMul and an Add"
        rows, (inner, columns) = math.prod(shape[:-1]), lengths(weight) or []
        matrix, product = Value(bias.type, shape=(rows, inner)), Value(bias.type, shape=(rows, columns))
        editor.add("Reshape", [data, constants.from_integers([rows, inner])], matrix, node, why)
        editor.add("Reshape", [product, constants.from_integers([*shape[:-1], columns])], result, add, why)
        data, result = matrix, product
    editor.add("Gemm", [data, weight, bias], result, node, "in place of a MatMul and an Add")


def _is_attention(editor: Editor, node: GraphNode, add: GraphNode, found: set[GraphNode]) -> bool:
    """The runtime saves the projections of an attention block for a later fusion. `found` has the blocks so far."""
    data = node.inputs[0]
    norm = editor.producer(data)
    if norm in found or add in found:
        return True
    if not norm or norm.op != "LayerNormalization" or not set(editor.reading_ops(data)) <= {"Add", "MatMul", "Shape"}:
        return False
    if editor.uses(data, "Add") != 1 or editor.uses(data, "MatMul") != 3:
        return False
    output = editor.producer(editor.edges(data, "Add")[0][0].other_input(data), "Add")
    if output:
        found.update((norm, output))
    return output is not None
