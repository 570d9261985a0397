"""Plans AffineGrid. templates/kernel/affine_grid/planner.j2 does the same in C++."""

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import array, struct, to_bits

_FILE = "grids/affine_grid.cu"
_THREADS = 256


def plan_affine_grid(node: Node, plan: PlanBuilder) -> None:
    theta, size = node.inputs[0], node.integers("size")
    rank = len(size) - 2
    if rank not in (2, 3) or min(size) < 0:
        raise OpgapError(f"size must be [N, C, H, W] or [N, C, D, H, W], not {size}")
    if theta.shape != (size[0], rank, rank + 1):
        raise OpgapError(f"for size {size}, theta must have shape {[size[0], rank, rank + 1]}, not {list(theta.shape)}")
    y = plan.output((size[0], *size[2:], rank), theta.dtype)
    if not y.size:
        return

    # A thread takes the fewest points that fill whole packs.
    per_thread = {2: y.per_pack // 2, 3: y.per_pack}
    templates = (("AffineGridKernel", y.element.cuda, *each) for each in per_thread.items())
    kernel = compile_together(_FILE, *templates)[rank - 2]
    points, per_block = y.size // rank, _THREADS * per_thread[rank]
    bits = index_bits((points + per_block) * rank * (rank + 1))
    axes = []
    for length in [*reversed(size[2:]), 1][:3]:
        steps = max(length - 1 if node.attributes["align_corners"] else length, 1)
        axes.append(struct(extent=extent(length, bits), scale=to_bits(1 / steps, y.element.computed_as.dtype)))
    blocks, shared_bytes = ceil_div(points, per_block), per_block * rank * y.dtype.itemsize
    params = struct(points=points, axes=array(axes))
    plan.launch(kernel, bits, blocks, _THREADS, shared_bytes, y=y, theta=contiguous(plan, theta), params=params)


_BACKING = Backing("affine_grid", (_FILE,))
OPERATORS = [Operator("AffineGrid", plan_affine_grid, [versions(20)], host_inputs={"size"}, backing=_BACKING)]
