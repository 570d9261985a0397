"""Plans a stable sort of a tensor's slices along one axis."""

from typing import NamedTuple

import numpy as np

from opgap.kernels.layout import ceil_div
from opgap.kernels.ops.sorting.compaction import THREADS, to_offsets
from opgap.kernels.plan import Memset, Slot
from opgap.kernels.planning import WARP, Argument, PlanBuilder, compile_together
from opgap.kernels.structs import Struct, struct, to_bits
from opgap.registry import dtypes

_FILE = "sorting/sort.cu"
_DIGITS = THREADS
_TILE = THREADS * 16
_MOST_MERGED = 2**13
"""Up to this many elements, launches cost more than work does, and the merge sort has fewer of them."""


class Slices(NamedTuple):
    """A contiguous tensor of this shape has `count` slices along its middle axis."""

    slot: Slot
    element: dtypes.ElementType
    outer: int
    count: int  # type: ignore[assignment]
    inner: int

    @property
    def ordering(self) -> Struct:
        sign = 2 ** (self.element.bits - 1) if self.element.kind in ("float", "int") else 0
        return struct(sign=sign, infinity=to_bits(np.inf, self.element.dtype) if self.element.is_float else 0)

    @property
    def params(self) -> Struct:
        return struct(outer=self.outer, count=self.count, inner=self.inner, ordering=self.ordering)


class Sorted(NamedTuple):
    """At least one of the two buffers is there."""

    words: Slot | None
    """These are the elements themselves, in order."""
    order: Slot | None
    """These are the slices' positions, as indices."""


def sort(plan: PlanBuilder, x: Slices, bits: int, *, needs_order: bool) -> Sorted:
    if x.outer * x.inner == 1 and x.count > _MOST_MERGED:
        return _by_digits(plan, x, bits, needs_order)
    (kernel,) = compile_together(_FILE, ("MergeKernel", x.element.cuda_word))
    blocks, shared_bytes = ceil_div(x.count, THREADS), THREADS * bits // 8
    buffers, source = [plan.scratch(x.count * bits // 8) for _ in range(min(blocks, 2))], None
    for level in range(1 + (blocks - 1).bit_length()):
        target, params = buffers[level % 2], struct(slices=x.params, run=THREADS // 2 << level)
        plan.launch(kernel, bits, blocks, THREADS, shared_bytes, target=target, source=source, x=x.slot, params=params)
        source = target
    return Sorted(None, source)


def _by_digits(plan: PlanBuilder, x: Slices, bits: int, needs_order: bool) -> Sorted:
    word, tiles, index_bytes = x.element.cuda_word, ceil_div(x.count, _TILE), bits // 8
    count, scatter = compile_together(_FILE, ("CountDigitsKernel", word), ("ScatterDigitsKernel", word))
    words = plan.scratch(2 * x.count * x.element.dtype.itemsize)
    order = plan.scratch(2 * x.count * index_bytes) if needs_order else None
    counts, totals, differing = plan.scratch(_DIGITS * tiles * index_bytes), plan.scratch(_DIGITS * 8), plan.scratch(8)
    tables = THREADS // WARP * (_DIGITS * 2 + 2 * index_bytes) + _DIGITS * index_bytes
    staged = _TILE * max(x.element.dtype.itemsize, index_bytes)
    plan.steps.append(Memset(differing, 0, 8))
    for shift in range(0, x.element.bits, 8):
        source: dict[str, Argument] = {"x": x.slot, "params": struct(count=x.count, shift=shift, ordering=x.ordering)}
        plan.launch(count, bits, tiles, THREADS, tables, counts=counts, differing=differing, words=words, **source)
        to_offsets(plan, bits, counts, totals, tiles, _DIGITS)
        places = {"offsets": counts, "totals": totals, "differing": differing}
        plan.launch(scatter, bits, tiles, THREADS, tables + staged, words=words, order=order, **places, **source)
    return Sorted(words, order)
