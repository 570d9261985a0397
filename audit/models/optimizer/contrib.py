"""The shapes of the usual contrib operators, which onnx cannot infer."""

from opgap.audit.models.graph import Dims, GraphNode, Value
from opgap.audit.models.optimizer.session import Session
from opgap.registry.model import ONNX

_LIKE_INPUT = {
    *("BiasAdd", "BiasDropout", "BiasGelu", "BiasSoftmax", "DequantizeLinear", "FastGelu", "Gelu", "GroupNorm"),
    *("LayerNormalization", "MoE", "QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", "QMoE", "QuantizeLinear"),
    *("QuickGelu", "RotaryEmbedding", "SimplifiedLayerNormalization", "SkipGroupNorm", "SkipLayerNormalization"),
    *("SkipSimplifiedLayerNormalization", "Trilu"),
}
_LIKE_STANDARD: dict[str, tuple[str, slice]] = {
    "DynamicQuantizeLSTM": ("LSTM", slice(3)),
    "DynamicQuantizeMatMul": ("MatMul", slice(2)),
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(3)),
    "FusedMatMul": ("MatMul", slice(2)),
    "MatMulIntegerToFloat": ("MatMul", slice(2)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
}
"""Each gives the shapes that a standard operator does for some of its inputs."""
_OTHER_LAYOUTS = ("channels_last", "transBatchA", "transBatchB")


def as_standard(session: Session, node: GraphNode) -> GraphNode | None:
    """A node of ONNX's whose results have the same shapes."""
    if node.op not in _LIKE_STANDARD or any(node.integer(name, 0) for name in _OTHER_LAYOUTS):
        return None
    op, positions = _LIKE_STANDARD[node.op]
    if not (schema := session.schema(op)):
        return None
    shapes = [value.shape if value else None for value in node.inputs[positions]]
    for position, name in enumerate(("transA", "transB") if node.op == "FusedMatMul" else ()):
        if node.integer(name, 0) and (shape := shapes[position]):
            shapes[position] = (*shape[:-2], *reversed(shape[-2:]))
    inputs: list[Value | None] = [Value("tensor(float)", shape=shape) for shape in shapes]
    outputs = [value and Value("tensor(float)") for value in node.outputs]
    attributes = {name: one for name, one in node.attributes.items() if name in schema.attributes}
    return GraphNode("", ONNX, op, attributes, inputs, outputs, "", (), False, schema)


def shapes(node: GraphNode) -> list[Dims | None]:
    """The shapes of the first outputs, as far as opgap knows them."""
    first, second = (value.shape if value else None for value in (node.input(0), node.input(1)))
    if node.op.startswith("Skip") and node.op.endswith("Normalization"):
        return [first, None, None, first]  # The last output is the sum of the first two inputs.
    if node.op in _LIKE_INPUT:
        return [first]
    if node.op in ("MatMulNBits", "MatMulBnb4"):
        return [(*first[:-1], max(node.integer("N", 0), 0)) if first else None]
    if node.op == "GroupQueryAttention" and node.input(1):
        return [first]
    if node.op == "Attention" and first and second and "qkv_hidden_sizes" not in node.attributes:
        return [(*first[:2], width // 3 if isinstance(width := second[-1], int) else None)]
    return []
