"""Plans HannWindow, HammingWindow and BlackmanWindow. templates/kernel/cosine_window/planner.j2 does so in C++."""

import math
from functools import partial

import numpy as np

from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.signal.scalars import at_least, output_type, scalar
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "signal/cosine_window.cu"
_THREADS = 256


def plan_window(a0: float, a1: float, a2: float, node: Node, plan: PlanBuilder) -> None:
    """HammingWindow-29 has the first two coefficients as attributes."""
    size = at_least(0, "size", scalar(node, "size"))
    y = plan.output((size,), output_type(node))
    if not size:
        return
    period = size if node.attributes["periodic"] else size - 1
    params = struct(
        count=size,
        step=np.float64(math.tau / period if period else math.inf),  # ONNX's formula then gives NaN too.
        a0=np.float64(node.attributes.get("alpha", a0)),
        a1=np.float64(node.attributes.get("beta", a1)),
        a2=np.float64(a2),
    )
    (kernel,) = compile_together(_FILE, ("CosineWindowKernel", y.element.cuda))
    plan.launch(kernel, index_bits(size + _THREADS), ceil_div(size, _THREADS), _THREADS, y=y, params=params)


_HANN = partial(plan_window, 0.5, 0.5, 0)
_HAMMING = partial(plan_window, 25 / 46, 21 / 46, 0)
_BLACKMAN = partial(plan_window, 0.42, 0.5, 0.08)
_BACKING = Backing("cosine_window", (_FILE,))
OPERATORS = [
    Operator("HannWindow", _HANN, [versions(17)], host_inputs={"size"}, backing=_BACKING),
    Operator("HammingWindow", _HAMMING, [versions(17, 28), versions(29)], host_inputs={"size"}, backing=_BACKING),
    Operator("BlackmanWindow", _BLACKMAN, [versions(17)], host_inputs={"size"}, backing=_BACKING),
]
