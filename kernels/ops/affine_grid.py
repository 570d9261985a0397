"""AffineGrid: the host half of cuda/affine_grid.cu."""

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import WIDEST_ACCESS
from opgap.kernels.elementwise import FLOAT_FORMATS
from opgap.kernels.fields import arithmetic_type, holding, listed
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields

_THREADS = 256
_RANKS = 2, 3


def affine_grid(call: Call) -> Plan:
    (theta,), size = call.operands, listed(call, "size")
    rank, dtype = len(size) - 2, theta.dtype
    if rank not in _RANKS or min(size) < 0:
        raise OpgapError(f"size must be [N, C, H, W] or [N, C, D, H, W], not {size}")
    if theta.shape != (size[0], rank, rank + 1):
        raise OpgapError(f"for size {size}, theta must have shape {[size[0], rank, rank + 1]}, not {list(theta.shape)}")
    shape = (size[0], *size[2:], rank)
    points = element_count(shape) // rank
    if not points:
        return no_launch(shape, dtype)

    # The fewest points that fill whole chunks.
    per_thread = {2: WIDEST_ACCESS // dtype.itemsize // 2, 3: WIDEST_ACCESS // dtype.itemsize}
    family = {n: Kernel("affine_grid.cu", "affine_grid", (FLOAT_FORMATS[dtype.name], n, per_thread[n])) for n in _RANKS}
    per_block = _THREADS * per_thread[rank]
    bits = index_bits((points + per_block) * rank * (rank + 1))
    fields = [points]
    for length in [*reversed(size[2:]), 1][:3]:
        steps = max(length - bool(call.attributes["align_corners"]), 1)
        fields += [*extent_fields(length, bits), holding(1 / steps, arithmetic_type(dtype))]
    blocks, shared = ceil_div(points, per_block), per_block * rank * dtype.itemsize
    launch = Launch(family[rank], bits, blocks, _THREADS, structure(fields), shape, dtype, shared, (*family.values(),))
    if theta.is_contiguous:
        return launch
    return Filling((Output(shape, dtype),), lambda grid, strided: launch(contiguous_copy(strided), out=grid))


OPERATORS = {"AffineGrid": Operator(affine_grid, frozenset({"size"}), versions=(20,))}
