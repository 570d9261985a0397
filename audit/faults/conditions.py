"""The conditions of the triggers. Each holds wherever the facts about a node do not rule it out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgap.audit.node_facts import Argument, NodeFacts

_LARGEST_INT32 = 2**31 - 1


def is_dilated(node: NodeFacts) -> bool:
    return any(dilation != 1 for dilation in node.setting("dilations") or ())


def pads_itself(node: NodeFacts) -> bool:
    return bool(node.setting("auto_pad").startswith("SAME"))


def wraps(node: NodeFacts) -> bool:
    return bool(node.setting("mode") == "wrap")


def may_order_ties_otherwise(node: NodeFacts) -> bool:
    """CUDA walks a window by columns, so among equal maxima it may give another index than the CPU does."""
    return node.has_output(1) and sum(length > 1 for length in node.setting("kernel_shape")) > 1


def may_reduce_no_axis(node: NodeFacts) -> bool:
    axes = node.input(1)
    return bool(node.setting("noop_with_empty_axes")) and (axes is None or axes.may_be_empty)


def reduces_nothing(node: NodeFacts) -> bool:
    """Whether an axis that is reduced may have no elements."""
    shape, given = node.data.shape, node.input(1)
    axes = node.setting("axes") if given is None else given.values
    if shape is None or axes is None or not len(axes):
        return node.data.may_be_empty
    return not all(-len(shape) <= axis < len(shape) and shape[axis] for axis in axes)


def is_unusual_resize(node: NodeFacts) -> bool:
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


def may_leave_a_half_unpaired(node: NodeFacts) -> bool:
    """CUDA's approximation takes float16 elements in pairs, and skips the last of an odd number."""
    may_be_odd = all(length is None or length % 2 for length in node.data.shape or ())
    return node.setting("approximate") == "tanh" and "float16" in node.data.type and may_be_odd


def may_broadcast_several(node: NodeFacts) -> bool:
    shapes = {one.shape for one in node.inputs if one}
    return len(node.inputs) > 2 and (len(shapes) > 1 or any(shape is None or None in shape for shape in shapes))


def may_be_a_vector_of_narrow_codes(node: NodeFacts) -> bool:
    """An axis of a vector of float8 fails only with a scale for each element."""
    scale = node.input(1)
    has_axis = "float8" in node.data.type and (not scale or scale.may_have_several)
    return ("int4" in node.data.type or has_axis) and node.data.rank in (None, 1)


def mixes_floats(arguments: Sequence[Argument]) -> bool:
    return len({one.type for one in arguments if one.is_float}) > 1


def may_have_an_empty_input(node: NodeFacts) -> bool:
    return any(one.may_be_empty for one in node.inputs if one)


def filter_rank(node: NodeFacts) -> int | None:
    """A convolution's weights have the rank of its data, and are more often known."""
    return next((one.rank for one in node.inputs[:2] if one and one.rank), None)


def has_uneven_pads(node: NodeFacts) -> bool:
    pads = node.setting("pads") or ()
    return bool(pads[: len(pads) // 2] != pads[len(pads) // 2 :])


def may_broadcast_a_scale(node: NodeFacts) -> bool:
    """The usual scale and bias have exactly the shape of the axes that are normalized."""
    axis, shape = node.setting("axis"), node.data.shape
    if shape is None and axis >= 0:
        return True
    normalized = shape[axis:] if shape is not None else (None,) * -axis
    return any(
        one.shape is None
        or len(one.shape) != len(normalized)
        or any(own in (1, None) and length != 1 for own, length in zip(one.shape, normalized, strict=True))
        for one in node.inputs[1:]
        if one
    )


def _may_have(argument: Argument | None, is_chosen: Callable[[Any], Any]) -> bool:
    """An omitted argument has no such element, and one whose values are not known may have any."""
    return argument is not None and (argument.values is None or bool(np.any(is_chosen(argument.values))))


def may_be_huge(argument: Argument | None) -> bool:
    return _may_have(argument, lambda values: abs(values.astype(np.float64)) >= _LARGEST_INT32)


def may_step_back(node: NodeFacts) -> bool:
    return _may_have(node.input(4), lambda steps: steps < 0)


def may_step_back_from_the_largest_end(node: NodeFacts) -> bool:
    """The runtime takes that end to mean the axis's start, where the specification gives an empty slice."""
    ends = node.input(2)
    return may_step_back(node) and (not ends or _may_have(ends, lambda values: values >= _LARGEST_INT32))


def may_be_a_scalar(argument: Argument | None) -> bool:
    return argument is not None and not argument.rank


def has_an_empty_name(node: NodeFacts) -> bool:
    return None in node.inputs


def may_sort_by_digits(node: NodeFacts) -> bool:
    """CUDA's TopK does that along an axis of more than 256 elements, and then orders equal ones otherwise."""
    shape, axis = node.data.shape or (), node.setting("axis")
    return not -len(shape) <= axis < len(shape) or shape[axis] not in range(257)


def may_be_true(argument: Argument | None) -> bool:
    return _may_have(argument, lambda values: values)


def may_count_beyond_a_double(node: NodeFacts) -> bool:
    """CUDA counts a range's steps in double. No range from a small number to one beyond 2^53 has small steps."""
    start, limit, delta = map(may_be_huge, node.inputs)
    return "int64" in node.data.type and (delta or (start and limit))


def may_have_an_infinity(node: NodeFacts) -> bool:
    return node.data.is_float and node.data.may_be_infinite


def may_pick_minus_infinity(node: NodeFacts) -> bool:
    """A maximum without indices starts from the lowest finite float."""
    return not node.has_output(1) and not node.data.is_non_negative and may_have_an_infinity(node)


def rounds_a_double_twice(node: NodeFacts) -> bool:
    """CUDA casts a double to 16 bits by way of float."""
    return "double" in node.data.type and any(one and "float16" in one.type for one in node.outputs)
