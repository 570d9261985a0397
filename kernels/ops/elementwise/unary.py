"""Plans the unary operators of unary.cu. Unlike a device function, they keep subnormals and ship in no patch."""

from functools import partial

import numpy as np

from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.planning import Node, PlanBuilder
from opgap.kernels.structs import struct


def plan_unary(op: str, node: Node, plan: PlanBuilder, **members: np.generic) -> None:
    x = node.inputs[0]
    y = plan.output(x.shape, x.dtype)
    loop.launch(plan, "elementwise/unary.cu", f"{op}<{x.element.cuda}>", y, x, members=struct(**members))


def plan_leaky_relu(node: Node, plan: PlanBuilder) -> None:
    plan_unary("LeakyReluOp", node, plan, alpha=np.float32(node.attributes["alpha"]))


def plan_gelu(node: Node, plan: PlanBuilder) -> None:
    plan_unary("TanhGeluOp" if node.choice("approximate", ("none", "tanh")) == "tanh" else "GeluOp", node, plan)


OPERATORS = [
    Operator("Ceil", partial(plan_unary, "CeilOp"), [versions(1, 12), versions(13)]),
    Operator("Erf", partial(plan_unary, "ErfOp"), [versions(9, 12), versions(13)]),
    Operator("Floor", partial(plan_unary, "FloorOp"), [versions(1, 12), versions(13)]),
    Operator("Gelu", plan_gelu, [versions(20)]),
    Operator("LeakyRelu", plan_leaky_relu, [versions(1, 15), versions(16)]),
    Operator("Log", partial(plan_unary, "LogOp"), [versions(1, 12), versions(13)]),
    Operator("Reciprocal", partial(plan_unary, "ReciprocalOp"), [versions(1, 12), versions(13)]),
    Operator("Relu", partial(plan_unary, "ReluOp"), [versions(1, 13), versions(14)]),
    Operator("Round", partial(plan_unary, "RoundOp"), [versions(11, 21), versions(22)]),
    Operator("Sign", partial(plan_unary, "SignOp"), [versions(9, 12), versions(13)]),
]
