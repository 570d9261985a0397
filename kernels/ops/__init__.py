"""The planner of each operator. registrations.py says at which versions and for which types it is used."""

from collections.abc import Callable
from dataclasses import dataclass

from opgap.kernels.call import Call, Plan
from opgap.kernels.ops import equal, quantization, resize, rounding, views


@dataclass(frozen=True)
class Operator:
    plan: Callable[[Call], Plan]
    host_inputs: frozenset[str] = frozenset()
    """The inputs that the planner reads, because they decide the output's shape."""
    reads_data: bool = True
    """False for an operator that only makes a view."""


OPERATORS = {
    "DequantizeLinear": Operator(quantization.dequantize),
    "Equal": Operator(equal.plan),
    "QuantizeLinear": Operator(quantization.quantize),
    "Resize": Operator(resize.plan, frozenset({"roi", "scales", "sizes"})),
    "Round": Operator(rounding.plan),
    "Squeeze": Operator(views.squeeze, frozenset({"axes"}), reads_data=False),
    "Unsqueeze": Operator(views.unsqueeze, frozenset({"axes"}), reads_data=False),
}
