"""Plans MaxPool of planes whose windows overlap, for sliding.cu."""

import math
from collections.abc import Sequence

from opgap.kernels.layout import ceil_div, even_share, extent
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.windows.windows import Window
from opgap.kernels.planning import WARP, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_TYPES = "float", "float16", "bfloat16"
_SLICE_BYTES = 4
_ROWS = 4, 8
"""A group has either of these numbers of output rows."""
_THREADS = 128
_COLUMNS = 128
_TALL = 64
_LONGEST_WINDOW = 31
"""A thread holds a window's column in registers."""
_LONGEST_AXIS = 2**30


def applies(x: Tensor, y: Tensor, windows: Sequence[Window]) -> bool:
    """Every window must reach the plane, since the kernel reads the nearest element in place of padding."""
    if x.element.name not in _TYPES or len(windows) != 2 or not y.size or y.shape[2] < min(_ROWS):
        return False
    # At a stride of 2, the general loop is as quick unless it can compare two elements at once.
    stride = min(windows[0].stride, _SLICE_BYTES // x.dtype.itemsize)
    return math.prod(window.length for window in windows) > 4 and all(
        (window.stride, window.dilation) == (stride, 1)
        and window.before < window.length <= _LONGEST_WINDOW
        and (outputs - 1) * stride - window.before < length <= _LONGEST_AXIS
        for window, length, outputs in zip(windows, x.shape[2:], y.shape[2:], strict=True)
    )


def _rows(height: int, window: Window) -> int:
    """A taller group reads each input fewer times, but the last one of a plane wastes more rows."""
    return max(_ROWS) if height >= _TALL and window.length > min(_ROWS) else min(_ROWS)


def launch(plan: PlanBuilder, y: Tensor, x: Tensor, windows: Sequence[Window]) -> None:
    (down, across), planes = windows, math.prod(x.shape[:2])
    (height, width), (output_height, output_width) = x.shape[2:], y.shape[2:]
    rows, columns = _rows(output_height, down), even_share(output_width, _COLUMNS // down.stride, WARP)
    sources = min((columns - 1) * across.stride + across.length, width)
    row_groups, column_tiles = ceil_div(output_height, rows), ceil_div(output_width, columns)
    group_count = ceil_div(planes, _SLICE_BYTES // x.dtype.itemsize) * row_groups
    groups = max(1, _THREADS // max(sources, columns))
    threads = ceil_div(groups * max(sources, columns), WARP) * WARP

    bits = index_bits(x.size, 2 * (group_count + groups) * rows * output_width)
    templates = (
        ("SlidingMaximumKernel", x.element.cuda, down.length, across.length, down.stride, each) for each in _ROWS
    )
    kernel = compile_together("windows/sliding.cu", *templates)[_ROWS.index(rows)]
    params = struct(
        column_tiles=extent(column_tiles, bits),
        row_groups=extent(row_groups, bits),
        sources=extent(sources, bits),
        columns=extent(columns, bits),
        groups=groups,
        group_count=group_count,
        planes=planes,
        height=height,
        width=width,
        output_height=output_height,
        output_width=output_width,
        top=down.before,
        left=across.before,
    )
    blocks, shared_bytes = column_tiles * ceil_div(group_count, groups), groups * sources * rows * _SLICE_BYTES
    plan.launch(kernel, bits, blocks, threads, shared_bytes, y=y, x=contiguous(plan, x), params=params)
