"""Plans Det. templates/kernel/det/planner.j2 does the same in C++."""

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import WARP, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "matrices/det.cu"
_LARGEST_SMALL = 8
_SMALL_THREADS = 64
_PANEL_VALUES = 32
_PANEL_THREAD_BYTES = 4096
"""The registers of a block hold a panel for 1024 threads in float, and for half as many in double."""
_UPDATE_COLUMNS = 32
_UPDATE_THREADS = 256


def plan_det(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        raise OpgapError(f"the input must be square matrices, not of shape {list(x.shape)}")
    y = plan.output(x.shape[:-2], x.dtype)
    if y.size:
        (_plan_small if x.shape[-1] <= _LARGEST_SMALL else _plan_panels)(plan, y, contiguous(plan, x))


def _plan_small(plan: PlanBuilder, y: Tensor, x: Tensor) -> None:
    size, bits = x.shape[-1], index_bits(x.size, y.size + _SMALL_THREADS)
    shared_bytes = _SMALL_THREADS * (size * size | 1) * x.element.computed_as.dtype.itemsize
    (kernel,) = compile_together(_FILE, ("SmallDetKernel", x.element.cuda, size))
    blocks = ceil_div(y.size, _SMALL_THREADS)
    plan.launch(kernel, bits, blocks, _SMALL_THREADS, shared_bytes, y=y, x=x, params=struct(count=y.size))


def _plan_panels(plan: PlanBuilder, y: Tensor, x: Tensor) -> None:
    """A panel must fit in one block's registers, so that of a tall matrix is narrow."""
    count, size, value, bits = y.size, x.shape[-1], x.element.computed_as.dtype, index_bits(x.size)
    most_threads = _PANEL_THREAD_BYTES // value.itemsize
    if size > most_threads * _PANEL_VALUES:
        raise UnsupportedError(f"a matrix of more than {most_threads * _PANEL_VALUES} rows is unsupported")
    products = factors = rows = None
    if size > _PANEL_VALUES:
        products, rows = plan.scratch(count * 16), plan.scratch(count * size * 4)
        factors = plan.temporary((count, _PANEL_VALUES, size), value)
    complements: list[Tensor] = []
    is_first = True
    while True:
        rows_per_thread = 1 << (ceil_div(size, most_threads) - 1).bit_length()
        width = _PANEL_VALUES // rows_per_thread
        panel, update = compile_together(
            _FILE, ("DetPanelKernel", y.element.cuda, x.element.cuda, width), ("DetUpdateKernel", x.element.cuda, width)
        )
        threads, shared_bytes = _whole_warps(ceil_div(size, rows_per_thread)), _PANEL_VALUES * value.itemsize + WARP * 4
        given = {"factors": factors, "rows": rows, "x": x}
        params = struct(size=size, is_first=int(is_first))
        plan.launch(panel, bits, count, threads, shared_bytes, y=y, products=products, **given, params=params)
        if (rest := size - width) <= 0:
            return

        # Two buffers take turns, and each is sized for its first and largest use.
        x = complements.pop(0) if len(complements) == 2 else plan.temporary((count, rest, rest), value)
        complements.append(x)
        threads, shared_bytes = min(_whole_warps(rest), _UPDATE_THREADS), _UPDATE_COLUMNS * width * value.itemsize
        down, across = ceil_div(rest, threads), ceil_div(rest, _UPDATE_COLUMNS)
        params = struct(size=size, row_blocks=extent(down, bits), column_blocks=extent(across, bits))
        plan.launch(update, bits, count * down * across, threads, shared_bytes, complement=x, **given, params=params)
        size, is_first = rest, False


def _whole_warps(threads: int) -> int:
    return ceil_div(threads, WARP) * WARP


OPERATORS = [Operator("Det", plan_det, [versions(11, 21), versions(22)], backing=Backing("det", (_FILE,)))]
