"""Plans NonZero, and the compaction that Unique shares with it. marks.cuh has the method."""

from typing import NamedTuple

import numpy as np

from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import MAX_AXES, ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import ReadLength, Slot
from opgap.kernels.planning import WARP, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import array, struct
from opgap.registry import dtypes

THREADS = 256
TILE = THREADS * WARP
SHARED_BYTES = THREADS * 8 + WARP * 8
_COUNTS_PER_THREAD = 17
_FILE = "sorting/compaction.cu"
_OFFSETS, _COORDINATES = compile_together(_FILE, ("OffsetsKernel",), ("CoordinatesKernel",))


class Marks(NamedTuple):
    """These buffers hold a bit for each element, a count or an offset for each tile, and the number of set bits."""

    tiles: int
    bits: Slot
    counts: Slot
    total: Slot


def new_marks(plan: PlanBuilder, count: int, bits: int) -> Marks:
    tiles = ceil_div(count, TILE)
    return Marks(tiles, plan.scratch(tiles * TILE // 8), plan.scratch(tiles * bits // 8), plan.scratch(8))


def to_offsets(plan: PlanBuilder, bits: int, counts: Slot, totals: Slot, length: int, rows: int = 1) -> None:
    shared_bytes = (THREADS * _COUNTS_PER_THREAD + WARP) * bits // 8
    plan.launch(_OFFSETS, bits, rows, THREADS, shared_bytes, counts=counts, totals=totals, params=struct(count=length))


def part_of(element: dtypes.ElementType) -> dtypes.ElementType:
    """A complex number has two parts, and any other is its own part."""
    return dtypes.of(np.dtype(f"f{element.bits // 16}")) if element.kind == "complex" else element


def mark_non_zero(plan: PlanBuilder, x: Tensor, bits: int) -> Marks:
    """`x` is contiguous."""
    marks, part = new_marks(plan, x.size, bits), part_of(x.element)
    (kernel,) = compile_together(_FILE, ("MarkNonZeroKernel", part.cuda_word, x.element.bits // part.bits))
    params = struct(count=x.size, bits=2 ** (part.bits - part.is_float) - 1)
    plan.launch(
        kernel, bits, marks.tiles, THREADS, SHARED_BYTES, marks=marks.bits, counts=marks.counts, x=x, params=params
    )
    to_offsets(plan, bits, marks.counts, marks.total, marks.tiles)
    return marks


def plan_non_zero(node: Node, plan: PlanBuilder) -> None:
    x, rank = node.inputs[0], len(node.inputs[0].shape)
    if rank > MAX_AXES:
        raise UnsupportedError(f"more than {MAX_AXES} axes are unsupported")
    y = plan.output((rank, x.size), np.dtype(np.int64), open_axis=1 if x.size else None)
    if not x.size:
        return
    bits = index_bits(2 * x.size + TILE)
    marks = mark_non_zero(plan, contiguous(plan, x), bits)
    plan.steps.append(ReadLength(marks.total))
    if rank:
        params = struct(count=x.size, rank=rank, axes=array([extent(size, bits) for size in x.shape], MAX_AXES))
        given = {"marks": marks.bits, "offsets": marks.counts, "total": marks.total}
        plan.launch(_COORDINATES, bits, marks.tiles, THREADS, SHARED_BYTES, y=y, **given, params=params)


OPERATORS = [Operator("NonZero", plan_non_zero, [versions(9, 12), versions(13)])]
