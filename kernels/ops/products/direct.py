"""Plans the convolutions of direct.cu, which need no tensor cores."""

import math
from collections.abc import Sequence

from opgap.kernels.layout import ceil_div, contiguous_strides, extent
from opgap.kernels.ops.movement.copying import contiguous, copy
from opgap.kernels.ops.products.joint_axes import reshaped
from opgap.kernels.ops.products.quantized import Operands
from opgap.kernels.ops.products.spatial_axes import bound, spatial_axes
from opgap.kernels.ops.windows.windows import SlidingAxis
from opgap.kernels.planning import PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 128
_WORD = 4
_PATCH_COLUMNS = 4
_SHORT_PATCH, _TALL_PATCH = 4, 7
"""A patch has either number of rows. The second divides the planes of networks that start from 224 by 224."""
_ENOUGH_THREADS = 2**17
_TALLEST_WINDOW, _LONGEST_STRIDE = 7, 2


def has_patches(axes: Sequence[SlidingAxis]) -> bool:
    """Say whether `by_patches` can take these windows, for which its kernel is unrolled."""
    is_dense = all(axis.window.dilation == 1 and axis.window.stride <= _LONGEST_STRIDE for axis in axes)
    return is_dense and (len(axes) == 1 or (len(axes) == 2 and axes[0].window.length <= _TALLEST_WINDOW))


def by_patches(plan: PlanBuilder, operands: Operands, axes: Sequence[SlidingAxis], groups: int) -> None:
    down, across = [SlidingAxis(1, 1), *axes][-2:]
    x, rows = operands.b, _patch_rows(operands.y, down, across)
    if x.size % _WORD or x.misalignment % _WORD:
        room = plan.temporary((ceil_div(x.size, _WORD) * _WORD,), x.dtype)
        x = copy(plan, reshaped(room, x.shape), x)
    kernel = "ConvolvePatchesKernel", down.window.length, down.window.stride, across.window.stride, rows
    items = ceil_div(down.outputs, rows) * ceil_div(across.outputs, _PATCH_COLUMNS)
    _launch(plan, kernel, operands._replace(b=x), [down, across], groups, items)


def _patch_rows(y: Tensor, down: SlidingAxis, across: SlidingAxis) -> int:
    """A taller patch reads each row fewer times, but takes more registers, and scatters the writes of odd rows."""
    if down.outputs == 1:
        return 1
    is_large = y.size >= _ENOUGH_THREADS * _TALL_PATCH * _PATCH_COLUMNS
    return _TALL_PATCH if is_large and down.window.stride == 1 and not across.outputs % _PATCH_COLUMNS else _SHORT_PATCH


def by_outputs(plan: PlanBuilder, operands: Operands, axes: Sequence[SlidingAxis], groups: int) -> None:
    _launch(plan, ("ConvolveOutputsKernel",), operands, axes, groups, math.prod(axis.outputs for axis in axes))


def _launch(
    plan: PlanBuilder,
    template: tuple[object, ...],
    operands: Operands,
    axes: Sequence[SlidingAxis],
    groups: int,
    items: int,
) -> None:
    """Each plane of the output has this many items, which are a thread's work."""
    y, w, x = operands.y, contiguous(plan, operands.a), contiguous(plan, operands.b)
    lengths, count = [axis.length for axis in axes], items * math.prod(y.shape[:2])
    overhang = 2 * _TALL_PATCH * _LONGEST_STRIDE
    bits = index_bits(y.size + _THREADS, w.size, x.size + (bound(axes) + overhang) * (lengths[-1] + 1))
    bits = max(bits, index_bits(*(one.span for one in operands if one)))
    zero_step, scale_step, bias_step = map(operands.step, ("a_zero", "a_scale", "bias"))
    params = struct(
        count=count,
        items=extent(items, bits),
        filters=extent(w.shape[0], bits),
        group_filters=extent(w.shape[0] // groups, bits),
        image_channels=x.shape[1],
        group_channels=w.shape[1],
        plane=math.prod(lengths),
        output_plane=math.prod(y.shape[2:]),
        taps=math.prod(w.shape[2:]),
        zero_step=zero_step,
        scale_step=scale_step,
        bias_step=bias_step,
        formats=operands.formats,
        patches_across=extent(ceil_div(axes[-1].outputs, _PATCH_COLUMNS), bits),
        last_word=(x.size - 1) // _WORD,
        **spatial_axes(axes, contiguous_strides(lengths), bits),
    )
    (kernel,) = compile_together("products/direct.cu", template)
    arguments = operands._replace(a=w, b=x)._asdict()
    plan.launch(kernel, bits, ceil_div(count, _THREADS), _THREADS, **arguments, params=params)
