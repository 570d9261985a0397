"""Plans ConvInteger and QLinearConv."""

import math
from collections.abc import Sequence

from opgap.errors import OpgapError
from opgap.kernels.layout import StridedAxis, ceil_div, contiguous_strides
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.products import direct, tensor_cores
from opgap.kernels.ops.products.interleave import interleaved, whole
from opgap.kernels.ops.products.joint_axes import JointAxis, Strides
from opgap.kernels.ops.products.quantized import Operands, scalar
from opgap.kernels.ops.products.spatial_axes import reach
from opgap.kernels.ops.products.tensor_cores import Product, has_whole_packs
from opgap.kernels.ops.windows import windows
from opgap.kernels.ops.windows.windows import SlidingAxis, Window
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor
from opgap.registry import dtypes

_FEW_FILTERS = 16
"""A group with fewer filters than this leaves most of a tensor core's tile empty."""
_VERY_FEW_FILTERS = 4
_MOST_PADDING = 16
"""A padded copy of the image may be this many times as large as the image and the output together."""


def plan_conv_integer(node: Node, plan: PlanBuilder) -> None:
    x, w = node.inputs[0], node.inputs[1]
    axes = _sliding_axes(node, x, w)
    y = plan.output(_output_shape(x, w, axes), dtypes.BY_NAME["int32"].dtype)
    zeros = _per_filter("w_zero_point", node.inputs.get(3), w), scalar("x_zero_point", node.inputs.get(2))
    _convolve(plan, Operands(y, w, x, *zeros), axes, node.attributes["group"])


def plan_q_linear_conv(node: Node, plan: PlanBuilder) -> None:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = (node.inputs[position] for position in range(8))
    axes, bias = _sliding_axes(node, x, w), node.inputs.get(8)
    if bias and bias.shape != w.shape[:1]:
        raise OpgapError(f"B must have the shape [{w.shape[0]}], not {list(bias.shape)}")
    operands = Operands(
        plan.output(_output_shape(x, w, axes), y_zero.dtype),
        w,
        x,
        a_zero=_per_filter("w_zero_point", w_zero, w),
        b_zero=scalar("x_zero_point", x_zero),
        y_zero=scalar("y_zero_point", y_zero),
        a_scale=_per_filter("w_scale", w_scale, w),
        b_scale=scalar("x_scale", x_scale),
        y_scale=scalar("y_scale", y_scale),
        bias=bias,
    )
    _convolve(plan, operands, axes, node.attributes["group"])


def _sliding_axes(node: Node, x: Tensor, w: Tensor) -> list[SlidingAxis]:
    lengths, groups, stated = windows.spatial_shape(x), node.attributes["group"], node.attributes["kernel_shape"]
    if len(w.shape) != len(x.shape) or groups < 1 or w.shape[0] % groups or w.shape[1] * groups != x.shape[1]:
        raise OpgapError(f"weights of shape {list(w.shape)} with group {groups} do not fit the shape {list(x.shape)}")
    if stated and tuple(stated) != w.shape[2:]:
        raise OpgapError(f"kernel_shape {list(stated)} is not that of the weights, {list(w.shape[2:])}")
    given = windows.windows_of(node, "kernel_shape", w.shape[2:], len(lengths))
    return [windows.sliding_axis(node, length, window) for length, window in zip(lengths, given, strict=True)]


def _output_shape(x: Tensor, w: Tensor, axes: Sequence[SlidingAxis]) -> tuple[int, ...]:
    return x.shape[0], w.shape[0], *(axis.outputs for axis in axes)


def _per_filter(name: str, x: Tensor | None, w: Tensor) -> Tensor | None:
    if x is None or x.size == 1:
        return scalar(name, x)
    if x.shape != w.shape[:1]:
        raise OpgapError(f"{name} must have one element or the shape [{w.shape[0]}], not {list(x.shape)}")
    return x


def _convolve(plan: PlanBuilder, operands: Operands, axes: Sequence[SlidingAxis], groups: int) -> None:
    y, w, x = operands[:3]
    if not y.size:
        return
    kept = [k for k, axis in enumerate(axes) if (axis.length, reach(axis), axis.window.before) != (1, 1, 0)] or [0]
    axes = [axes[k] for k in kept]
    operands = operands._replace(a=_with_spatial(w, kept), b=_with_spatial(x, kept))
    filters = w.shape[0] // groups
    padded = math.prod(x.shape[:2]) * math.prod(_stored(axis).outputs for axis in axes)
    fits = len(axes) < tensor_cores.MAX_AXES and padded <= _MOST_PADDING * (x.size + y.size)
    if filters < _FEW_FILTERS and direct.has_patches(axes):
        direct.by_patches(plan, operands, axes, groups)
    elif filters < _VERY_FEW_FILTERS or not x.size or not fits:
        direct.by_outputs(plan, operands, axes, groups)
    else:
        _on_tensor_cores(plan, operands, axes, groups)


def _with_spatial(x: Tensor, kept: Sequence[int]) -> Tensor:
    axes = 0, 1, *(2 + k for k in kept)
    return x._replace(shape=tuple(x.shape[k] for k in axes), byte_strides=tuple(x.byte_strides[k] for k in axes))


def _stored(axis: SlidingAxis) -> SlidingAxis:
    """Return what the padded copy of the image holds of an axis. Under a single tap, that is only what it reads."""
    if axis.window.length == 1:
        return axis
    return SlidingAxis(axis.length, reach(axis), Window(before=axis.window.before))


def _on_tensor_cores(plan: PlanBuilder, operands: Operands, axes: Sequence[SlidingAxis], groups: int) -> None:
    """The filters of a group are the rows of a product, and the positions in all the images are its columns."""
    y, w, x = operands[:3]
    filters, channels, depth = w.shape[0] // groups, w.shape[1], math.prod(w.shape[1:])
    images = x._replace(
        shape=(x.shape[0], groups, channels, *x.shape[2:]),
        byte_strides=(x.strides[0], channels * x.strides[1], *x.strides[1:]),
    )
    is_pointwise = all(axis.window.length == 1 and axis.outputs == axis.length == reach(axis) for axis in axes)
    is_pointwise &= not any(axis.window.before for axis in axes)
    planes = x._replace(shape=(*x.shape[:2], math.prod(x.shape[2:])), byte_strides=(*x.strides[:2], 1))
    is_interleaved = not (is_pointwise and x.is_contiguous and has_whole_packs(planes))
    stored, taps = list(map(_stored, axes)), [whole(axis.window.length) for axis in axes]
    if _saves_depth(channels, width := axes[-1].window.length):
        stored[-1], taps[-1] = axes[-1], SlidingAxis(width, 1, Window(width))

    if is_interleaved:
        images = interleaved(plan, images, stored, operands.b_zero)
    # An axis that the copy has sampled already is read a position at a time.
    walks = [Window() if one is axis else axis.window for one, axis in zip(stored, axes, strict=True)]
    steps = images.strides[3:][: len(axes)]
    b_depth = [StridedAxis(images.shape[2], images.strides[2])]
    b_depth += [StridedAxis(walk.length, walk.dilation * step) for walk, step in zip(walks, steps, strict=True)]
    if depth > channels or not has_whole_packs(w._replace(shape=w.shape[:2], byte_strides=w.strides[:2])):
        w = interleaved(plan, w, taps)

    lines = {name: operands.step(name) for name in ("a_zero", "a_scale", "bias")}
    rows = JointAxis(filters, Strides(a=w.strides[0], y=y.strides[1], **lines))
    batch = JointAxis(groups, Strides(*(filters * stride for stride in rows.strides))._replace(b=images.strides[1]))
    columns = [JointAxis(x.shape[0], Strides(b=images.strides[0], y=y.strides[0]))]
    y_steps = contiguous_strides([axis.outputs for axis in axes])
    for axis, walk, step, y_step in zip(axes, walks, steps, y_steps, strict=True):
        columns.append(JointAxis(axis.outputs, Strides(b=walk.stride * step, y=y_step)))
    product = Product([batch], rows, columns, depth, b_depth, is_interleaved)
    tensor_cores.multiply(plan, operands._replace(a=w, b=images), product)


def _saves_depth(channels: int, taps: int) -> bool:
    """Say whether to take the taps along the last axis as channels, which fills the packs of an image with few."""
    return 3 * ceil_div(channels * taps, PACK_BYTES) <= 2 * ceil_div(channels, PACK_BYTES) * taps


OPERATORS = [
    Operator("ConvInteger", plan_conv_integer, [versions(10)]),
    Operator("QLinearConv", plan_q_linear_conv, [versions(10)]),
]
