"""Plans Equal, with the broadcasting rule of each version."""

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.planning import Node, PlanBuilder, Tensor


def plan_equal(node: Node, plan: PlanBuilder) -> None:
    a, b = node.inputs[0], node.inputs[1]
    if "broadcast" in node.attributes:
        b = _aligned_to(a, b, node.attributes["broadcast"], node.attributes["axis"])
    y = plan.output(loop.common_shape(a, b), np.dtype(np.bool_))
    # Integers and bools are equal if their bits are.
    compared = a.element.cuda if a.element.is_float else a.element.cuda_word
    loop.launch(plan, "elementwise/equal.cu", f"EqualOp<{compared}>", y, a, b)


def _aligned_to(a: Tensor, b: Tensor, broadcast: int, axis: int | None) -> Tensor:
    """In version 1, B is one element, or matches a run of A's axes that starts at `axis` or else ends with the last."""
    if not broadcast:
        if a.shape != b.shape:
            raise OpgapError(f"shapes {list(a.shape)} and {list(b.shape)} differ, and broadcast is not set")
        return b
    spare = len(a.shape) - len(b.shape)
    if spare >= 0 and b.size == 1:
        return b
    start = spare if axis is None else axis
    if not 0 <= start <= spare or a.shape[start : start + len(b.shape)] != b.shape:
        where = "at its end" if axis is None else f"at axis {axis}"
        raise OpgapError(f"shape {list(b.shape)} does not match {list(a.shape)} {where}")
    return b._replace(shape=b.shape + (1,) * (spare - start), byte_strides=b.byte_strides + (0,) * (spare - start))


OPERATORS = [Operator("Equal", plan_equal, [versions(1, 18), versions(19)])]
