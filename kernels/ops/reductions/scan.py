"""Plans CumSum and CumProd, with scan_rows.cu for the innermost axis, and scan_columns.cu or scan_strips.cu."""

import math
from functools import partial
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import Memset
from opgap.kernels.planning import (
    PACK_BYTES,
    WARP,
    Node,
    PlanBuilder,
    Tensor,
    compile_together,
    index_bits,
    normal_axes,
)
from opgap.kernels.structs import struct

_ROW_THREADS = 8 * WARP
# A thread scans either of these numbers of packs. A small tensor is done sooner with few.
_FEW_PACKS, _MANY_PACKS = 4, 8
_SMALL_BYTES = 2**21

_COLUMN_THREADS = 128
# When all threads take one step, they read some bytes. The first figure keeps the memory busy with narrow loads,
# the second does so with wide loads, and an axis is cut into segments to reach the third.
_ENOUGH_BYTES, _WIDE_BYTES, _SPLIT_BYTES = 40 * 2**10, 384 * 2**10, 512 * 2**10
_CACHE_LINE = 128
_MAX_UNCUT_LENGTH = 256
_MIN_SEGMENT = 32
_MAX_SEGMENTS = 4096

_STRIP_THREADS = 256
# A strip is between these numbers of packs wide, and as wide as leaves enough strips.
_NARROWEST_STRIP, _WIDEST_STRIP, _ENOUGH_STRIPS = 4, 16, 128
# With fewer packs in one step the strips are too few. With more, a thread can walk down its own columns.
_STRIP_STEP_PACKS = range(256, 8192)


class _Scan(NamedTuple):
    """The scan runs along the middle axis of a tensor of shape [outer, length, inner]."""

    outer: int
    length: int
    inner: int
    exclusive: int
    reverse: int
    element: str | None
    total: str
    """This type of totals.cuh holds the sum or the product of a stretch."""
    total_bytes: int


def plan_scan(node: Node, plan: PlanBuilder, *, total: str) -> None:
    x, given = node.inputs[0], node.host_inputs["axis"]
    # Exporters write the axis as a list of one too.
    if given.shape not in ((), (1,)):
        raise OpgapError(f"axis must be one number, not of shape {list(given.shape)}")
    if not x.shape:
        raise OpgapError("x must have an axis, but it is a scalar")
    (axis,) = normal_axes([given.item()], len(x.shape))
    exclusive, reverse = node.attributes["exclusive"], node.attributes["reverse"]
    if not {exclusive, reverse} <= {0, 1}:
        raise OpgapError(f"exclusive and reverse must be 0 or 1, not {exclusive} and {reverse}")
    y = plan.output(x.shape, x.dtype)
    if not y.size:
        return
    size = x.element.computed_as.dtype.itemsize
    # A total of signed integers has the same bits as one of unsigned ones. A product of floats has an exponent too.
    element = x.element.cuda if x.element.is_float else x.element.cuda_word
    total_bytes = 2 * size if total == "Product" and x.element.is_float else size
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    scan = _Scan(outer, length, inner, exclusive, reverse, element, f"{total}<{element}>", total_bytes)
    planner = _scan_rows if inner == 1 or length == 1 else _scan_columns
    if inner % x.per_pack == 0 and length > _MAX_UNCUT_LENGTH and outer * inner // x.per_pack in _STRIP_STEP_PACKS:
        planner = _scan_strips
    planner(plan, y, contiguous(plan, x, aligned=True), scan)


def _scan_rows(plan: PlanBuilder, y: Tensor, x: Tensor, scan: _Scan) -> None:
    templates = (("ScanRowsKernel", scan.element, scan.total, packs) for packs in (_FEW_PACKS, _MANY_PACKS))
    few, many = compile_together("reductions/scan_rows.cu", *templates)
    kernel, packs = (few, _FEW_PACKS) if x.size * x.dtype.itemsize <= _SMALL_BYTES else (many, _MANY_PACKS)
    tile = _ROW_THREADS * packs * x.per_pack
    padded, tiles = ceil_div(x.size, x.per_pack) * x.per_pack, ceil_div(x.size, tile)
    first_column = (x.size - padded) % scan.length if scan.reverse else 0
    # A tile needs to look back only if a row crosses from one tile into the next.
    levels = 0 if tile % scan.length == first_column == 0 else ceil_div((tiles - 1).bit_length(), 5)
    entries, bits = None, index_bits(x.size + scan.length + tile)
    if levels:
        size = 2 * sum(tiles // WARP**level + 1 for level in range(levels)) * scan.total_bytes
        entries = plan.scratch(size)
        plan.steps.append(Memset(entries, 0, size))
    params = struct(
        count=x.size,
        padded=padded,
        first_column=first_column,
        row_starts=sum(1 << column for column in range(0, x.per_pack, scan.length)),
        exclusive=scan.exclusive,
        reverse=scan.reverse,
        length=extent(scan.length, bits),
        levels=levels,
    )
    # Shared memory holds the warps' totals, and then the tile with its gaps.
    shared_bytes = (16 + _ROW_THREADS * packs * 9 // 8) * PACK_BYTES
    plan.launch(kernel, bits, tiles, _ROW_THREADS, shared_bytes, y=y, x=x, entries=entries, params=params)


def _segment_length(length: int, step_bytes: int) -> int:
    """Decide how far a thread walks. A cut costs two launches and a second read, but a long walk leaves memory idle."""
    if length * (1 - step_bytes / _ENOUGH_BYTES) <= _MAX_UNCUT_LENGTH:
        return length
    return max(ceil_div(length, min(_SPLIT_BYTES // step_bytes, _MAX_SEGMENTS)), _MIN_SEGMENT)


def _scan_strips(plan: PlanBuilder, y: Tensor, x: Tensor, scan: _Scan) -> None:
    (kernel,) = compile_together("reductions/scan_strips.cu", ("ScanStripsKernel", scan.element, scan.total))
    # A block computes the offsets of rows beyond the end too.
    row_packs, bits = scan.inner // x.per_pack, index_bits(4 * x.size)
    packs = scan.outer * row_packs
    width = min(max(1 << (packs // _ENOUGH_STRIPS).bit_length() - 1, _NARROWEST_STRIP), _WIDEST_STRIP)
    params = struct(
        packs=packs,
        length=scan.length,
        exclusive=scan.exclusive,
        reverse=scan.reverse,
        row_packs=extent(row_packs, bits),
        width=extent(width, 32),
    )
    blocks, shared_bytes = ceil_div(packs, width), _STRIP_THREADS * x.per_pack * scan.total_bytes
    plan.launch(kernel, bits, blocks, _STRIP_THREADS, shared_bytes, y=y, x=x, params=params)


def _scan_columns(plan: PlanBuilder, y: Tensor, x: Tensor, scan: _Scan) -> None:
    columns = scan.outer * scan.inner
    step_bytes, row_bytes = columns * x.dtype.itemsize, scan.inner * x.dtype.itemsize
    segment = _segment_length(scan.length, step_bytes)
    segments = ceil_div(scan.length, segment)
    is_wide = row_bytes % PACK_BYTES == 0 and row_bytes >= _CACHE_LINE and step_bytes * segments >= _WIDE_BYTES
    names = "TotalSegmentsKernel", "ScanColumnsKernel"
    walking = ((name, scan.element, scan.total, n) for n in (1, x.per_pack) for name in names)
    carry, *kernels = compile_together("reductions/scan_columns.cu", ("ScanSegmentsKernel", scan.total), *walking)
    width, (gather, walk) = (x.per_pack, kernels[2:]) if is_wide else (1, kernels[:2])
    threads, bits = columns // width * segments, index_bits(columns * (scan.length + segment) + _COLUMN_THREADS)
    params = struct(
        threads=threads,
        length=scan.length,
        inner=scan.inner,
        segment=segment,
        exclusive=scan.exclusive,
        reverse=scan.reverse,
        bundles=extent(scan.inner // width, bits),
        segments=extent(segments, bits),
    )
    totals, blocks = None, ceil_div(threads, _COLUMN_THREADS)
    if segments > 1:
        totals = plan.scratch(columns * segments * scan.total_bytes)
        carry_blocks = ceil_div(columns * WARP, _COLUMN_THREADS)
        plan.launch(gather, bits, blocks, _COLUMN_THREADS, totals=totals, x=x, params=params)
        plan.launch(carry, bits, carry_blocks, _COLUMN_THREADS, totals=totals, params=params)
    plan.launch(walk, bits, blocks, _COLUMN_THREADS, y=y, x=x, totals=totals, params=params)


_BACKING = Backing("cum_prod", ("reductions/scan_rows.cu", "reductions/scan_columns.cu", "reductions/scan_strips.cu"))
"""templates/kernel/cum_prod/planner.j2 makes the same plan in C++."""
OPERATORS = [
    Operator("CumSum", partial(plan_scan, total="Sum"), [versions(11, 13), versions(14)], host_inputs={"axis"}),
    Operator("CumProd", partial(plan_scan, total="Product"), [versions(26)], host_inputs={"axis"}, backing=_BACKING),
]
