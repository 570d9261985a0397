"""Plans contraction.cu, which sums the products of two tensors of one type over any axes."""

from collections.abc import Sequence

from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.ops.products.joint_axes import (
    PLAIN_OPERANDS,
    JointAxis,
    Strides,
    broadcast_axes,
    count_of,
    first_along,
    joined,
    joint_layout,
    tile_grid,
)
from opgap.kernels.planning import WARP, Kernel, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, struct

_MAX_AXES = 16
_THREADS = 256
_TILE, _TILE_DEPTH, _TILE_PITCH = 64, 16, 68
_FEWEST_LINES = 12
"""With fewer rows or columns than this, a tile is mostly empty."""
_ENOUGH_TILES = 16
_ENOUGH_THREADS = 2**17
_LEAST_SHARE = 32
"""The depth is not cut into parts of which a lane would sum fewer products than this."""


def multiply_matrices(plan: PlanBuilder, y: Tensor, a: Tensor, b: Tensor) -> None:
    """The three have two axes or more, and their batch axes broadcast."""
    outputs = broadcast_axes(y.shape, a=first_along(a, -1), b=first_along(b, -2), y=y)
    contract(plan, y, a, b, outputs, [JointAxis(a.shape[-1], Strides(a.strides[-1], b.strides[-2]))])


def contract(
    plan: PlanBuilder, y: Tensor, a: Tensor, b: Tensor | None, outputs: Sequence[JointAxis], depth: Sequence[JointAxis]
) -> None:
    """Fill the contiguous `y`, whose axes are `outputs`, with sums over the `depth`. An omitted `b` is all ones."""
    if not y.size:
        return
    depth = sorted(depth, key=lambda axis: -abs(axis.strides.a))
    rows = [axis for axis in outputs if not axis.strides.b]
    columns = [axis for axis in outputs if axis.strides.b and not axis.strides.a]
    batch = [axis for axis in outputs if axis.strides.a and axis.strides.b]
    tiles, grid = tile_grid(count_of(rows), count_of(columns), _TILE, _TILE)
    blocks = tiles * count_of(batch)
    if min(count_of(rows), count_of(columns)) < _FEWEST_LINES or blocks < _ENOUGH_TILES:
        _dot(plan, y, a, b, outputs, depth)
        return
    bits, deepest = _index_bits(y, a, b, count_of(depth)), joined(depth)[-1].strides
    params = struct(
        grid=grid,
        row_count=count_of(rows),
        column_count=count_of(columns),
        depth_count=count_of(depth),
        a_runs_deep=int(abs(deepest.a) < abs(joined(rows)[-1].strides.a)),
        b_runs_deep=int(abs(deepest.b) < abs(joined(columns)[-1].strides.b)),
        **_layouts(bits, batch=batch, rows=rows, columns=columns, depth=depth),
    )
    shared_bytes = 2 * _TILE_DEPTH * _TILE_PITCH * max(y.dtype.itemsize, 4)
    plan.launch(_kernels(y)[0], bits, blocks, _THREADS, shared_bytes, y=y, a=a, b=b, params=params)


def _dot(
    plan: PlanBuilder, y: Tensor, a: Tensor, b: Tensor | None, outputs: Sequence[JointAxis], depth: Sequence[JointAxis]
) -> None:
    """Lanes share an output if they then read the larger operand's neighbours, or if the outputs are few."""
    length, deepest, innermost = count_of(depth), joined(depth)[-1].strides, joined(outputs)[-1].strides
    along, across = (deepest.b, innermost.b) if b and b.size > a.size else (deepest.a, innermost.a)
    shares = abs(along) < abs(across) or y.size < WARP
    lane_bits = min(max(length // 4, 1), WARP).bit_length() - 1 if shares else 0
    parts = max(min(_ENOUGH_THREADS // (y.size << lane_bits), length // (_LEAST_SHARE << lane_bits)), 1)
    part_depth = ceil_div(length, parts)
    parts = ceil_div(length, part_depth) if length else 1
    target = y if parts == 1 else plan.temporary((parts, y.size), y.dtype)
    bits = _index_bits(target, a, b, length)
    params = struct(
        output_count=extent(y.size, bits),
        part_count=parts,
        part_depth=part_depth,
        depth_count=length,
        lane_bits=lane_bits,
        **_layouts(bits, outputs=outputs, depth=depth),
    )
    blocks = ceil_div(target.size << lane_bits, _THREADS)
    plan.launch(_kernels(y)[1], bits, blocks, _THREADS, y=target, a=a, b=b, params=params)
    if parts > 1:
        _dot(plan, y, target, None, [JointAxis(y.size, Strides(a=1, y=1))], [JointAxis(parts, Strides(a=y.size))])


def _kernels(y: Tensor) -> list[Kernel]:
    word = y.element.cuda if y.element.is_float else y.element.cuda_word
    return compile_together("products/contraction.cu", ("TiledContractionKernel", word), ("DotKernel", word))


def _index_bits(y: Tensor, a: Tensor, b: Tensor | None, depth: int) -> int:
    return index_bits(max(y.size, a.span, b.span if b else 0, depth) + 2 * _THREADS)


def _layouts(bits: int, **groups: Sequence[JointAxis]) -> dict[str, Struct]:
    return {name: joint_layout(axes, PLAIN_OPERANDS, _MAX_AXES, bits) for name, axes in groups.items()}
