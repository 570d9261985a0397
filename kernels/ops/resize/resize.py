"""Checks what all the modes of Resize share, and hands over to the mode's planner."""

from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.resize import coordinates, interpolate, nearest
from opgap.kernels.planning import Node, PlanBuilder

_CUBIC_SINCE = 11


def plan_resize(node: Node, plan: PlanBuilder) -> None:
    modes = ["nearest", "linear", "cubic"] if node.version >= _CUBIC_SINCE else ["nearest", "linear"]
    launch = nearest.launch if node.choice("mode", modes) == "nearest" else interpolate.launch
    x, axes = node.inputs[0], coordinates.resized_axes(node)
    shape = tuple(axes[number].resized if number in axes else size for number, size in enumerate(x.shape))
    launch(node, plan, plan.output(shape, x.dtype), axes)


OPERATORS = [Operator("Resize", plan_resize, [versions(10, 18), versions(19)], host_inputs={"roi", "scales", "sizes"})]
