"""Col2Im: the host half of cuda/fold.cu."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import windows
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.elementwise import FLOAT_FORMATS
from opgap.kernels.fields import listed
from opgap.kernels.launch import Output
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.windows import Axis, Reduction, Window

_TILES = (1, 1), (2, 2), (3, 3), (1, 4)


def col2im(call: Call) -> Plan:
    (x,), image = call.operands, listed(call, "image_shape")
    if len(x.shape) != 3:
        raise OpgapError(f"the input must have 3 axes, not shape {list(x.shape)}")
    if min(image, default=-1) < 0:
        raise OpgapError(f"image_shape must be one or more lengths, not {image}")
    blocks = windows.windows_of(call, "block_shape", listed(call, "block_shape"), len(image))
    counts = [(n + one.before + one.after - one.span) // one.stride + 1 for n, one in zip(image, blocks, strict=True)]
    size = math.prod(block.length for block in blocks)
    if min(counts) < 1:
        raise OpgapError(f"no block fits an image of shape {image} with its pads")
    if x.shape[1] % size or x.shape[2] != math.prod(counts):
        raise OpgapError(f"the input must have shape [N, C * {size}, {math.prod(counts)}], not {list(x.shape)}")
    shape = (x.shape[0], x.shape[1] // size, *image)

    kept = [
        each
        for each in zip(image, counts, blocks, strict=True)
        if (*each[:2], each[2].span) != (1, 1, 1) or each[2].before
    ]
    dtype = x.dtype
    if dtype.kind == "c":  # The two parts are one more axis.
        kept, dtype = [*kept, (2, 2, Window())], np.finfo(dtype).dtype
    axes = _axes([(1, 1, Window())] * (2 - len(kept)) + kept)
    whole = "Bool" if dtype.kind == "b" else f"Whole<u{dtype.itemsize * 8}>"
    how = Reduction("fold.cu", ("Total", FLOAT_FORMATS.get(dtype.name, whole), "FoldAxis"), _TILES, merges=False)
    return windows.plan(how, x, (Output(shape, x.dtype),), math.prod(shape[:2]), axes)


def _axes(kept: list[tuple[int, int, Window]]) -> list[Axis]:
    """From the image's length, the count of blocks and the block along each."""
    steps = contiguous_strides([*(block.length for _, _, block in kept), *(count for _, count, _ in kept)])
    axes = []
    for k, (length, count, block) in enumerate(kept):
        covering = ceil_div(block.span, block.stride)
        fields = covering < block.length, block.before, block.length, count, steps[k], steps[len(kept) + k]
        reach = length + block.before + block.span + 8 * max(block.stride, block.dilation)
        axes.append(Axis(length, min(covering, block.length), (block.stride, block.dilation), fields, reach))
    return axes


OPERATORS = {"Col2Im": Operator(col2im, frozenset({"image_shape", "block_shape"}), versions=(18,))}
