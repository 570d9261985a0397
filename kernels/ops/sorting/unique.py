"""Plans Unique."""

import math

import numpy as np

from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.sorting import compaction
from opgap.kernels.ops.sorting.compaction import SHARED_BYTES, THREADS, Marks
from opgap.kernels.ops.sorting.sort import Slices, sort
from opgap.kernels.plan import Memset, ReadLength, Slot
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits, normal_axes
from opgap.kernels.structs import struct

_MOST_BLOCKS = 4096
_INVERSE = 2


def plan_unique(node: Node, plan: PlanBuilder) -> None:
    x, axis = node.inputs[0], node.attributes["axis"]
    shape, (axis,) = ((x.size,), (0,)) if axis is None else (x.shape, normal_axes([axis], len(x.shape)))
    count = shape[axis]
    y = plan.output(shape, x.dtype, open_axis=axis if count else None)
    numbers = [
        plan.output((count,), np.dtype(np.int64), open_axis=0 if count and position != _INVERSE else None)
        for position in range(1, node.output_count)
    ]
    if count:
        part = compaction.part_of(x.element)
        inner = math.prod(shape[axis + 1 :]) * x.element.bits // part.bits
        slices = Slices(contiguous(plan, x).slot, part, math.prod(shape[:axis]), count, inner)
        _plan_groups(plan, slices, bool(node.attributes["sorted"]), y, *numbers)


def _plan_groups(
    plan: PlanBuilder,
    x: Slices,
    is_sorted: bool,
    y: Tensor,
    indices: Tensor | None = None,
    inverse: Tensor | None = None,
    counts: Tensor | None = None,
) -> None:
    word, size = x.element.cuda_word, max(x.outer * x.inner, 1)
    bits = index_bits(4 * x.count * size + _MOST_BLOCKS * THREADS)
    templates = ("MarkHeadsKernel", word), ("CopyHeadsKernel", word), ("GroupsKernel",), ("PlacesKernel",)
    mark_heads, copy_heads, find_groups, find_places, write = compile_together(
        "sorting/unique.cu", *templates, ("UniqueKernel", word)
    )
    words, order = sort(plan, x, bits, needs_order=bool(indices) or not is_sorted)
    data = {"words": words, "order": order, "x": x.slot}

    heads, params = compaction.new_marks(plan, x.count, bits), struct(count=x.count)
    tiles = heads.tiles, THREADS, SHARED_BYTES
    plan.launch(mark_heads, bits, *tiles, marks=heads.bits, counts=heads.counts, **data, slices=x.params)
    compaction.to_offsets(plan, bits, heads.counts, heads.total, heads.tiles)
    if not order:
        plan.steps.append(ReadLength(heads.total))
        plan.launch(copy_heads, bits, *tiles, y=y, **_ranks(heads), words=words, params=params)
        return

    starts, owners, places = plan.scratch(x.count * bits // 8), None, None
    if not is_sorted:
        owners, places = plan.temporary((x.count,), np.dtype(f"int{bits}")), plan.scratch(x.count * bits // 8)
        plan.steps.append(Memset(owners.slot, 0, x.count * bits // 8))
    found = {"starts": starts, "inverse": inverse, "owners": owners}
    plan.launch(find_groups, bits, *tiles, **found, **_ranks(heads), order=order, params=params)
    if owners:
        firsts = compaction.mark_non_zero(plan, owners, bits)
        plan.launch(find_places, bits, *tiles, places=places, **_ranks(firsts), owners=owners, params=params)

    plan.steps.append(ReadLength(heads.total))
    params = struct(count=x.count, slice=extent(size, bits), inner=extent(x.inner or 1, bits), is_empty=int(not y.size))
    outputs = {"y": y, "indices": indices, "inverse": inverse, "counts": counts}
    groups = {"total": heads.total, "starts": starts, "places": places}
    blocks = min(ceil_div(x.count * size, THREADS), _MOST_BLOCKS)
    plan.launch(write, bits, blocks, THREADS, **outputs, **groups, **data, params=params)


def _ranks(marks: Marks) -> dict[str, Slot]:
    return {"marks": marks.bits, "offsets": marks.counts}


OPERATORS = [Operator("Unique", plan_unique, [versions(11, 27), versions(28)])]
