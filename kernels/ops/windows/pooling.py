"""Plans MaxPool and LpPool."""

import math
from collections.abc import Sequence

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.windows import sliding, windows
from opgap.kernels.ops.windows.windows import Axis, Reduction, SlidingAxis
from opgap.kernels.planning import Node, PlanBuilder, Tensor
from opgap.kernels.structs import to_bits

_TILES = (2, 2), (3, 3), (1, 4), (1, 5), (5, 1)
_TILES_WITH_INDICES = (2, 2), (1, 3), (1, 4), (1, 5), (5, 1)
_OUTPUT_COST = 8
"""Beside its window, an output costs as much as this many taps."""
_LAUNCH_COST = 2**23


def plan_max_pool(node: Node, plan: PlanBuilder) -> None:
    x, order = node.inputs[0], node.attributes.get("storage_order", 0)
    if order not in (0, 1):
        raise OpgapError(f"storage_order must be 0 or 1, not {order}")
    axes = _pooled_axes(node)
    y = plan.output(_shape(x, axes), x.dtype)
    if node.output_count > 1:
        _launch(plan, "LocatedMaximum", [y, plan.output(y.shape, np.dtype(np.int64))], x, axes, (order, 0))
        return
    if sliding.applies(x, y, given := [axis.window for axis in axes]):
        sliding.launch(plan, y, x, given)
        return
    # Large windows that overlap are cheaper in two passes: along the last axis, and then along the others.
    *outer, last = axes
    first = [*(SlidingAxis(axis.length, axis.length) for axis in outer), last]
    second = [*outer, SlidingAxis(last.outputs, last.outputs)]
    if (_cost(axes) - _cost(first) - _cost(second)) * math.prod(x.shape[:2]) >= _LAUNCH_COST:
        between = plan.temporary(_shape(x, first), x.dtype)
        _launch(plan, "Maximum", [between], x, first)
        x, axes = between, second
    _launch(plan, "Maximum", [y], x, axes)


def plan_lp_pool(node: Node, plan: PlanBuilder) -> None:
    x, p = node.inputs[0], node.attributes["p"]
    if not 0 < p < 2**63:
        raise OpgapError(f"p must be positive and finite, not {p}")
    axes, dtype = _pooled_axes(node), x.element.computed_as.dtype
    y = plan.output(_shape(x, axes), x.dtype)
    if p in (1, 2):
        _launch(plan, "PlainNorm", [y], x, axes, (p == 2, 0))
    else:
        _launch(plan, "ScaledNorm", [y], x, axes, (to_bits(p, dtype), to_bits(1 / p, dtype)))


def _shape(x: Tensor, axes: list[SlidingAxis]) -> tuple[int, ...]:
    return *x.shape[:2], *(axis.outputs for axis in axes)


def _cost(axes: list[SlidingAxis]) -> int:
    return math.prod(axis.outputs for axis in axes) * (math.prod(axis.window.length for axis in axes) + _OUTPUT_COST)


def _launch(
    plan: PlanBuilder,
    name: str,
    outputs: Sequence[Tensor],
    x: Tensor,
    pooled: list[SlidingAxis],
    options: tuple[int, int] = (0, 0),
) -> None:
    kept = [one for one in pooled if (one.length, one.outputs, one.window.span, one.window.before) != (1, 1, 1, 0)]
    kept = [SlidingAxis(1, 1)] * (2 - len(kept)) + kept
    lengths = [axis.length for axis in kept]
    axes, gap = [], math.prod(lengths)
    for k, ((length, count, window), step) in enumerate(zip(kept, contiguous_strides(lengths), strict=True)):
        members = {"stride": window.stride, "dilation": window.dilation, "pad": window.before}
        members |= {"step": step, "column_major_step": math.prod(lengths[:k])}
        bound = count * window.stride + window.before + window.span + 8 * window.dilation
        axes.append(Axis(count, window.length, {"length": length}, members, bound))
        if count > 1:  # The innermost axis with several windows decides how far apart neighbours start.
            gap = window.stride * step
    tiles = _TILES_WITH_INDICES if len(outputs) > 1 else _TILES
    reduction = Reduction("windows/pooling.cu", (name, x.element.cuda, "PoolAxis"), tiles, options)
    windows.launch(plan, reduction, outputs, x, axes, gap)


def _pooled_axes(node: Node) -> list[SlidingAxis]:
    lengths = windows.spatial_shape(node.inputs[0])
    given = windows.windows_of(node, "kernel_shape", node.attributes["kernel_shape"], len(lengths))
    return [windows.sliding_axis(node, length, window) for length, window in zip(lengths, given, strict=True)]


OPERATORS = [
    Operator(
        "LpPool", plan_lp_pool, [versions(1, 21), versions(22)], backing=Backing("lp_pool", ("windows/pooling.cu",))
    ),
    Operator("MaxPool", plan_max_pool, [versions(1, 21), versions(22)]),
]
