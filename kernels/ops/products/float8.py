"""Plans a QLinearMatMul that has a float8 type. Float8 tensor cores round their sums, so it multiplies doubles."""

import numpy as np

from opgap.kernels.layout import ceil_div
from opgap.kernels.ops.products.contraction import multiply_matrices
from opgap.kernels.ops.products.joint_axes import QUANTIZED_OPERANDS, JointAxis, broadcast_axes, joint_layout
from opgap.kernels.ops.products.quantized import Operands
from opgap.kernels.planning import PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, struct

_THREADS = 256
_MAX_AXES = 16
_DOUBLE = np.dtype(np.float64)


def multiply(plan: PlanBuilder, operands: Operands) -> None:
    y = operands.y
    bits = index_bits(*(max(x.size, x.span) + _THREADS for x in operands if x))

    def params(x: Tensor, axes: list[JointAxis]) -> Struct:
        layout = joint_layout(axes, QUANTIZED_OPERANDS, _MAX_AXES, bits)
        return struct(count=x.size, formats=operands.formats, layout=layout)

    def centered(x: Tensor, zero: Tensor | None) -> Tensor:
        result = plan.temporary(x.shape, _DOUBLE)
        if x.size:
            (kernel,) = compile_together("products/float8.cu", ("SubtractZeroKernel", x.element.cuda))
            own = params(x, broadcast_axes(x.shape, a=x, a_zero=zero))
            plan.launch(kernel, bits, ceil_div(x.size, _THREADS), _THREADS, y=result, a=x, a_zero=zero, params=own)
        return result

    sums = plan.temporary(y.shape, _DOUBLE)
    multiply_matrices(plan, sums, centered(operands.a, operands.a_zero), centered(operands.b, operands.b_zero))
    (kernel,) = compile_together("products/float8.cu", ("RequantizeKernel", y.element.cuda))
    scales = {"a_scale": operands.a_scale, "b_scale": operands.b_scale}
    arguments = {"y": y, "sums": sums, "y_zero": operands.y_zero, **scales, "y_scale": operands.y_scale}
    own = params(y, broadcast_axes(y.shape, **scales))
    plan.launch(kernel, bits, ceil_div(y.size, _THREADS), _THREADS, **arguments, params=own)
