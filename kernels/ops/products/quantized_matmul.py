"""Plans MatMulInteger and QLinearMatMul."""

from opgap.errors import OpgapError
from opgap.kernels.layout import StridedAxis
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.products import float8, tensor_cores
from opgap.kernels.ops.products.interleave import interleaved, whole
from opgap.kernels.ops.products.joint_axes import (
    JointAxis,
    as_matrices,
    broadcast_axes,
    can_broadcast,
    first_along,
    joined,
    reshaped,
    with_axis,
)
from opgap.kernels.ops.products.quantized import Operands, scalar
from opgap.kernels.ops.products.tensor_cores import Product, has_whole_packs
from opgap.kernels.planning import Node, PlanBuilder, Tensor
from opgap.registry import dtypes

_DEPTH_OF_A, _DEPTH_OF_B = -1, -2


def plan_mat_mul_integer(node: Node, plan: PlanBuilder) -> None:
    a, b, shape, output_shape = as_matrices(node.inputs[0], node.inputs[1])
    y = plan.output(output_shape, dtypes.BY_NAME["int32"].dtype)
    a_zero = _per_line("a_zero_point", node.inputs.get(2), a, _DEPTH_OF_A)
    b_zero = _per_line("b_zero_point", node.inputs.get(3), b, _DEPTH_OF_B)
    _multiply(plan, Operands(y, a, b, a_zero, b_zero), shape)


def plan_q_linear_mat_mul(node: Node, plan: PlanBuilder) -> None:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = (node.inputs[position] for position in range(8))
    a, b, shape, output_shape = as_matrices(a, b)
    operands = Operands(
        plan.output(output_shape, y_zero.dtype),
        a,
        b,
        a_zero=_per_line("a_zero_point", a_zero, a, _DEPTH_OF_A),
        b_zero=_per_line("b_zero_point", b_zero, b, _DEPTH_OF_B),
        y_zero=scalar("y_zero_point", y_zero),
        a_scale=_per_line("a_scale", a_scale, a, _DEPTH_OF_A),
        b_scale=_per_line("b_scale", b_scale, b, _DEPTH_OF_B),
        y_scale=scalar("y_scale", y_scale),
    )
    _multiply(plan, operands, shape)


def _per_line(name: str, x: Tensor | None, matrix: Tensor, depth_axis: int) -> Tensor | None:
    """Return a view of a scale or a zero point that broadcasts to its matrix, and is constant along the depth."""
    if x is None or x.size == 1:
        return scalar(name, x)
    view = with_axis(x, 1) if len(x.shape) == 1 and depth_axis == _DEPTH_OF_A else x
    if not can_broadcast(view.shape, first_along(matrix, depth_axis).shape):
        line = "row" if depth_axis == _DEPTH_OF_A else "column"
        raise OpgapError(
            f"{name} must have one element, or one for each {line} of {list(matrix.shape)}, "
            f"not the shape {list(x.shape)}"
        )
    return view


def _multiply(plan: PlanBuilder, operands: Operands, shape: tuple[int, ...]) -> None:
    y, a, b = operands[:3]
    if not y.size:
        return
    operands = operands._replace(y=reshaped(y, shape))
    if any(x.element.is_float for x in (y, a, b)):
        float8.multiply(plan, operands)
        return
    depth, is_interleaved = a.shape[-1], not has_whole_packs(b)
    if not has_whole_packs(a):
        a = _without(interleaved(plan, with_axis(a, len(a.shape)), [whole(1)]), 2)
    if is_interleaved:
        b = _without(interleaved(plan, b, [whole(b.shape[-1])]), 1)
    lines = operands._replace(a=first_along(a, _DEPTH_OF_A), b=first_along(b, _DEPTH_OF_B))._asdict()
    del lines["y_zero"], lines["y_scale"]
    *outer, columns = broadcast_axes(shape, **lines)
    # Matrices that share their b join into one with more rows.
    *batch, rows = joined(outer)
    if rows.strides.b or rows.strides.b_zero or rows.strides.b_scale:
        batch, rows = [*batch, rows], JointAxis()
    product = Product(batch, rows, [columns], depth, [StridedAxis(b.shape[-2], b.strides[-2])], is_interleaved)
    tensor_cores.multiply(plan, operands._replace(a=a, b=b), product)


def _without(x: Tensor, count: int) -> Tensor:
    """Return a view of the first element along each of the last `count` axes."""
    return x._replace(shape=x.shape[:-count], byte_strides=x.byte_strides[:-count])


OPERATORS = [
    Operator("MatMulInteger", plan_mat_mul_integer, [versions(10)]),
    Operator("QLinearMatMul", plan_q_linear_mat_mul, [versions(10, 20), versions(21)]),
]
