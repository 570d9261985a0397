"""The schema versions that changed what some nodes mean. The table is model-labelled."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from opgap.audit.node_facts import NodeFacts

REVIEWED_UP_TO = 29
"""The table is complete up to this opset."""

REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)


@dataclass(frozen=True)
class MeaningChange:
    """A node for which `applies` holds may mean something else, or nothing, on the other side of `version`."""

    ops: str
    version: int
    what: str
    applies: Callable[[NodeFacts], object] = lambda node: True


def changed_meaning(node: NodeFacts, versions: Collection[int]) -> MeaningChange | None:
    """The first change, among those of these versions, that may concern the node."""
    changes = (one for one in _CHANGES if one.version in versions and node.schema.op in one.ops.split())
    return next((one for one in changes if one.applies(node)), None)


def casts_infinity_to_fnuz(node: NodeFacts) -> bool:
    return any("fnuz" in one.type for one in node.arguments) and node.data.may_be_infinite


def _broadcasts(node: NodeFacts) -> bool:
    shapes = {one.shape for one in node.inputs if one}
    return len(shapes) > 1 or any(shape is None or None in shape for shape in shapes)


def _broadcasts_bias(node: NodeFacts) -> bool:
    bias, result = node.arguments[-2:]
    return bias.shape is None or None in bias.shape or bias.shape != result.shape


def _is_flattened(node: NodeFacts) -> bool:
    return node.setting("axis") not in (-1, (node.data.rank or 0) - 1)


def _has_crossed_bounds(node: NodeFacts) -> bool:
    low, high = node.input(1), node.input(2)
    return bool(low and high and (low.values is None or high.values is None or low.values > high.values))


def window_may_start_in_padding(node: NodeFacts) -> bool:
    """Whether `ceil_mode` may add a last window that starts after the input's end."""
    if not node.setting("ceil_mode"):
        return False
    kernel = node.setting("kernel_shape")
    ones = [1] * len(kernel)
    strides, dilations = node.setting("strides") or ones, node.setting("dilations") or ones
    pads = node.setting("pads") or [0] * 2 * len(kernel)
    # A model's declared lengths may come from an inference that has this very fault, so only data is trusted.
    lengths = [None] * len(kernel) if node.data.values is None else node.data.values.shape[2:]
    axes = zip(lengths, kernel, strides, dilations, pads, pads[len(kernel) :], strict=False)
    return node.setting("auto_pad") != "NOTSET" or any(_last_window_may_miss(*axis) for axis in axes)


def _last_window_may_miss(length: int | None, kernel: int, stride: int, dilation: int, before: int, after: int) -> bool:
    span = (kernel - 1) * dilation + 1
    if length is None or stride < 1:
        # Rounding up moves the last window by less than a stride, so it starts in the input if it is long enough.
        return stride + after > span
    return math.ceil((length + before + after - span) / stride) * stride >= before + length


def _has_scale_per_axis(node: NodeFacts) -> bool:
    scale = node.input(1)
    return scale is not None and scale.may_have_several


_CHANGES = (
    MeaningChange("Add And Div Equal Greater Less Mul Or Pow PRelu Sub Xor", 7, "broadcasts implicitly", _broadcasts),
    MeaningChange("Gemm", 7, "broadcasts implicitly", _broadcasts_bias),
    MeaningChange("Max Mean Min Sum", 8, "broadcasts its inputs", _broadcasts),
    MeaningChange("BatchNormalization Dropout", 7, "no longer needs `is_test` for inference"),
    MeaningChange("GRU LSTM RNN", 7, "has no `output_sequence`"),
    MeaningChange("Scan", 9, "has no batch axis"),
    MeaningChange("Resize", 11, "defines its coordinates and rounding"),
    MeaningChange("Dropout", 12, "defines the mask outside training", lambda node: len(node.outputs) > 1),
    MeaningChange("Hardmax LogSoftmax Softmax", 13, "no longer flattens its input at `axis`", _is_flattened),
    MeaningChange(REDUCTIONS, 13, "gives an empty set a result", lambda node: node.data.may_be_empty),
    MeaningChange("Clip", 13, "lets `min` exceed `max`", _has_crossed_bounds),
    MeaningChange("DequantizeLinear QuantizeLinear", 13, "takes a scale for each index", _has_scale_per_axis),
    MeaningChange("BatchNormalization", 14, "has other outputs in training", lambda node: len(node.outputs) > 1),
    MeaningChange("RoiAlign", 16, "shifts by half a pixel by default"),
    MeaningChange("Split", 18, "may make uneven parts"),
    MeaningChange("DFT", 20, "has another default axis"),
    MeaningChange("GridSample", 20, "takes an input of any rank", lambda node: node.data.rank != 4),
    MeaningChange("GroupNormalization", 21, "has a scale and a bias for each channel"),
    MeaningChange("AveragePool LpPool MaxPool", 22, "starts no window in the padding", window_may_start_in_padding),
    MeaningChange("Cast CastLike", 24, "saturates infinity in a FNUZ type", casts_infinity_to_fnuz),
    MeaningChange(
        "Mod", 28, "takes floats without `fmod`", lambda node: node.data.is_float and not node.setting("fmod")
    ),
    MeaningChange("HammingWindow", 29, "has other coefficients"),
)
