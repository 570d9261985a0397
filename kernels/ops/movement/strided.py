"""Plans the one mover that fills a contiguous tensor from a strided view of another."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from opgap.kernels.layout import StridedAxis, ceil_div, contiguous_strides, extent, layout, merged, strided_layout
from opgap.kernels.planning import PACK_BYTES, WARP, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, struct

_FILE = "movement/strided.cu"
_THREADS = 256
_PACKS = 2
_LONG_ROW_BYTES = 128
_TILE_BYTES = 16384
_SMALL_TILE_BYTES = 4096
_ENOUGH_TILES = 512
_MAX_TILE_AXES = 8
_SECTOR_BYTES = 32
_BANK_BYTES = 4
_LINE_BYTES = WARP * _BANK_BYTES


def move(plan: PlanBuilder, y: Tensor, x: Tensor, axes: Iterable[StridedAxis]) -> Tensor:
    """Fill and return `y`, an output or a temporary, with the elements that a walk along these axes meets in `x`."""
    if not y.size:
        return y
    walk, bits = merged(axes) or [StridedAxis(1, 1)], x.element.bits
    if y.is_packed and not x.is_packed:
        _move_sub_bytes(plan, y, x, walk)
        return y
    # Neighbours that stay neighbours move as one wider element.
    widest = _vector_bits(bits, walk, x.misalignment)
    if widest > bits and widest >= 8:
        *outer, inner = (StridedAxis(size, stride * bits // widest) for size, stride in walk)
        walk, bits = merged([*outer, StridedAxis(inner.size * bits // widest, 1)]) or [StridedAxis(1, 1)], widest
    row = walk[-1]
    if bits >= 8 and (len(walk) == 1 or (row.stride in (0, 1) and row.size * bits >= 8 * _LONG_ROW_BYTES)):
        _move_rows(plan, y, x, walk, bits)
    elif not _move_tiles(plan, y, x, walk, bits):
        _move_sub_bytes(plan, y, x, walk)
    return y


def word_of(size: int) -> str:
    """Return the CUDA type in which this many bytes move at once."""
    return "uint4" if size == PACK_BYTES else f"uint{8 * size}_t"


def _vector_bits(bits: int, walk: Sequence[StridedAxis], misalignment: int = 0, starts: Iterable[int] = ()) -> int:
    """Return the width of the widest aligned access that suits a walk, which may begin at sums of these offsets."""
    *outer, inner = merged(walk) or [StridedAxis(1, 1)]
    elements = math.gcd(inner.size if inner.stride == 1 else 1, *(axis.stride for axis in outer), *starts)
    return math.gcd(8 * PACK_BYTES, 8 * misalignment, bits * elements)


def _layout(walk: Sequence[StridedAxis], bits: int, **limit: int) -> Struct:
    return strided_layout([axis.size for axis in walk], [axis.stride for axis in walk], bits, **limit)


def _move_rows(plan: PlanBuilder, y: Tensor, x: Tensor, walk: Sequence[StridedAxis], element_bits: int) -> None:
    count, per_block = math.prod(axis.size for axis in walk), _THREADS * _PACKS * PACK_BYTES * 8 // element_bits
    bits = index_bits(count + per_block, x.span)
    (kernel,) = compile_together(_FILE, ("MoveRowsKernel", word_of(element_bits // 8), _PACKS))
    params = struct(count=count, pitch=np.uint32(0), source=_layout(walk, bits))
    plan.launch(kernel, bits, ceil_div(count, per_block), _THREADS, y=y, x=x, params=params)


def _move_sub_bytes(plan: PlanBuilder, y: Tensor, x: Tensor, walk: Sequence[StridedAxis]) -> None:
    bits = index_bits(y.size + 8 * _THREADS, x.span)
    (kernel,) = compile_together(_FILE, ("MoveSubByteKernel", y.element.bits))
    params = struct(count=y.size, pitch=np.uint32(x.element.bits if x.is_packed else 8), source=_layout(walk, bits))
    plan.launch(kernel, bits, ceil_div(y.element.byte_count(y.size), _THREADS), _THREADS, y=y, x=x, params=params)


class _Tile(NamedTuple):
    """These walks cover one tile: in the input, and then in the output's order, in shared memory and in the output."""

    source: list[StridedAxis]
    staged: list[StridedAxis]
    target: list[StridedAxis]


def _move_tiles(plan: PlanBuilder, y: Tensor, x: Tensor, walk: Sequence[StridedAxis], element_bits: int) -> bool:
    """Return False, and plan nothing, if the tiles of a packed tensor would share bytes."""
    sizes, source_strides = [axis.size for axis in walk], [axis.stride for axis in walk]
    target_strides = contiguous_strides(sizes)
    input_order = sorted((k for k, axis in enumerate(walk) if axis.stride), key=lambda k: -abs(source_strides[k]))
    lengths = _tile_lengths(sizes, input_order, element_bits)
    staged_strides = dict(zip(input_order, contiguous_strides([lengths[k] for k in input_order]), strict=True))
    tile = _Tile(
        [StridedAxis(lengths[k], source_strides[k]) for k in input_order],
        merged(StridedAxis(length, staged_strides.get(k, 0)) for k, length in enumerate(lengths)),
        list(map(StridedAxis, lengths, target_strides)),
    )
    cut = [k for k, size in enumerate(sizes) if lengths[k] < size]
    starts = {k: math.gcd(lengths[k], sizes[k]) for k in cut}
    load_bits = _vector_bits(element_bits, tile.source, x.misalignment, (starts[k] * source_strides[k] for k in cut))
    plane = math.prod(axis.size for axis in tile.staged[-2:])
    store_bits = _vector_bits(element_bits, tile.target, 0, [plane, *(starts[k] * target_strides[k] for k in cut)])
    if min(load_bits, store_bits) < 8:
        return False

    bits, staged_bits = index_bits(2 * y.size, x.span), math.prod(axis.size for axis in tile.source) * element_bits
    shift, mask = _swizzle(tile.staged, element_bits, load_bits, store_bits)
    # A thread issues four loads of a pack at once, whether the tile has work for them or not.
    threads = min(_THREADS, WARP * ceil_div(math.prod(lengths) * element_bits, WARP * 4 * min(load_bits, store_bits)))
    staged_step, target_step = (_even_step(one, threads * store_bits // element_bits) for one in tile[1:])
    grid = [
        struct(
            tiles=extent(ceil_div(sizes[k], lengths[k]), bits),
            step=lengths[k],
            last=sizes[k] - lengths[k],
            source_stride=source_strides[k],
            target_stride=target_strides[k],
        )
        for k in cut or [0]
    ]
    params = struct(
        loads=np.uint32(staged_bits // load_bits),
        load_bytes=np.uint32(load_bits // 8),
        stores=np.uint32(math.prod(lengths) * element_bits // store_bits),
        store_bytes=np.uint32(store_bits // 8),
        swizzle_shift=np.uint32(shift),
        swizzle_mask=np.uint32(mask),
        source_step=_even_step(tile.source, threads * load_bits // element_bits) or 0,
        staged_step=staged_step or 0,
        target_step=0 if staged_step is None else target_step or 0,
        source=_layout(tile.source, bits, max_axes=_MAX_TILE_AXES),
        staged=_layout(tile.staged, 32, max_axes=_MAX_TILE_AXES),
        target=_layout(tile.target, bits, max_axes=_MAX_TILE_AXES),
        grid=layout(grid),
    )
    (kernel,) = compile_together(_FILE, ("MoveTilesKernel", element_bits))
    blocks = math.prod(map(ceil_div, sizes, lengths))
    shared_bytes = ceil_div(staged_bits, 8 * _LINE_BYTES) * _LINE_BYTES
    plan.launch(kernel, bits, blocks, threads, shared_bytes, y=y, x=x, params=params)
    return True


def _even_step(walk: Sequence[StridedAxis], positions: int) -> int | None:
    """Return the offset that this many positions of a walk always add, or None if it depends on where they start."""
    outermost, *others = merged(walk) or [StridedAxis(1, 0)]
    steps, rest = divmod(positions, math.prod(axis.size for axis in others))
    return None if rest else steps * outermost.stride


def _tile_lengths(sizes: Sequence[int], input_order: Sequence[int], bits: int) -> list[int]:
    """Double the tile until it is full, always on the side, output or input, whose contiguous run is the shorter."""
    total_bytes = math.prod(sizes) * bits // 8
    room = min(max(total_bytes // _ENOUGH_TILES, _SMALL_TILE_BYTES), _TILE_BYTES) * 8 // bits
    lengths = [1] * len(sizes)

    def run_along(order: Sequence[int]) -> tuple[float, int]:
        """Return the length of the run, and the axis that ends it."""
        run = 1
        for k in reversed(order):
            run *= lengths[k]
            if lengths[k] < sizes[k]:
                return run, k
        return math.inf, 0

    while True:
        run, k = min(run_along(range(len(sizes))), run_along(input_order), key=lambda each: each[0])
        longer = min(2 * lengths[k], sizes[k])
        has_too_many_axes = lengths[k] == 1 and sum(length > 1 for length in lengths) == _MAX_TILE_AXES
        if run == math.inf or math.prod(lengths) // lengths[k] * longer > room or has_too_many_axes:
            break
        lengths[k] = longer

    # Tiles that are no longer than they need be overlap less. They stay as aligned as the axis allows.
    grains = [math.gcd(size, length, 8 * _SECTOR_BYTES // bits) for size, length in zip(sizes, lengths, strict=True)]
    counts = map(ceil_div, sizes, lengths)
    return [ceil_div(size, count * grain) * grain for size, count, grain in zip(sizes, counts, grains, strict=True)]


def _swizzle(staged: Sequence[StridedAxis], element_bits: int, load_bits: int, store_bits: int) -> tuple[int, int]:
    """Return the shift and the mask with which the first warp's reads of shared memory meet the fewest conflicts."""
    mask = _LINE_BYTES - max(load_bits // 8, _BANK_BYTES)
    sizes, strides = [axis.size for axis in staged], [axis.stride for axis in staged]
    positions = np.arange(0, math.prod(sizes), store_bits // element_bits)[:WARP]
    addresses = (np.dot(strides, np.unravel_index(positions, sizes)) * element_bits // 8).tolist()

    def conflicts(shift: int) -> int:
        words = {(address ^ (address >> shift & mask)) // _BANK_BYTES for address in addresses}
        return max(Counter(word % WARP for word in words).values())

    return min(range(_TILE_BYTES.bit_length(), 0, -1), key=conflicts), mask
