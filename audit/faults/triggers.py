"""Which nodes can meet an operator's known faults. The table is model-labelled, and a test holds it to the record.

Without an entry here for its provider, every node of a fault's types is taken to meet it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opgap.audit.faults.record import release_key
from opgap.audit.meaning import REDUCTIONS
from opgap.audit.node_facts import Argument, NodeFacts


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


def may_trigger(node: NodeFacts, provider: str, release: str | None, is_alike: bool = True) -> bool:
    """Whether the node may meet a fault that was recorded for its operator in this provider and release.

    The node `is_alike` if it has the kernel and the types of the case that failed.
    """
    triggers = [one for one in _TRIGGERS if node.schema.op in one.ops.split() and one.provider in (None, provider)]
    if not triggers or release is None:
        return is_alike
    current = (one for one in triggers if not one.last_release or release_key(release) <= release_key(one.last_release))
    return any(one.holds(node) for one in current if is_alike or one.is_in_shared_code)


def _is_dilated(node: NodeFacts) -> bool:
    return any(dilation != 1 for dilation in node.setting("dilations") or ())


def _pads_itself(node: NodeFacts) -> bool:
    return bool(node.setting("auto_pad").startswith("SAME"))


def _may_order_ties_otherwise(node: NodeFacts) -> bool:
    """CUDA walks a window by columns, so among equal maxima it may give another index than the CPU does."""
    return node.has_output(1) and sum(length > 1 for length in node.setting("kernel_shape")) > 1


def _may_reduce_no_axis(node: NodeFacts) -> bool:
    axes = node.input(1)
    return bool(node.setting("noop_with_empty_axes")) and (axes is None or axes.may_be_empty)


def _reduces_nothing(node: NodeFacts) -> bool:
    """Whether an axis that is reduced may have no elements."""
    shape, given = node.data.shape, node.input(1)
    axes = node.setting("axes") if given is None else given.values
    if shape is None or axes is None or not len(axes):
        return node.data.may_be_empty
    return not all(-len(shape) <= axis < len(shape) and shape[axis] for axis in axes)


def _is_unusual_resize(node: NodeFacts) -> bool:
    """The faults lie outside the common use, which scales the last two axes of a float image."""
    roi, scales, sizes = node.input(1), node.input(2), node.input(3)
    options = ("antialias", "axes", "exclude_outside")
    if any(node.setting(name) for name in options) or node.setting("keep_aspect_ratio_policy") not in (None, "stretch"):
        return True
    if node.setting("coordinate_transformation_mode") not in ("half_pixel", "asymmetric", "align_corners"):
        return True
    shape = node.data.shape
    if not node.data.is_float or shape is None or len(shape) != 4 or (roi and roi.shape != (0,)):
        return True
    if sizes:
        result = None if sizes.values is None else sizes.values.tolist()
        return result is None or None in shape or result[:2] != list(shape[:2]) or _has_odd_ratio(node, result[2:])
    factors = None if scales is None or scales.values is None else scales.values.astype(np.float64).tolist()
    if factors is None or factors[:2] != [1, 1] or min(factors[2:], default=0) < 1:
        return True
    # The runtime finds a length in float32, and a scale that leaves a length unchanged is taken for a copy.
    return any(
        factor % 1 and (not length or int(length * factor) == length or 1 - length * factor % 1 < 1e-3)
        for length, factor in zip(shape[2:], factors[2:], strict=False)
    )


def _has_odd_ratio(node: NodeFacts, lengths: list[int]) -> bool:
    """A ratio that is no whole number is rounded, which can move a nearest pixel."""
    assert node.data.shape
    pairs = zip(node.data.shape[2:], lengths, strict=False)
    return node.setting("mode") == "nearest" and any(not old or new % old for old, new in pairs)


def _may_leave_a_half_unpaired(node: NodeFacts) -> bool:
    """CUDA's approximation takes float16 elements in pairs, and skips the last of an odd number."""
    may_be_odd = all(length is None or length % 2 for length in node.data.shape or ())
    return node.setting("approximate") == "tanh" and "float16" in node.data.type and may_be_odd


def _may_broadcast_several(node: NodeFacts) -> bool:
    shapes = {one.shape for one in node.inputs if one}
    return len(node.inputs) > 2 and (len(shapes) > 1 or any(shape is None or None in shape for shape in shapes))


def _may_be_a_vector_of_nibbles(node: NodeFacts) -> bool:
    return "int4" in node.data.type and node.data.rank in (None, 1)


def _mixes_floats(arguments: Sequence[Argument]) -> bool:
    return len({one.type for one in arguments if one.is_float}) > 1


_EMPTY_FAILS_ON_WEBGPU = (
    "AveragePool Conv ConvTranspose DequantizeLinear GlobalAveragePool GlobalMaxPool MaxPool ReduceMax ReduceMin"
)

_TRIGGERS = (
    _Trigger("AveragePool", _is_dilated),
    _Trigger("LpPool MaxPool", lambda node: len(node.setting("kernel_shape")) > 3),
    _Trigger("LpPool MaxPool", lambda node: _is_dilated(node) and _pads_itself(node)),
    _Trigger("MaxPool", lambda node: node.has_output(1) and node.data.may_be_empty),
    _Trigger("MaxPool", _may_order_ties_otherwise, provider="cuda"),
    _Trigger("MaxPool", lambda node: node.has_output(1) or _is_dilated(node) or not node.data.is_float, "1.27.0"),
    _Trigger("ConvTranspose", _pads_itself),
    _Trigger("BatchNormalization", lambda node: node.setting("training_mode")),
    _Trigger("BatchNormalization", lambda node: any("double" in one.type for one in node.arguments), "1.24.4"),
    _Trigger("GRU LSTM RNN", lambda node: node.setting("layout") or "double" in node.data.type),
    _Trigger("Gelu", _may_leave_a_half_unpaired, provider="cuda"),
    _Trigger("Gelu", lambda node: node.data.rank in (None, 0), provider="cuda"),
    _Trigger("Max Min", _may_broadcast_several, provider="cuda", is_in_shared_code=True),
    _Trigger("Max Min", lambda node: not node.data.is_float, provider="cuda"),
    _Trigger("Pow", lambda node: not node.data.is_float, provider="cuda", is_in_shared_code=True),
    _Trigger("EyeLike TopK", lambda node: node.data.may_be_empty),
    _Trigger(REDUCTIONS, _reduces_nothing, "1.24.4"),
    _Trigger(REDUCTIONS, lambda node: _reduces_nothing(node) and not node.setting("keepdims")),
    _Trigger("ReduceLogSum ReduceLogSumExp", _reduces_nothing),
    _Trigger("ReduceMax ReduceMin", lambda node: _reduces_nothing(node) and "bool" in node.data.type),
    _Trigger("ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare", _may_reduce_no_axis),
    _Trigger("ReduceMax ReduceMin ReduceSum", lambda node: "int64" in node.data.type),
    _Trigger("ReduceLogSumExp", lambda node: "float16" in node.data.type),
    _Trigger("ReduceMax ReduceMin", lambda node: not node.data.is_float, "1.24.4"),
    _Trigger("Einsum", lambda node: not node.setting("equation").islower(), is_in_shared_code=True),
    _Trigger("Pad", lambda node: node.setting("mode") == "wrap"),
    _Trigger("Resize", _is_unusual_resize),
    _Trigger("ScatterElements ScatterND", lambda node: node.setting("reduction") not in (None, "none")),
    _Trigger("Squeeze", lambda node: len(node.inputs) > 1 and node.inputs[1] is None),
    _Trigger("DequantizeLinear", lambda node: node.setting("block_size") or node.data.rank in (None, 1)),
    _Trigger("DequantizeLinear", _may_be_a_vector_of_nibbles, provider="cuda", is_in_shared_code=True),
    _Trigger("DequantizeLinear", lambda node: _mixes_floats(node.arguments[1:])),
    _Trigger(_EMPTY_FAILS_ON_WEBGPU, lambda node: node.data.may_be_empty, provider="webgpu"),
    _Trigger("BatchNormalization", lambda node: _mixes_floats(node.arguments), provider="webgpu"),
    _Trigger("ConvTranspose", lambda node: node.data.rank not in (3, 4), provider="webgpu"),
    _Trigger("GlobalAveragePool", lambda node: "float16" in node.data.type, provider="webgpu"),
    _Trigger("GRU LSTM", lambda node: node.setting("activations"), provider="webgpu"),
    _Trigger("MaxPool", lambda node: node.has_output(1) or node.setting("storage_order"), provider="webgpu"),
    _Trigger("ReduceLogSumExp", lambda node: True, provider="webgpu"),
    _Trigger("Resize", lambda node: node.setting("mode") == "cubic" and "float16" in node.data.type, provider="webgpu"),
)
