"""Plans GlobalLpPool."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import WARP, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 256
_ELEMENTS_PER_THREAD = 16
_SHARED_BYTES = 2 * WARP * 8


def plan_global_lp_pool(node: Node, plan: PlanBuilder) -> None:
    x, p = node.inputs[0], node.attributes["p"]
    if len(x.shape) < 2:
        raise OpgapError(f"the input needs a batch axis and a channel axis, but its shape is {list(x.shape)}")
    if not 0 < p < math.inf:
        raise OpgapError(f"p must be positive and finite, not {p}")
    y = plan.output(x.shape[:2] + (1,) * (len(x.shape) - 2), x.dtype)
    if y.size:
        _reduce(plan, y, contiguous(plan, x), p)


def _reduce(plan: PlanBuilder, y: Tensor, x: Tensor, p: float) -> None:
    """A long plane is cut into pieces. The norm of their norms is the plane's, so a further launch takes those."""
    length = x.size // y.size
    lanes = min(1 << (ceil_div(length or 1, _ELEMENTS_PER_THREAD) - 1).bit_length(), _THREADS)
    pieces = ceil_div(length or 1, lanes * _ELEMENTS_PER_THREAD)
    out = y if pieces == 1 else plan.temporary((y.size, pieces), np.dtype(np.float64))
    targets = [y.element.cuda] if y.dtype == np.float64 else [y.element.cuda, "double"]
    templates = (("NormPiecesKernel", x.element.cuda, to, _ELEMENTS_PER_THREAD) for to in targets)
    kernels = compile_together("reductions/global_lp_pool.cu", *templates)
    bits = index_bits((out.size * lanes + _THREADS) * _ELEMENTS_PER_THREAD)
    params = struct(
        total_pieces=out.size, length=length, pieces=extent(pieces, bits), lanes=extent(lanes, bits), p=np.float64(p)
    )
    threads = lanes if lanes > WARP else _THREADS
    blocks = ceil_div(out.size * lanes, threads)
    plan.launch(kernels[0 if out is y else -1], bits, blocks, threads, _SHARED_BYTES, y=out, x=x, params=params)
    if out is not y:
        _reduce(plan, y, out, p)


OPERATORS = [Operator("GlobalLpPool", plan_global_lp_pool, [versions(1, 21), versions(22)])]
