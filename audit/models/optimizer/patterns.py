"""The fusions that put one operator in place of its formula: Gelu, LayerNormalization and SpaceToDepth."""

import math
from collections.abc import Sequence

from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.constants import NO_END, axes_of, rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature

_GELU_TYPES = {"tensor(float16)", "tensor(float)", "tensor(double)"}
_NORM_TYPES = {*_GELU_TYPES, "tensor(bfloat16)"}
_PHASES = [(0, 0), (0, 1), (1, 0), (1, 1)]
"""SpaceToDepth stacks the pixels of a 2 by 2 block in this order."""


def _fuse(
    editor: Editor, nodes: Sequence[GraphNode], op: str, inputs: list[Value | None], blocksize: int | None = None
) -> None:
    """The last of `nodes` gives the result."""
    for node in nodes:
        editor.remove(node, f"fuses it and {len(nodes) - 1} other nodes into a {op}")
    editor.add(op, inputs, nodes[-1].outputs[0], nodes[-1], "in place of its formula", blocksize=blocksize)


def gelu(editor: Editor) -> None:
    """x * (erf(x / sqrt(2)) + 1) * 0.5, with the half applied first or last. Below opset 20 it comes later."""
    session = editor.session
    if session.opset < 20 or not session.has(Feature.FUSES_FORMULAS):
        return
    for div in editor.each("Div"):
        data = div.inputs[0]
        erf = editor.only_reader(div, "Erf")
        add = editor.only_reader(erf, "Add")
        mul = editor.only_reader(add, "Mul")
        if not data or data.type not in _GELU_TYPES or not erf or not add or not mul:
            continue
        if half := next((one for one in editor.parents(mul) if one.op == "Mul"), None):
            nodes, factor = [div, erf, add, half, mul], half.other_input(data) if editor.only_reader(half) else None
        elif data in mul.inputs and (half := editor.only_reader(mul, "Mul")):
            nodes, factor = [div, erf, add, mul, half], half.other_input(mul.outputs[0])
        else:
            continue
        operands = (div.inputs[1], math.sqrt(2)), (add.other_input(erf.outputs[0]), 1), (factor, 0.5)
        if all(_is_near(editor, value, wanted, nodes) for value, wanted in operands):
            _fuse(editor, nodes, "Gelu", [data])


def _is_near(editor: Editor, value: Value | None, wanted: float, nodes: Sequence[GraphNode]) -> bool:
    found = editor.session.scalar(value, *nodes) if rank(value) in (0, 1) else None
    if value is None or found is None:
        return False
    return math.isclose(found, float(constants.numpy_type(value.type).type(wanted)), rel_tol=1.3e-5)


def layer_normalization(editor: Editor) -> None:
    """Below opset 17 this fusion comes after placement."""
    if editor.session.opset < 17 or not editor.session.has(Feature.FUSES_FORMULAS):
        return
    for mean in editor.each("ReduceMean"):
        data = mean.inputs[0]
        if not data or data.type not in _NORM_TYPES or not (nodes := _normalization(editor, mean)):
            continue
        *_, mul, add = nodes
        scale, bias = (next((one for one in reversed(node.inputs) if rank(one) == 1), None) for node in (mul, add))
        if not scale or not bias or constants.lengths(scale) != constants.lengths(bias):
            continue
        cast = editor.producer(data, "Cast")
        if cast and editor.session.lists(cast, 19) and not editor.is_result(cast):  # noqa: SIM102
            if editor.uses(data) == 1 + editor.fan_out(mean):
                nodes, data = [cast, *nodes], cast.inputs[0]
        _fuse(editor, nodes, "LayerNormalization", [data, scale, bias])


def _normalization(editor: Editor, mean: GraphNode) -> list[GraphNode] | None:
    """The nodes of (x - mean) / sqrt(mean((x - mean) ** 2) + epsilon) * scale + bias, with any casts among them."""
    data = mean.inputs[0]
    if editor.is_result(mean) or editor.fan_out(mean) not in (1, 2):
        return None
    subs = [reader for reader, _ in editor.edges(mean.outputs[0])]
    if not all(editor.is_a(sub, "Sub") and data in sub.inputs and not editor.is_result(sub) for sub in subs):
        return None
    centred, nodes = subs, [mean, *subs]
    if len(subs) == 1 and (cast := _cast_after(editor, subs[0])):
        centred, nodes = [cast], [*nodes, cast]
    if sum(map(editor.fan_out, centred)) != 2 or any(map(editor.is_result, centred)):
        return None
    div = next((reader for one in centred for reader, _ in editor.edges(one.outputs[0], "Div")), None)
    if not div or not editor.is_a(div, "Div"):
        return None
    chain = [div]
    for op in ("Sqrt", "Add", "ReduceMean", "Pow"):
        parent = next((one for one in editor.parents(chain[-1]) if editor.is_a(one, op)), None)
        if not parent or not editor.only_reader(parent):
            return None
        chain.append(parent)
    before = editor.parents(chain[-1])
    cast = next((one for one in before if one.op == "Cast" and one not in centred), None)
    if not (editor.only_reader(cast) if cast else set(before) & set(centred)):
        return None
    nodes += [*chain, *filter(None, [cast])]
    last = _cast_after(editor, div)
    mul = editor.only_reader(last or div, "Mul")
    add = editor.only_reader(mul, "Add")
    if not mul or not add or not all(kind in _NORM_TYPES for one in (chain[-1], mul) for kind in one.types[0]):
        return None
    last_axis = [[-1], [dims - 1]] if (dims := rank(data) or 0) > 1 else [[-1]]
    if axes_of(mean) not in last_axis or axes_of(chain[3]) not in last_axis:
        return None
    nodes += [*filter(None, [last]), mul, add]
    return nodes if len(set(nodes)) == len(nodes) else None


def _cast_after(editor: Editor, node: GraphNode) -> GraphNode | None:
    cast = editor.only_reader(node, "Cast")
    return cast if editor.session.lists(cast, 19) else None


def space_to_depth(editor: Editor) -> None:
    """Four Slices that each take one pixel of every 2 by 2 block, and their Concat, as in YOLO's Focus layer."""
    if not editor.session.has(Feature.FUSES_SPACE_TO_DEPTH):
        return
    for concat in editor.each("Concat"):
        if len(concat.inputs) != 4 or concat.integer("axis", 0) not in (1, -3):
            continue
        slices = [one for one in editor.parents(concat) if editor.is_a(one, "Slice") and editor.only_reader(one)]
        data = slices[0].inputs[0] if len(slices) == 4 else None
        if not data or not data.shape or len(data.shape) != 4 or data.type not in ("tensor(float)", "tensor(double)"):
            continue
        phases = [_phase(one, data) for one in slices]
        if phases == _PHASES:
            _fuse(editor, [*slices, concat], "SpaceToDepth", [data], blocksize=2)
        elif set(phases) == set(_PHASES) and isinstance(channels := data.shape[1], int):
            result, stacked = concat.outputs[0], Value(data.type)
            editor.set_output(concat, 0, stacked)
            _fuse(editor, [*slices, concat], "SpaceToDepth", [data], blocksize=2)
            order = constants.unread("tensor(int64)", (4 * channels,))
            editor.add("Gather", [stacked, order], result, concat, "to reorder the channels of a SpaceToDepth", axis=1)


def _phase(node: GraphNode, data: Value) -> tuple[int, int] | None:
    """The row and the column within each block, if the Slice takes every second row and column."""
    starts, ends, axes, steps = (axes_of(node, position) if node.input(position) else None for position in (1, 2, 3, 4))
    if node.inputs[0] is not data or not data.shape or not starts or not ends or not steps:
        return None
    first, stride = [0] * 4, [1] * 4
    for axis, start, end, step in zip(axes or range(4), starts, ends, steps, strict=False):
        if not -4 <= axis < 4 or end < (length if isinstance(length := data.shape[axis], int) else NO_END):
            return None
        first[axis], stride[axis] = start, step
    return (first[2], first[3]) if first[:2] == [0, 0] and stride == [1, 1, 2, 2] else None
