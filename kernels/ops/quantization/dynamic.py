"""Plans DynamicQuantizeLinear. templates/kernel/dynamic_quantize_linear/planner.j2 does the same in C++."""

import numpy as np

from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import PACK_BYTES, WARP, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "quantization/dynamic.cu"
_THREADS = 256
_PACKS_PER_THREAD = 4
_PER_BLOCK = _THREADS * _PACKS_PER_THREAD * PACK_BYTES // 4
_MAX_BLOCKS = 1024
_BYTE = np.dtype(np.uint8)
_FIND_RANGE, _QUANTIZE = compile_together(
    _FILE, ("FindRangeKernel", _PACKS_PER_THREAD), ("QuantizeRangeKernel", _PACKS_PER_THREAD)
)


def plan_dynamic_quantize(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    y, scale, zero = plan.output(x.shape, _BYTE), plan.output((), x.dtype), plan.output((), _BYTE)
    x = contiguous(plan, x, aligned=True)
    _find_range(plan, scale, zero, x)
    if blocks := ceil_div(x.size, _PER_BLOCK):
        bits, params = index_bits(x.size + _PER_BLOCK), struct(count=x.size)
        plan.launch(_QUANTIZE, bits, blocks, _THREADS, y=y, x=x, scale=scale, zero_point=zero, params=params)


def _find_range(plan: PlanBuilder, scale: Tensor, zero: Tensor, x: Tensor) -> None:
    """Several blocks write two extremes each, which a second launch then searches with one block."""
    blocks = max(min(ceil_div(x.size, _PER_BLOCK), _MAX_BLOCKS), 1)
    out = scale if blocks == 1 else plan.temporary((2 * blocks,), x.dtype)
    bits, params = index_bits(x.size + _PER_BLOCK), struct(count=x.size)
    plan.launch(_FIND_RANGE, bits, blocks, _THREADS, 8 * WARP, out=out, zero_point=zero, x=x, params=params)
    if blocks > 1:
        _find_range(plan, scale, zero, out)


_BACKING = Backing("dynamic_quantize_linear", (_FILE,))
OPERATORS = [Operator("DynamicQuantizeLinear", plan_dynamic_quantize, [versions(11)], backing=_BACKING)]
