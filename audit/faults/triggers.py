"""Which nodes can meet an operator's known faults. The table is model-labelled, and a test holds it to the record.

Without an entry here for its provider, every node of a fault's types is taken to meet it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from opgap.audit.faults import conditions as when
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.faults.record import release_key
from opgap.audit.meaning import REDUCTIONS
from opgap.audit.node_facts import NodeFacts


@dataclass(frozen=True)
class _Trigger:
    ops: str
    holds: Callable[[NodeFacts], object]
    """This must hold wherever the facts do not rule the fault out."""
    last_release: str | None = None
    """No later recorded release has the fault."""
    provider: str | None = None
    """No other provider has the fault."""
    is_in_shared_code: bool = False
    """All versions and types share the faulty code, so it does not matter which of their cases happened to fail."""
    is_last_digit: bool = False
    """It leads only to a fault of the last digit, and rules no node out of the operator's other faults."""


def may_trigger(node: NodeFacts, provider: str, release: str | None, outcome: Outcome, is_alike: bool = True) -> bool:
    """Whether the node may meet a fault of this outcome that was recorded for its operator, provider and release.

    The node `is_alike` if it has the kernel and the types of the case that failed.
    """
    triggers = [one for one in _TRIGGERS if node.schema.op in one.ops.split() and one.provider in (None, provider)]
    narrowing = [one for one in triggers if not one.is_last_digit]
    if release is None or (is_alike and not narrowing):
        return is_alike
    if outcome is not Outcome.LAST_DIGIT:
        triggers = narrowing
    current = (one for one in triggers if not one.last_release or release_key(release) <= release_key(one.last_release))
    return any(one.holds(node) for one in current if is_alike or one.is_in_shared_code)


_EMPTY_FAILS_ON_WEBGPU = (
    "AveragePool Conv ConvTranspose DequantizeLinear Einsum GlobalAveragePool GlobalMaxPool MatMul MaxPool ReduceMax "
    "ReduceMin RotaryEmbedding ScatterND Softmax Split"
)

_SUMS_IN_FLOAT16_ON_WEBGPU = "Gemm GlobalAveragePool MatMul ReduceL2"

_EMPTY_FAILS_ON_CUDA = "BatchNormalization Compress ReverseSequence RotaryEmbedding Shrink Sum Trilu"

_shared = partial(_Trigger, is_in_shared_code=True)
_last_digit = partial(_shared, provider="cuda", is_last_digit=True)

_TRIGGERS = (
    _shared("Max Min", when.may_broadcast_several, provider="cuda"),
    _shared("Max Min", lambda node: len(node.inputs) > 2 and when.may_have_an_empty_input(node), provider="cuda"),
    _shared("Dropout", lambda node: node.data.may_be_empty and when.may_be_true(node.input(2)), provider="cuda"),
    _shared("GlobalAveragePool GlobalMaxPool", lambda node: node.data.rank not in (3, 4, 5)),
    _shared("GridSample", lambda node: node.data.rank not in (4, 5)),
    _last_digit("GlobalMaxPool MaxPool ReduceMax", when.may_pick_minus_infinity),
    _last_digit("ReduceMin", when.may_have_an_infinity),
    _last_digit("Cast", when.rounds_a_double_twice),
    _shared("NonZero", lambda node: node.data.rank in (None, 0)),
    _shared("Range", when.may_count_beyond_a_double, provider="cuda"),
    _shared("Pow", lambda node: not node.data.is_float, provider="cuda"),
    _shared("Einsum", lambda node: not node.setting("equation").islower()),
    _shared("DequantizeLinear", when.may_be_a_vector_of_narrow_codes, provider="cuda"),
    _shared(_EMPTY_FAILS_ON_CUDA, when.may_have_an_empty_input, provider="cuda"),
    _shared("Conv", lambda node: when.is_dilated(node) and when.pads_itself(node)),
    _shared("Conv ConvTranspose", lambda node: when.filter_rank(node) not in (3, 4, 5), provider="cuda"),
    _shared("DeformConv", lambda node: when.filter_rank(node) != 4),
    _shared("BatchNormalization", lambda node: node.data.rank not in (2, 3, 4, 5), provider="cuda"),
    _shared("LayerNormalization RMSNormalization", when.may_broadcast_a_scale),
    _shared("Slice", when.may_step_back_from_the_largest_end),
    _shared("TopK", when.may_have_an_infinity),
    _shared("TopK", when.may_sort_by_digits, provider="cuda"),
    _shared("Trilu", lambda node: when.may_be_huge(node.input(1))),
    _Trigger("GRU LSTM RNN", lambda node: node.data.may_be_empty),
    _Trigger("GRU LSTM RNN", lambda node: "ThresholdedRelu" in (node.setting("activations") or ())),
    _Trigger("LSTM", lambda node: node.setting("clip") is not None),
    _Trigger("BatchNormalization", lambda node: node.setting("spatial") == 0),
    _Trigger("RMSNormalization", lambda node: any(x.type != "tensor(float)" for x in node.arguments), "1.30.0", "cuda"),
    _Trigger("Shrink", lambda node: not node.data.is_float, provider="cuda"),
    _Trigger("ConvTranspose", when.has_uneven_pads, provider="cuda"),
    _shared("AveragePool", when.is_dilated),
    _shared("AveragePool LpPool MaxPool", lambda node: len(node.setting("kernel_shape")) > 3),
    _shared("LpPool MaxPool", lambda node: when.is_dilated(node) and when.pads_itself(node)),
    _shared("MaxPool", lambda node: node.has_output(1) and node.data.may_be_empty),
    _shared("MaxPool", when.may_order_ties_otherwise, provider="cuda"),
    _Trigger("MaxPool", lambda node: node.has_output(1) or when.is_dilated(node) or not node.data.is_float, "1.27.0"),
    _Trigger("ConvTranspose", when.pads_itself),
    _Trigger("BatchNormalization", lambda node: node.setting("training_mode")),
    _Trigger("BatchNormalization", lambda node: any("double" in one.type for one in node.arguments), "1.24.4"),
    _Trigger("GRU LSTM RNN", lambda node: node.setting("layout") or "double" in node.data.type),
    _Trigger("Gelu", when.may_leave_a_half_unpaired, provider="cuda"),
    _shared("Gelu", lambda node: node.data.rank in (None, 0), provider="cuda"),
    _shared("EyeLike TopK", lambda node: node.data.may_be_empty),
    _Trigger(REDUCTIONS, when.reduces_nothing, "1.24.4"),
    _shared(REDUCTIONS, lambda node: when.reduces_nothing(node) and not node.setting("keepdims")),
    _shared("ReduceLogSum ReduceLogSumExp", when.reduces_nothing),
    _Trigger("ReduceMax ReduceMin", lambda node: when.reduces_nothing(node) and "bool" in node.data.type),
    _shared("ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare", when.may_reduce_no_axis),
    _Trigger("ReduceMax ReduceMin ReduceSum", lambda node: "int64" in node.data.type),
    _Trigger("ReduceL1 ReduceProd ReduceSumSquare", lambda node: "int64" in node.data.type, provider="cpu"),
    _Trigger("ReduceLogSumExp", lambda node: "float16" in node.data.type),
    _shared("ReduceLogSum", lambda node: node.data.type == "tensor(float16)", provider="cuda"),
    _Trigger("ReduceMax ReduceMin", lambda node: not node.data.is_float, "1.24.4"),
    _Trigger("Pad", when.wraps, "1.30.0"),
    _Trigger("Pad", when.wraps, provider="webgpu"),
    _shared("Pad", lambda node: when.wraps(node) and node.data.may_be_empty),
    _Trigger("LRN", lambda node: "double" not in node.data.type),
    _shared("LRN", lambda node: node.setting("size") % 2 == 0 or node.data.rank != 4 or node.data.may_be_empty),
    _shared("Resize", when.is_unusual_resize),
    _Trigger("ScatterElements ScatterND", lambda node: node.setting("reduction") not in (None, "none")),
    _shared("Squeeze", lambda node: len(node.inputs) > 1 and node.inputs[1] is None),
    _Trigger("DequantizeLinear", lambda node: node.setting("block_size") or node.data.rank in (None, 1)),
    _Trigger("DequantizeLinear", lambda node: when.mixes_floats(node.arguments[1:])),
    _Trigger(_EMPTY_FAILS_ON_WEBGPU, lambda node: node.data.may_be_empty, provider="webgpu"),
    _Trigger("BatchNormalization", lambda node: when.mixes_floats(node.arguments), provider="webgpu"),
    _Trigger("BatchNormalization", lambda node: node.data.rank in (None, 1), provider="webgpu"),
    _Trigger("ConvTranspose", lambda node: node.data.rank not in (3, 4), provider="webgpu"),
    _Trigger("Einsum", lambda node: "..." in node.setting("equation"), provider="webgpu"),
    _Trigger("Tile", lambda node: node.data.rank in (None, 0), provider="webgpu"),
    _Trigger("ReduceL1 ReduceMean ReduceSum ReduceSumSquare", lambda node: not node.data.is_float, provider="webgpu"),
    _Trigger(_SUMS_IN_FLOAT16_ON_WEBGPU, lambda node: "float16" in node.data.type, provider="webgpu"),
    _Trigger("GRU LSTM", lambda node: node.setting("activations"), provider="webgpu"),
    _Trigger("MaxPool", lambda node: node.has_output(1) or node.setting("storage_order"), provider="webgpu"),
    _Trigger("ReduceLogSumExp", lambda node: True, provider="webgpu"),
    _Trigger("Resize", lambda node: node.setting("mode") == "cubic" and "float16" in node.data.type, provider="webgpu"),
    _Trigger("Conv ConvTranspose Split", when.has_an_empty_name, provider="webgpu"),
    _Trigger("Conv", lambda node: when.filter_rank(node) not in (3, 4), provider="webgpu"),
    _Trigger("ConvTranspose", lambda node: node.setting("group") > 1, provider="webgpu"),
    _Trigger("Gemm", lambda node: not node.data.is_float or when.may_be_a_scalar(node.input(2)), provider="webgpu"),
    _Trigger("RMSNormalization", lambda node: when.mixes_floats(node.arguments), provider="webgpu"),
    _Trigger("LayerNormalization LSTM TopK", lambda node: True, provider="webgpu"),
    _Trigger("Slice", when.may_step_back, provider="webgpu"),
    _Trigger("Softmax", lambda node: node.schema.version < 13, provider="webgpu"),
    _Trigger("Split", lambda node: len(node.outputs) > 7, provider="webgpu"),
    _Trigger("Einsum", when.may_have_an_empty_input, provider="cpu"),
)
