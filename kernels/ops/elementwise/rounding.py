"""Round goes to the nearest integer, and takes halves to the even one."""

from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.planning import Node, PlanBuilder


def plan_round(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    loop.launch(plan, "elementwise/rounding.cu", f"RoundOp<{x.element.cuda}>", plan.output(x.shape, x.dtype), x)


OPERATORS = [Operator("Round", plan_round, [versions(11, 21), versions(22)])]
