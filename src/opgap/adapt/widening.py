"""Casts around a node, for the operators that give the same rounded result in a wider type. It is model-labelled."""

from collections.abc import Iterator

from opgap.audit.models.graph import Types
from opgap.audit.models.inference import retyped, violation
from opgap.audit.node_facts import NodeFacts
from opgap.registry.dtypes import wider_types
from opgap.registry.model import element_name

_SELECTING = (
    "ArgMax ArgMin CenterCropPad Clip Compress Concat DepthToSpace Equal Expand Flatten Gather GatherElements "
    "GatherND Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min NonZero OneHot Pad "
    "ReduceMax ReduceMin Relu Reshape ReverseSequence ScatterElements ScatterND Shape Sign Size Slice SpaceToDepth "
    "Split Squeeze TensorScatter Tile TopK Transpose Trilu Unique Unsqueeze Where"
)
"""These move, compare or pick values, so any type that holds the values will do."""
_WRAPPING = "Abs Add BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CumSum Div Mod Mul Neg Sub"
"""In a wider integer type, these give the same low bits, and a cast back keeps just those."""
_ROUNDING = (
    "Abs Acos Acosh Add AffineGrid Asin Asinh Atan Atanh Attention AveragePool BatchNormalization Ceil Celu Col2Im "
    "Conv ConvTranspose Cos Cosh CumProd CumSum DFT DeformConv Det Div Einsum Elu Erf Exp Floor GRU Gelu Gemm "
    "GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization HardSigmoid HardSwish Hardmax "
    "InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Log LogSoftmax LpNormalization LpPool MatMul "
    "MaxUnpool Mean MeanVarianceNormalization Mish Mod Mul Neg NegativeLogLikelihoodLoss PRelu Pow "
    "RMSNormalization RNN Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum "
    "ReduceSumSquare Resize RoiAlign RotaryEmbedding Round STFT Selu Shrink Sigmoid Sin Sinh Softmax "
    "SoftmaxCrossEntropyLoss Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu"
)
"""A narrow float is computed in float and rounded once. Quantizers and random operators depend on the type."""

NARROW_FLOATS = ("tensor(float16)", "tensor(bfloat16)")


def widenings(node: NodeFacts) -> Iterator[tuple[Types, Types]]:
    """The types that the node's inputs and outputs may be given instead of their own, the cheapest first."""
    inputs, outputs = node.types
    if node.schema.op == "LayerNormalization" and "tensor(bfloat16)" in outputs[1:]:
        # The mean and the inverse deviation have the type of `stash_type`, which no input decides.
        yield inputs, (outputs[0], *(one and "tensor(float)" for one in outputs[1:]))
    for old in dict.fromkeys(one.type for one in node.inputs if one):
        for new in wider_types(old):
            types = retyped(node.schema, inputs, outputs, old, new)
            if _keeps_result(node, old, new) and types[0] != inputs and not violation(node.schema, *types):
                yield types


def _keeps_result(node: NodeFacts, old: str, new: str) -> bool:
    op = node.schema.op
    is_float, stays_integer = old in NARROW_FLOATS, "int" in element_name(old) and "int" in element_name(new)
    if op in ("Clip", "ReduceMax", "ReduceMin") and uses_type_limits(node):
        return False
    if op == "GridSample" and node.setting("mode") == "nearest":
        return False  # Finer coordinates can pick another pixel.
    if op == "LRN" and is_float and new == "tensor(double)":
        return True  # In float, the runtime's running sum loses the small channels that follow a large one.
    if op in _SELECTING.split() and node.setting("reduction") in (None, "none", "max", "min"):
        return True
    return (is_float and new == "tensor(float)" and op in f"{_ROUNDING} {_SELECTING}".split()) or (
        stays_integer and op in _WRAPPING.split()
    )


def uses_type_limits(node: NodeFacts) -> bool:
    """Clip's default bounds, and an integer's reduction of an empty set, are the limits of the type itself."""
    if node.schema.op == "Clip":
        return node.data.is_float and not (node.input(1) and node.input(2))
    return not node.data.is_float and node.data.may_be_empty
