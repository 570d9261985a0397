"""Upsample is the first version of Resize, for scales of 1 and more."""

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.resize.resize import plan_resize
from opgap.kernels.planning import Node, PlanBuilder

_FIRST_RESIZE = 10


def plan_upsample(node: Node, plan: PlanBuilder) -> None:
    if "height_scale" in node.attributes:
        mode = "nearest" if node.choice("mode", ["nearest", "bilinear"]) == "nearest" else "linear"
        scales = np.array([1, 1, node.attributes["height_scale"], node.attributes["width_scale"]], np.float32)
    else:
        mode = node.attributes["mode"]
        scales = np.asarray(node.attributes.get("scales", node.host_inputs.get("scales")), np.float32)
    if (scales < 1).any():
        raise OpgapError(f"scales {scales.tolist()} must be 1 or more")
    plan_resize(Node(_FIRST_RESIZE, node.inputs, {"scales": scales}, {"mode": mode}), plan)


OPERATORS = [Operator("Upsample", plan_upsample, [versions(1, 8), versions(9)], host_inputs={"scales"})]
