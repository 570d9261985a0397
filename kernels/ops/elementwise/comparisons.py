"""Plans the operators of comparisons.cu, which compare their operands or choose among them."""

from functools import partial

import ml_dtypes
import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.ops.elementwise.broadcasting import binary_operands, variadic_shape
from opgap.kernels.ops.movement.copying import copy
from opgap.kernels.planning import Node, PlanBuilder, Tensor
from opgap.kernels.structs import struct, to_bits

_FILE = "elementwise/comparisons.cu"


def plan_comparison(op: str, node: Node, plan: PlanBuilder, *, swapped: bool = False) -> None:
    a, b = binary_operands(node)
    y = plan.output(loop.common_shape(a, b), np.dtype(np.bool_))
    # Integers and bools are equal if their bits are.
    compared = a.element.cuda_word if op == "EqualOp" and not a.element.is_float else a.element.cuda
    loop.launch(plan, _FILE, f"{op}<{compared}>", y, *((b, a) if swapped else (a, b)))


def plan_extreme(op: str, node: Node, plan: PlanBuilder) -> None:
    """Each launch takes the extreme so far and two more inputs."""
    extreme, *others = node.inputs.values()
    y = plan.output(variadic_shape(node), extreme.dtype)
    if not others:
        copy(plan, y, extreme)
    pairs = [others[start : start + 2] for start in range(0, len(others), 2)]
    # No launch may write what it reads, so the results go to the output and to a temporary in turn.
    targets = [y, plan.temporary(y.shape, y.dtype)] if len(pairs) > 1 else [y]
    for launches_left, pair in reversed(list(enumerate(reversed(pairs)))):
        target = targets[launches_left % 2]
        loop.launch(plan, _FILE, f"{op}<{y.element.cuda}>", target, extreme, *pair)
        extreme = target


def plan_where(node: Node, plan: PlanBuilder) -> None:
    inputs = node.inputs.values()
    loop.launch(plan, _FILE, "WhereOp", plan.output(loop.common_shape(*inputs), node.inputs[1].dtype), *inputs)


def plan_clip(node: Node, plan: PlanBuilder) -> None:
    """An omitted bound is the type's lowest or largest number, so an infinity is clipped even then."""
    x = node.inputs[0]
    limits = (ml_dtypes.finfo if x.element.is_float else ml_dtypes.iinfo)(x.dtype)
    members = struct(low=_bound(node, "min", limits.min), high=_bound(node, "max", limits.max))
    low, high = _device_bound(node, "min", 1), _device_bound(node, "max", 2)
    y, op = plan.output(x.shape, x.dtype), f"ClipOp<{x.element.cuda}>"
    loop.launch(plan, _FILE, op, y, x, members=members, name="ClipKernel", low=low, high=high)


def _bound(node: Node, name: str, default: object) -> int:
    """Return the bits of a bound that is an attribute, or an input on the host."""
    given = node.host_inputs.get(name, node.attributes.get(name))
    value = np.asarray(default if given is None else given)
    _require_one_value(name, value.shape)
    return to_bits(value.item(), node.inputs[0].dtype)


def _device_bound(node: Node, name: str, position: int) -> Tensor | None:
    if bound := node.inputs.get(position):
        _require_one_value(name, bound.shape)
    return bound


def _require_one_value(name: str, shape: tuple[int, ...]) -> None:
    if set(shape) - {1}:
        raise OpgapError(f"{name} must be one value, not of shape {list(shape)}")


OPERATORS = [
    Operator("Clip", plan_clip, [versions(1, 12), versions(13)], scalar_inputs={"min", "max"}),
    Operator("Equal", partial(plan_comparison, "EqualOp"), [versions(1, 18), versions(19)]),
    Operator("Greater", partial(plan_comparison, "LessOp", swapped=True), [versions(1, 12), versions(13)]),
    Operator(
        "GreaterOrEqual", partial(plan_comparison, "LessOrEqualOp", swapped=True), [versions(12, 15), versions(16)]
    ),
    Operator("Less", partial(plan_comparison, "LessOp"), [versions(1, 12), versions(13)]),
    Operator("LessOrEqual", partial(plan_comparison, "LessOrEqualOp"), [versions(12, 15), versions(16)]),
    Operator("Max", partial(plan_extreme, "MaxOp"), [versions(1, 12), versions(13)]),
    Operator("Min", partial(plan_extreme, "MinOp"), [versions(1, 12), versions(13)]),
    Operator("Where", plan_where, [versions(9, 15), versions(16)]),
]
