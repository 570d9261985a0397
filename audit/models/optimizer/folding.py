"""Constant folding, and the merging of equal constants and equal nodes."""

import math
from collections.abc import Hashable

import numpy as np

from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import constants, shapes
from opgap.audit.models.optimizer.constants import FEW, is_static, lengths
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature
from opgap.page import code
from opgap.registry.model import ONNX

_RANDOM = {"Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_SHARED_TYPES = {f"tensor({name})" for name in ("float16", "float", "double", "int32", "int64")}
_MOST_SHARED = 8
"""Equal constants of more elements than this stay apart."""
_MAX_FOLDED_BYTES = 2**30
_FOLDED = "folds it into a constant"


def share_constants(editor: Editor) -> None:
    first: dict[Hashable, Value] = {}
    for value in dict.fromkeys(value for node in editor.order() for value in node.inputs if value and value.size):
        data = value.data if value.is_constant and value.type in _SHARED_TYPES else None
        if data is not None and data.size <= _MOST_SHARED and editor.is_private(value):
            kept = first.setdefault((value.type, data.shape, data.tobytes()), value)
            if kept is not value:
                editor.replace(value, kept)


def merge_equal_nodes(editor: Editor) -> None:
    """This is common subexpression elimination."""
    first: dict[Hashable, GraphNode] = {}
    # An output of the graph stays although it has a twin, and its readers are compared as if they read the twin.
    twins: dict[Value | None, Value | None] = {}
    settings = editor.session.settings
    for node in editor.order():
        if node.op == "DequantizeLinear" or not _is_deterministic(node):
            continue
        inputs = [twins.get(value, value) for value in node.inputs] if twins else node.inputs[:]
        while inputs and inputs[-1] is None:
            inputs.pop()
        kept = first.setdefault((node.op, node.domain, settings(node), len(node.outputs), *inputs), node)
        if kept is node or any(own and not other for own, other in zip(node.outputs, kept.outputs, strict=True)):
            continue
        for own, other in zip(node.outputs, kept.outputs, strict=True):
            if own in editor.outputs:
                twins[own] = other
            elif own:
                editor.replace(own, other)
        if not editor.is_result(node):
            editor.remove(node, f"merges it with {code(kept.label[:100])}, which computes the same")


def fold(editor: Editor) -> None:
    session = editor.session
    perhaps_constant: set[Value | None] = set()
    for node in editor.order():
        if node not in editor.nodes:
            continue
        for inner in editor.inner.get(node, ()):
            fold(inner)
        shapes.refresh(editor, node)
        if editor.is_a(node, "If"):
            _fold_if(editor, node)
        elif editor.is_a(node, "Shape") and (data := node.inputs[0]):
            if is_static(data.shape):
                _to_constants(editor, node, [shapes.shape_result(node)])
            elif data.vague:
                session.may_go.add(node)
                perhaps_constant.update(node.outputs)
        elif all(value is None or value.is_constant for value in node.inputs):
            if _can_fold(editor, node):
                _to_constants(editor, node, _results(node))
            elif node in session.may_go:
                perhaps_constant.update(node.outputs)
        elif perhaps_constant and all(not v or v.is_constant or v in perhaps_constant for v in node.inputs):
            session.may_go.add(node)
            perhaps_constant.update(node.outputs)


def _is_deterministic(node: GraphNode) -> bool:
    if node.placement or node.subgraphs:
        return False
    return node.op not in _RANDOM if node.domain == ONNX else node.op in ("QuantizeLinear", "DequantizeLinear")


def _can_fold(editor: Editor, node: GraphNode) -> bool:
    session, outputs = editor.session, list(filter(None, node.outputs))
    if not node.schema or not _is_deterministic(node) or not outputs:
        return False
    if not all(value.type.startswith("tensor(") for value in outputs):
        return False
    if node.op == "DequantizeLinear" and not _starts_constant_unit(editor, node):
        return False
    # The runtime folds a node by running the CPU's kernel.
    has_kernel = session.runtime.match(node.schema, *node.types).cpu
    if not has_kernel:
        if has_kernel is None:
            session.may_go.add(node)
        return False
    if not session.has(Feature.FOLDS_KNOWN_SIZES_ONLY) or node.op == "Unique":
        return True
    if not all(is_static(value.shape) for value in outputs):
        if any(value.vague for value in outputs):
            session.may_go.add(node)
        return False
    size = sum(math.prod(lengths(value) or ()) * constants.numpy_type(value.type).itemsize for value in outputs)
    return size <= _MAX_FOLDED_BYTES


def _starts_constant_unit(editor: Editor, node: GraphNode) -> bool:
    """A quantized weight stays so, unless one node changes it and the next quantizes it again."""
    middle = editor.only_reader(node)
    if not middle or len(middle.inputs) != 1 or len(middle.outputs) != 1 or not _is_deterministic(middle):
        return False
    return editor.only_reader(middle, "QuantizeLinear") is not None


def _results(node: GraphNode) -> list[constants.Array | None]:
    if node.op == "Size":
        data = node.inputs[0]
        return [np.array(data.size, np.int64) if data and is_static(data.shape) and (data.size or 0) < 2**63 else None]
    found = constants.evaluate(node) if node.domain == ONNX else None
    return [None] * len(node.outputs) if found is None else list(found)


def _to_constants(editor: Editor, node: GraphNode, results: list[constants.Array | None]) -> None:
    editor.remove(node, _FOLDED)
    for value, data in zip(node.outputs, results, strict=True):
        if value:
            value.shape = value.shape if data is None else data.shape
            fixed = lengths(value)
            value.producer, value.data, value.vague = None, data, fixed is None
            value.size = FEW + 1 if fixed is None else math.prod(fixed)
            editor.touch(value)
    for parent in editor.parents(node):
        editor.prune(parent, "drops it, as only its shape is used")


def _fold_if(editor: Editor, node: GraphNode) -> None:
    """Puts the branch that is taken in place of the node."""
    session = editor.session
    branches = dict(
        zip((name for name in node.attributes if name.endswith("_branch")), editor.inner.get(node, ()), strict=False)
    )
    if not session.has(Feature.FOLDS_IF) or branches.keys() != {"then_branch", "else_branch"}:
        return
    inside = [inner for branch in branches.values() for inner in branch.nodes]
    if (condition := session.scalar(node.inputs[0], node, *inside)) is None:
        return
    taken, other = (branches[f"{name}_branch"] for name in (("then", "else") if condition else ("else", "then")))
    results = taken.graph.outputs
    if len(results) != len(node.outputs) or None in results:
        return
    other.clear("drops the branch that it is in, which is never taken")
    editor.inner.pop(node)
    editor.remove(node, "replaces it with the branch that is always taken")
    for inner in taken.order():
        del session.numbers[inner]
        editor.insert(inner, taken.inner.get(inner))
    moved: dict[Value | None, Value] = {}
    for result, value in zip(results, node.outputs, strict=True):
        if value and result and result.is_constant:
            value.producer, value.size, value.shape, value.data = None, result.size, result.shape, result.data
            editor.touch(value)
        elif value and result not in moved and result and result.producer in taken.nodes:
            editor.take_over(result, value)
            moved[result] = value
        elif value:
            editor.add("Identity", [moved.get(result, result)], value, node, "to pass on a result of a branch")
