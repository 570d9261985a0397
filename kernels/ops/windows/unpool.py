"""Plans MaxUnpool. templates/kernel/max_unpool/planner.j2 does the same in C++."""

import math

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.windows.windows import Window, spatial_shape, windows_of
from opgap.kernels.plan import Memset
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "windows/unpool.cu"
_THREADS = 256
_TILE_BYTES = 2**13
_MAX_TILE_BYTES = 2**15
_TILES_PER_SCATTER = 8


def plan_max_unpool(node: Node, plan: PlanBuilder) -> None:
    x, indices = node.inputs.values()
    if indices.shape != x.shape:
        raise OpgapError(f"the indices have shape {list(indices.shape)}, but the values have {list(x.shape)}")
    given = windows_of(node, "kernel_shape", node.attributes["kernel_shape"], len(spatial_shape(x)))
    y = plan.output(_output_shape(node, given), x.dtype)
    if not y.size:
        return
    tile, output_tile = _tile(x.shape, y, given) if x.size else (0, 0)
    tiles, span = (ceil_div(x.size, tile), tile * _TILES_PER_SCATTER) if tile else (0, _THREADS)
    bits, word = index_bits(max(x.size, y.size) + span + _MAX_TILE_BYTES), x.element.cuda_word
    templates = ("UnpoolTilesKernel", word), ("UnpoolScatterKernel", word, _TILES_PER_SCATTER)
    by_tiles, scatter = compile_together(_FILE, *templates)
    params = struct(count=x.size, output_count=y.size, tile=tile, output_tile=output_tile, tiles=tiles, span=span)
    x, indices, strays = contiguous(plan, x), contiguous(plan, indices), plan.scratch(tiles) if tiles else None
    if tiles:
        shared_bytes = output_tile * x.dtype.itemsize + 2 * PACK_BYTES
        plan.launch(
            by_tiles, bits, tiles, _THREADS, shared_bytes, y=y, x=x, indices=indices, strays=strays, params=params
        )
    else:
        plan.steps.append(Memset(y.slot, 0, y.size * y.dtype.itemsize))
    if blocks := ceil_div(x.size, span):
        plan.launch(scatter, bits, blocks, _THREADS, y=y, x=x, indices=indices, strays=strays, params=params)


def _tile(shape: tuple[int, ...], output: Tensor, given: list[Window]) -> tuple[int, int]:
    """Return the lengths of a run of the input and of the output's run that it was pooled from, or zeros if none fits.

    Planes are such runs, and so are the slices along an axis whose windows do not overlap.
    """
    if shape[:2] != output.shape[:2]:
        return 0, 0
    units = [(math.prod(shape[2:]), math.prod(output.shape[2:]))]
    for axis, window in enumerate(given, 2):
        if window.before or window.length > window.stride or shape[axis] * window.stride != output.shape[axis]:
            break
        units.append((math.prod(shape[axis + 1 :]), window.stride * math.prod(output.shape[axis + 1 :])))
        if window.stride > 1:  # The next axis's slices would lie in several runs.
            break
    for unit in units:
        if (size := max(unit) * output.dtype.itemsize) <= _MAX_TILE_BYTES:
            together = max(_TILE_BYTES // size, 1)
            return unit[0] * together, unit[1] * together
    return 0, 0


def _output_shape(node: Node, given: list[Window]) -> tuple[int, ...]:
    x = node.inputs[0]
    if "output_shape" in node.host_inputs:
        shape = tuple(node.integers("output_shape"))
    else:
        spans = ((n - 1) * w.stride + w.span - w.before - w.after for n, w in zip(x.shape[2:], given, strict=True))
        shape = (*x.shape[:2], *spans)
    if len(shape) != len(x.shape) or min(shape) < 0:
        raise OpgapError(f"an input of shape {list(x.shape)} cannot have an output of shape {list(shape)}")
    return shape


_BACKING = Backing("max_unpool", (_FILE,))
OPERATORS = [
    Operator("MaxUnpool", plan_max_unpool, [versions(9, 21), versions(22)], {"output_shape"}, backing=_BACKING)
]
