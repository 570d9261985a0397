"""Plans interleave.cu, which rewrites a tensor of bytes so that tensor cores can load it."""

import math
from collections.abc import Sequence

from opgap.kernels.layout import ceil_div, extent, strided_layout
from opgap.kernels.ops.products.spatial_axes import MAX_AXES, bound, spatial_axes, spatial_axis
from opgap.kernels.ops.windows.windows import SlidingAxis
from opgap.kernels.planning import PACK_BYTES, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 256


def interleaved(plan: PlanBuilder, x: Tensor, axes: Sequence[SlidingAxis], padding: Tensor | None = None) -> Tensor:
    """Turn [..., channels, *lengths] into [..., packs, *outputs, 16], with zeros after the last channel.

    Only the last of the axes may have several taps, each of which then counts as a channel.
    """
    at = len(x.shape) - len(axes) - 1
    packs = ceil_div(x.shape[at] * axes[-1].window.length, PACK_BYTES)
    y = plan.temporary((*x.shape[:at], packs, *(axis.outputs for axis in axes), PACK_BYTES), x.dtype)
    if not y.size:
        return y
    count = y.size // PACK_BYTES
    bits = index_bits(y.size + _THREADS, x.span, bound(axes))
    params = struct(
        count=count,
        channels=x.shape[at],
        channel_step=x.strides[at],
        rows=extent(math.prod(axis.outputs for axis in axes[:-1]), bits),
        packs=extent(packs, bits),
        last=spatial_axis(axes[-1], x.strides[-1], bits),
        outer=strided_layout(x.shape[:at], x.strides[:at], bits, MAX_AXES),
        **spatial_axes(axes[:-1], x.strides[at + 1 : -1], bits),
    )
    (kernel,) = compile_together("products/interleave.cu", ("InterleaveKernel",))
    plan.launch(kernel, bits, ceil_div(count, _THREADS), _THREADS, y=y, x=x, zero=padding, params=params)
    return y


def whole(length: int) -> SlidingAxis:
    """Return an axis that is copied as it is."""
    return SlidingAxis(length, length)
