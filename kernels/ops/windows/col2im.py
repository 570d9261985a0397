"""Plans Col2Im. templates/kernel/col2im/planner.j2 does the same in C++."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.windows import windows
from opgap.kernels.ops.windows.windows import Axis, Reduction, Window
from opgap.kernels.planning import Node, PlanBuilder
from opgap.registry import dtypes

_FILE = "windows/col2im.cu"
_TILES = (1, 1), (2, 2), (3, 3), (1, 4)


def plan_col2im(node: Node, plan: PlanBuilder) -> None:
    x, image = node.inputs[0], node.integers("image_shape")
    if len(x.shape) != 3:
        raise OpgapError(f"the input must have 3 axes, not shape {list(x.shape)}")
    if min(image, default=-1) < 0:
        raise OpgapError(f"image_shape must be one or more lengths, not {image}")
    blocks = windows.windows_of(node, "block_shape", node.integers("block_shape"), len(image))
    counts = [(n + one.before + one.after - one.span) // one.stride + 1 for n, one in zip(image, blocks, strict=True)]
    size = math.prod(block.length for block in blocks)
    if min(counts) < 1:
        raise OpgapError(f"no block fits an image of shape {image} with its pads")
    if x.shape[1] % size or x.shape[2] != math.prod(counts):
        raise OpgapError(f"the input must have shape [N, C * {size}, {math.prod(counts)}], not {list(x.shape)}")
    y = plan.output((x.shape[0], x.shape[1] // size, *image), x.dtype)

    every, element = zip(image, counts, blocks, strict=True), x.element
    kept = [(n, count, block) for n, count, block in every if (n, count, block.span, block.before) != (1, 1, 1, 0)]
    if element.kind == "complex":  # The two parts are one more axis.
        kept, element = [*kept, (2, 2, Window())], dtypes.of(np.finfo(x.dtype).dtype)
    types = "Sum", element.cuda_word if element.is_integer else element.cuda, "Col2ImAxis"
    axes = _axes([(1, 1, Window())] * (2 - len(kept)) + kept)
    windows.launch(plan, Reduction(_FILE, types, _TILES, merges=False), [y], x, axes)


def _axes(kept: list[tuple[int, int, Window]]) -> list[Axis]:
    """Each of `kept` has the image's length along an axis, the number of blocks there, and the block."""
    steps = contiguous_strides([*(block.length for _, _, block in kept), *(count for _, count, _ in kept)])
    axes = []
    for k, (length, count, block) in enumerate(kept):
        covering, extents = ceil_div(block.span, block.stride), {"stride": block.stride, "dilation": block.dilation}
        members = {"by_stride": covering < block.length, "pad": block.before, "block_length": block.length}
        members |= {"blocks": count, "element_step": steps[k], "block_step": steps[len(kept) + k]}
        bound = length + block.before + block.span + 8 * max(block.stride, block.dilation)
        axes.append(Axis(length, min(covering, block.length), extents, members, bound))
    return axes


_BACKING = Backing("col2im", (_FILE,))
OPERATORS = [Operator("Col2Im", plan_col2im, [versions(18)], {"image_shape", "block_shape"}, backing=_BACKING)]
