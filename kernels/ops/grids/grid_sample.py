"""Plans GridSample."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import Memset
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, array, struct
from opgap.registry import dtypes

_THREADS = 128
_MAX_AXES = 8
_ANY_RANK_SINCE = 20
_ENOUGH_THREADS = 2**18
_LEAST_CHANNELS, _MOST_CHANNELS = 4, 16
_COUNTS_UP_TO = {"float16": 2048, "bfloat16": 256}
_PADDINGS = "zeros", "border", "reflection"
_GRID_TYPES = "float", "double", "float16", "bfloat16"
"""These two lists have the order of their enums."""


def plan_grid_sample(node: Node, plan: PlanBuilder) -> None:
    x, grid, rank = node.inputs[0], node.inputs[1], len(node.inputs[0].shape) - 2
    prefix = "" if node.version >= _ANY_RANK_SINCE else "bi"
    tap_counts = {"nearest": 1, f"{prefix}linear": 2, f"{prefix}cubic": 4}
    taps, padding = tap_counts[str(node.choice("mode", tap_counts))], node.choice("padding_mode", _PADDINGS)
    if rank < 1 or len(grid.shape) != rank + 2 or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise OpgapError(f"a grid of shape {list(grid.shape)} cannot sample an input of shape {list(x.shape)}")
    if rank != 2 and node.version < _ANY_RANK_SINCE:
        raise OpgapError(f"the input must have 4 axes, not shape {list(x.shape)}")
    if rank > _MAX_AXES:
        raise UnsupportedError(f"more than {_MAX_AXES} spatial axes are unsupported")
    if x.element.kind == "complex" and taps > 1:
        raise UnsupportedError(f"mode {node.attributes['mode']!r} is unsupported for {x.dtype}; 'nearest' takes it")
    y = plan.output((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    if y.size and x.size:
        _launch(node, plan, y, contiguous(plan, grid), taps)
    elif y.size and padding == "zeros":
        plan.steps.append(Memset(y.slot, 0, y.size * y.dtype.itemsize))
    elif y.size:
        raise OpgapError(f"an input of shape {list(x.shape)} has no border to pad with")


def _launch(node: Node, plan: PlanBuilder, y: Tensor, grid: Tensor, taps: int) -> None:
    x, element = node.inputs[0], y.element
    fits_float = taps == 1 or (element.is_float and element.bits <= 32)
    value = "float" if fits_float and grid.element.bits <= 32 else "double"
    sampled = element.cuda_word if taps == 1 else element.cuda
    template = "GridSampleKernel", sampled, element.cuda_word, value, taps, len(x.shape) - 2
    (kernel,) = compile_together("grids/grid_sample.cu", template)

    channels, points, aligns_corners = x.shape[1], math.prod(y.shape[2:]), bool(node.attributes["align_corners"])
    per_thread = min(max(y.size // _ENOUGH_THREADS // _LEAST_CHANNELS, 1) * _LEAST_CHANNELS, _MOST_CHANNELS)
    groups = ceil_div(channels, per_thread)
    count = x.shape[0] * groups * points
    bits = index_bits(y.size + _THREADS, x.span, grid.size, 16 * max(x.shape[2:]))
    spatial = zip(x.shape[:1:-1], x.strides[:1:-1], strict=True)
    params = struct(
        count=count,
        channels=channels,
        channels_per_thread=per_thread,
        batch_stride=x.strides[0],
        channel_stride=x.strides[1],
        aligns_corners=np.uint32(aligns_corners),
        padding=np.uint32(_PADDINGS.index(node.attributes["padding_mode"])),
        grid_type=np.uint32(_GRID_TYPES.index(grid.element.name)),
        points=extent(points, bits),
        groups=extent(groups, bits),
        axes=array([_axis(length, stride, aligns_corners, grid.element) for length, stride in spatial], _MAX_AXES),
    )
    plan.launch(kernel, bits, ceil_div(count, _THREADS), _THREADS, y=y, x=x, grid=grid, params=params)


def _axis(length: int, stride: int, aligns_corners: bool, grid_type: dtypes.ElementType) -> Struct:
    """A narrow grid computes in float where its own type cannot number every pixel."""
    precision = grid_type if length <= _COUNTS_UP_TO.get(grid_type.name, 0) else grid_type.computed_as
    period = max(2 * (length - aligns_corners), 1)
    return struct(length=length, stride=stride, period=period, precision=np.uint32(_GRID_TYPES.index(precision.name)))


OPERATORS = [Operator("GridSample", plan_grid_sample, [versions(16, 21), versions(22)])]
