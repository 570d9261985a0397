"""Plans MatMul and Gemm of integers. For floats, cuBLAS has no gap to close."""

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, strided_layout
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.products.contraction import multiply_matrices
from opgap.kernels.ops.products.joint_axes import as_matrices, broadcast_axes, can_broadcast, reshaped
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_THREADS = 256
_ANY_RANK_SINCE = 29


def plan_mat_mul(node: Node, plan: PlanBuilder) -> None:
    _product(plan, node.inputs[0], node.inputs[1])


def plan_gemm(node: Node, plan: PlanBuilder) -> None:
    a, b, c = node.inputs[0], node.inputs[1], node.inputs.get(2)
    if len(b.shape) != 2 or (len(a.shape) != 2 and node.version < _ANY_RANK_SINCE):
        raise OpgapError(f"A and B must be matrices, not of the shapes {list(a.shape)} and {list(b.shape)}")
    a, b = (_transposed(x) if node.attributes[name] else x for x, name in ((a, "transA"), (b, "transB")))
    y = _product(plan, a, b)
    if c and not can_broadcast(c.shape, y.shape):
        raise OpgapError(f"C of shape {list(c.shape)} does not broadcast to {list(y.shape)}")
    alpha, beta = (
        float(np.float32(value)) for value in (node.attributes["alpha"], node.attributes["beta"] if c else 0)
    )
    if y.size and (alpha, beta) != (1, 0):
        _scale_and_add(plan, y, c, alpha, beta)


def _product(plan: PlanBuilder, a: Tensor, b: Tensor) -> Tensor:
    a, b, shape, output_shape = as_matrices(a, b)
    y = plan.output(output_shape, a.dtype)
    multiply_matrices(plan, reshaped(y, shape), a, b)
    return y


def _transposed(x: Tensor) -> Tensor:
    shape, strides = (each[:-2] + each[-2:][::-1] for each in (x.shape, x.byte_strides))
    return x._replace(shape=shape, byte_strides=strides)


def _scale_and_add(plan: PlanBuilder, y: Tensor, c: Tensor | None, alpha: float, beta: float) -> None:
    """Whole factors keep the arithmetic in integers, where no digit of a 64-bit product is lost."""
    is_whole = alpha.is_integer() and beta.is_integer()
    bits = index_bits(y.size + _THREADS, c.span if c else 0)
    params = struct(
        count=y.size,
        is_whole=int(is_whole),
        whole_alpha=int(alpha) if is_whole else 0,
        whole_beta=int(beta) if is_whole else 0,
        alpha=np.float64(alpha),
        beta=np.float64(beta),
        c=strided_layout(y.shape, [axis.strides.bias for axis in broadcast_axes(y.shape, bias=c)], bits),
    )
    (kernel,) = compile_together("products/gemm.cu", ("ScaleAndAddKernel", y.element.cuda))
    plan.launch(kernel, bits, ceil_div(y.size, _THREADS), _THREADS, y=y, c=c, params=params)


OPERATORS = [
    Operator(
        "Gemm", plan_gemm, [versions(9, 28, T="int32 int64 uint32 uint64"), versions(29, T="int32 int64 uint32 uint64")]
    ),
    Operator(
        "MatMul",
        plan_mat_mul,
        [versions(9, 12, T="int32 int64 uint32 uint64"), versions(13, T="int32 int64 uint32 uint64")],
    ),
]
