"""Plans MaxRoiPool. templates/kernel/max_roi_pool/planner.j2 does the same in C++."""

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "windows/roi_pool.cu"
_THREADS = 256
_CHANNELS_PER_THREAD = 4
_LONGEST_SIDE = 2**31 - 1


def plan_max_roi_pool(node: Node, plan: PlanBuilder) -> None:
    x, rois, pooled = node.inputs[0], node.inputs[1], node.attributes["pooled_shape"]
    if len(x.shape) != 4 or len(rois.shape) != 2 or rois.shape[1] != 5:
        raise OpgapError(f"X must have 4 axes and rois 5 columns, not shapes {list(x.shape)} and {list(rois.shape)}")
    if len(pooled) != 2 or min(pooled) < 1:
        raise OpgapError(f"pooled_shape must be two positive lengths, not {list(pooled)}")
    (images, channels, height, width), (rows, columns) = x.shape, pooled
    if max(height, width) > _LONGEST_SIDE:
        raise UnsupportedError(f"an image with a side of more than {_LONGEST_SIDE} is unsupported")
    y = plan.output((rois.shape[0], channels, rows, columns), x.dtype)
    if not y.size:
        return
    groups, bits = ceil_div(channels, _CHANNELS_PER_THREAD), index_bits(x.size, 5 * y.size + _THREADS)
    count = rois.shape[0] * groups * rows * columns
    params = struct(
        count=count,
        images=images,
        channels=channels,
        height=height,
        width=width,
        columns=extent(columns, bits),
        rows=extent(rows, bits),
        channel_groups=extent(groups, bits),
        scale=np.float64(node.attributes["spatial_scale"]),
    )
    x, rois = contiguous(plan, x), contiguous(plan, rois)
    (kernel,) = compile_together(_FILE, ("RoiPoolKernel", x.element.cuda))
    plan.launch(kernel, bits, ceil_div(count, _THREADS), _THREADS, y=y, x=x, rois=rois, params=params)


_BACKING = Backing("max_roi_pool", (_FILE,))
OPERATORS = [Operator("MaxRoiPool", plan_max_roi_pool, [versions(1, 21), versions(22)], backing=_BACKING)]
