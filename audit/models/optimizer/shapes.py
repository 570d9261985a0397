"""Shapes, as far as the runtime infers them. It asks ONNX's schemas, and so does this module."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import onnx

from opgap.audit.meaning import REDUCTIONS
from opgap.audit.models import functions, inference
from opgap.audit.models.graph import UNTYPED, Dims, GraphNode, Value, text
from opgap.audit.models.optimizer import constants, contrib
from opgap.audit.models.optimizer.constants import MAX_RANK, is_static, lengths
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.releases import Feature
from opgap.audit.models.optimizer.session import Session
from opgap.registry.model import ONNX

Shapes = Sequence[Dims | None]
"""The shape of each output. The list ends before those that only the runtime can infer."""

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Cos Cosh Erf Exp Floor HardSigmoid
HardSwish Identity IsInf IsNaN LeakyRelu Log Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
Softsign Sqrt Tan Tanh ThresholdedRelu"""
UNARY = frozenset(_UNARY.split())
"""These operators work on each element of their first input."""
_SIZED_BY_ELEMENTS = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Expand", "OneHot", "Reshape", "Split", "Squeeze"), (1,)),
    **dict.fromkeys(("SplitToSequence", "Tile", "TopK", "Unsqueeze", "Upsample"), (1,)),
    **dict.fromkeys(REDUCTIONS.split(), (1,)),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}
"""The inputs whose elements decide the shape of the result."""
_DIVISORS = {"blocksize", "dilations", "group", "kv_num_heads", "num_outputs", "q_num_heads", "strides"}
"""Some releases of onnx divide by these attributes unchecked, which would end the process."""
_PROPAGATING = {"Add", "Cast", "Concat", "Div", "Gather", "Mul", "Shape", "Squeeze", "Sub", "Unsqueeze"}


def prepare(editor: Editor, is_main: bool) -> None:
    """Gives each new value what the file says of it."""
    for values in (editor.outputs, *((*node.inputs, *node.outputs, *node.captured) for node in editor.nodes)):
        for value in values:
            if value and (value.stored is not None or value.declared is not None):
                if value.declared is not None:
                    value.shape = _dims(value.declared)
                if value.is_constant or value.shape is None:
                    constants.load(value)
                if value.input_of:
                    value.data = None
                    if is_main:
                        editor.session.free_lengths.update(one for one in value.shape or () if isinstance(one, str))
                value.stored = value.declared = None


def resolve(editor: Editor) -> None:
    """Infers the shapes that an edit may have changed."""
    if editor.stale or editor.inner:
        for node in editor.order():
            if node in editor.stale or node.subgraphs:
                refresh(editor, node)
        editor.stale.intersection_update(editor.nodes)


def refresh(editor: Editor, node: GraphNode) -> None:
    if node not in editor.stale and not node.subgraphs:
        return
    editor.stale.discard(node)
    session = editor.session
    if node in session.channels_last or (_is_settled(session, node) and not node.subgraphs):
        return
    session.inferred_once.add(node)
    found = _of_subgraphs(editor, node) if node.subgraphs else _inferred(session, node)
    is_vague = _reads_vague(node)
    for position, value in enumerate(node.outputs):
        shape = found[position] if position < len(found) else None
        vague = is_vague or (position >= len(found) and _may_be_static(node.input(0)))
        if value:
            before = value.shape, value.vague
            if shape is not None and shape != value.shape:
                if value.shape is not None and _conflict(shape, value.shape):
                    # The runtime forgets both claims, and takes its own when it next resolves the graph.
                    editor.stale.add(node)
                    value.shape = _union(shape, value.shape)
                else:
                    value.shape = _merged(shape, value.shape)
            value.vague = vague and not is_static(value.shape) and session.free_lengths.isdisjoint(value.shape or ())
            if before != (value.shape, value.vague):
                editor.touch(value)
    if session.has(Feature.PROPAGATES_DATA) and node.op in _PROPAGATING:
        _propagate(editor, node)


def _is_settled(session: Session, node: GraphNode) -> bool:
    """Whether inference could add nothing. The shapes that the file declares are checked once."""
    if node.op in _PROPAGATING or not (node.added or node in session.inferred_once):
        return False
    return all(value is None or is_static(value.shape) for value in node.outputs)


def shape_result(node: GraphNode) -> constants.Array | None:
    """The result of a Shape node, if the lengths that it gives are fixed."""
    shape = node.inputs[0].shape if node.inputs[0] else None
    part = None if shape is None else shape[node.integer("start", 0) : node.integer("end", len(shape))]
    return np.array(part, np.int64) if is_static(part) else None


def _propagate(editor: Editor, node: GraphNode) -> None:
    """The runtime follows the fixed part of a shape through some arithmetic, though it folds none of it."""
    result = node.outputs[0]
    if result is None or result.data is not None or node.domain != ONNX or node.placement:
        return
    if node.op == "Shape":
        result.data = shape_result(node)
    else:
        followed = node.inputs[:1] if node.op in ("Gather", "Squeeze", "Unsqueeze") else node.inputs
        if all(one and one.data is not None and not one.is_constant for one in followed):
            found = constants.evaluate(node) if result.type == "tensor(int64)" else None
            result.data = found[0] if found else None
    if result.data is not None:
        editor.touch(result)


def _reads_vague(node: GraphNode) -> bool:
    for position in _SIZED_BY_ELEMENTS.get(node.op, ()):
        if (value := node.input(position)) and value.is_constant and value.data is None:
            return True
    if node.subgraphs and any(value and value.vague for graph in node.subgraphs for value in graph.outputs):
        return True
    return any([value.vague for value in node.inputs if value])  # noqa: C419


def _may_be_static(data: Value | None) -> bool:
    """An operator that opgap cannot infer is taken to give no fixed shape for data that has none."""
    return data is None or is_static(data.shape)


def _inferred(session: Session, node: GraphNode) -> Shapes:
    schema = node.schema
    if schema is None:
        return []
    if node.op in UNARY and node.domain == ONNX and node.inputs[0]:
        return [node.inputs[0].shape]
    sizing = [node.input(position) for position in _SIZED_BY_ELEMENTS.get(node.op, ())]
    key = (
        schema,
        session.settings(node),
        *[one and (one.type, one.shape) for one in node.inputs],
        *[None if one is None or one.data is None else one.data.tobytes() for one in sizing],
        *[one is None for one in node.outputs],
    )
    if key not in session.inferred:
        standard = node if functions.is_defined(schema) else contrib.as_standard(session, node)
        session.inferred[key] = _ask_onnx(standard, sizing) if standard else contrib.shapes(node)
    return session.inferred[key]


def _ask_onnx(node: GraphNode, sizing: Sequence[Value | None]) -> Shapes:
    assert node.schema
    definition = inference.onnx_schema(node.domain, node.op, node.schema.version)
    assert definition
    if not definition.has_type_and_shape_inference_function or UNTYPED in node.types[0] or _is_unsafe(node, sizing):
        return []
    proto = inference.example(node.schema, node.attributes, *node.types)
    named = [(name, value) for name, value in zip(proto.input, node.inputs, strict=True) if value]
    data = {name: onnx.numpy_helper.from_array(v.data) for name, v in named if v.data is not None and v in sizing}
    try:
        types = {name: _type_proto(value.type, value.shape) for name, value in named}
        found = onnx.shape_inference.infer_node_outputs(definition, proto, types, data)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError, IndexError):
        return []
    return [_dims(found[name]) if name in found else None for name in proto.output]


def _is_unsafe(node: GraphNode, sizing: Sequence[Value | None]) -> bool:
    """Whether inference might divide by zero, or make a shape with billions of axes."""
    for name in _DIVISORS.intersection(node.attributes):
        attribute = node.attributes[name]
        if not all(0 < number < 2**24 for number in attribute.ints or [attribute.i]):
            return True
    return node.op != "Split" and any(max(lengths(value) or [0]) > 2 * MAX_RANK for value in sizing)


def _of_subgraphs(editor: Editor, node: GraphNode) -> Shapes:
    for inner in editor.inner[node]:
        resolve(inner)
    editor.release_captures(node)
    results = [[one.shape if one else None for one in graph.outputs] for graph in node.subgraphs]
    if (node.domain, node.op, len(results)) == (ONNX, "If", 2):
        return [None if a is None or b is None else _union(a, b) for a, b in zip(*results, strict=False)]
    if (node.domain, node.op, len(results)) == (ONNX, "Loop", 1):
        carried = max(len(node.inputs) - 2, 0)
        return [*[None] * carried, *(None if one is None else (None, *one) for one in results[0][1 + carried :])]
    return []


@lru_cache(maxsize=1024)
def _type_proto(kind: str, shape: Dims | None) -> onnx.TypeProto:
    if kind.startswith("seq("):
        return onnx.helper.make_sequence_type_proto(_type_proto(kind[len("seq(") : -1], shape))
    return inference.type_proto(kind, shape)


def _dims(proto: onnx.TypeProto) -> Dims | None:
    """For a sequence or an optional, this is the shape of its tensors."""
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _dims(getattr(proto, kind).elem_type)
    tensor = proto.tensor_type
    if not tensor.HasField("shape") or len(dims := tensor.shape.dim) > MAX_RANK:
        return None
    return tuple(
        [
            one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else text(one.dim_param) or None
            for one in dims
        ]
    )


def _conflict(a: Dims, b: Dims) -> bool:
    return len(a) != len(b) or any(type(x) is type(y) is int and x != y for x, y in zip(a, b, strict=True))


def _merged(inferred: Dims, known: Dims | None) -> Dims:
    if known is None:
        return inferred
    return tuple([new if type(new) is int or old is None else old for new, old in zip(inferred, known, strict=True)])


def _union(a: Dims, b: Dims) -> Dims | None:
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True)) if len(a) == len(b) else None
