"""Plans DynamicQuantizeLinear. dynamic.cu leaves the scale and zero point on the device, for QuantizeLinear to read."""

import numpy as np

from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.quantization.linear import quantize
from opgap.kernels.planning import WARP, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 256
_PACKS_PER_THREAD = 4
_MAX_BLOCKS = 1024
_BYTE = np.dtype(np.uint8)


def plan_dynamic_quantize(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    y, scale, zero = plan.output(x.shape, _BYTE), plan.output((), x.dtype), plan.output((), _BYTE)
    x = contiguous(plan, x, aligned=True)
    _find_range(plan, scale, zero, x)
    quantize(Node(10, {0: x, 1: scale, 2: zero}, {}, {}), plan, y)


def _find_range(plan: PlanBuilder, scale: Tensor, zero: Tensor, x: Tensor) -> None:
    """Several blocks write two extremes each, which a second launch then searches with one block."""
    tile = _THREADS * _PACKS_PER_THREAD * x.per_pack
    blocks = max(min(ceil_div(x.size, tile), _MAX_BLOCKS), 1)
    out = scale if blocks == 1 else plan.temporary((2 * blocks,), x.dtype)
    (kernel,) = compile_together("quantization/dynamic.cu", ("FindRangeKernel", _PACKS_PER_THREAD))
    bits, params = index_bits(x.size + tile), struct(count=x.size)
    plan.launch(kernel, bits, blocks, _THREADS, 8 * WARP, out=out, zero_point=zero, x=x, params=params)
    if blocks > 1:
        _find_range(plan, scale, zero, out)


OPERATORS = [Operator("DynamicQuantizeLinear", plan_dynamic_quantize, [versions(11)])]
