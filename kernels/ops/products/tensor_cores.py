"""Plans a product of bytes for tensor_cores.cu."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opgap.kernels.layout import StridedAxis, ceil_div, merged, strided_layout
from opgap.kernels.ops.products.joint_axes import (
    QUANTIZED_OPERANDS,
    JointAxis,
    count_of,
    joined,
    joint_layout,
    tile_grid,
)
from opgap.kernels.ops.products.quantized import Operands
from opgap.kernels.plan import Module
from opgap.kernels.planning import PACK_BYTES, WARP, Kernel, PlanBuilder, Tensor, index_bits
from opgap.kernels.structs import struct

MAX_AXES = 8
_THREADS = 4 * WARP
_MULTIPROCESSORS = 132
"""An H100 has this many. With another number, the choice of a tile is only a little worse."""


class Tile(NamedTuple):
    """These are the template arguments of `Tile` in tiles.cuh."""

    rows: int
    columns: int
    depth: int
    stages: int

    @property
    def shared_bytes(self) -> int:
        return (self.rows + self.columns) * self.depth * self.stages


_TILES = {
    Tile(128, 128, 64, 3): 66,
    Tile(64, 128, 64, 4): 34,
    Tile(32, 128, 64, 4): 22,
    Tile(64, 64, 128, 3): 18,
    Tile(32, 32, 128, 6): 10,
}
"""A block of each tile keeps its multiprocessor busy for this long, in relative terms."""


class Product(NamedTuple):
    """Each row of `a` is contiguous, and every pack of `a` and `b` is aligned."""

    batch: Sequence[JointAxis]
    rows: JointAxis
    columns: Sequence[JointAxis]
    depth: int
    """Each output is the sum of this many products, which leaves out the zeros that fill up a pack."""
    b_depth: Sequence[StridedAxis]
    """These axes count packs if `b` is interleaved, and else rows."""
    is_interleaved: bool


def has_whole_packs(x: Tensor) -> bool:
    """Say whether the last axis of a tensor of bytes is made of aligned packs."""
    strides = [stride for size, stride in zip(x.shape[:-1], x.strides, strict=False) if size > 1]
    return x.strides[-1] == 1 and math.gcd(PACK_BYTES, x.shape[-1], x.misalignment, *strides) == PACK_BYTES


def multiply(plan: PlanBuilder, operands: Operands, product: Product) -> None:
    batch, rows, columns = product.batch, product.rows, joined(product.columns)
    column_count, matrices = count_of(columns), count_of(batch)
    tile = _tile(matrices, rows.size, column_count)
    tiles, grid = tile_grid(rows.size, column_count, tile.rows, tile.columns)
    sizes, strides = [max(axis.size, 1) for axis in product.b_depth], [axis.stride for axis in product.b_depth]
    packs = math.prod(axis.size for axis in product.b_depth)
    bits = index_bits(*(x.span + 2 * tile.shared_bytes for x in operands if x))
    params = struct(
        grid=grid,
        column_count=column_count,
        depth=product.depth,
        padded_depth=packs * PACK_BYTES if product.is_interleaved else ceil_div(packs, PACK_BYTES) * PACK_BYTES,
        output_run=_output_run([*batch, rows], columns),
        has_column_scales=int(any(axis.strides.b_scale for axis in columns)),
        formats=operands.formats,
        rows=rows.struct(QUANTIZED_OPERANDS, bits),
        columns=joint_layout(columns, QUANTIZED_OPERANDS, MAX_AXES, bits),
        batch=joint_layout(batch, QUANTIZED_OPERANDS, MAX_AXES, bits),
        b_depth=strided_layout(sizes, strides, bits, MAX_AXES),
    )
    kernel = _kernel(operands, product.is_interleaved, tile, bits)
    plan.launch(kernel, bits, matrices * tiles, _THREADS, tile.shared_bytes, **operands._asdict(), params=params)


def _output_run(others: Sequence[JointAxis], columns: Sequence[JointAxis]) -> int:
    """Return how many columns can be written together, as they always are aligned neighbours."""
    *outer, run = merged(StridedAxis(axis.size, axis.strides.y) for axis in columns) or [StridedAxis(1, 1)]
    strides = [axis.stride for axis in outer] + [axis.strides.y for axis in others if axis.size > 1]
    common = math.gcd(run.size, *strides) if run.stride == 1 else 1
    return next(length for length in (16, 4, 1) if common % length == 0)


def _tile(matrices: int, rows: int, columns: int) -> Tile:
    """A larger tile reads the operands fewer times, but may leave the GPU idle or be mostly empty."""

    def time(tile: Tile) -> int:
        blocks = matrices * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns)
        return ceil_div(blocks, _MULTIPROCESSORS) * _TILES[tile]

    return min(_TILES, key=time)


def _kernel(operands: Operands, is_interleaved: bool, tile: Tile, bits: int) -> Kernel:
    """These kernels are slow to compile, so each has a module of its own."""
    types = f"{operands.a.element.cuda}, {operands.b.element.cuda}, {'Interleaved' if is_interleaved else 'RowMajor'}"
    name = f"TensorCoreKernel<{types}, Tile<{', '.join(map(str, tile))}>, int{bits}_t>"
    return Kernel(Module("products/tensor_cores.cu", (name,)), name, name)
