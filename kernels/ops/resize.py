"""Resize: check what all modes share, and hand over to the mode's planner."""

from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.ops import coordinates, interpolate, nearest

_CUBIC_SINCE = 11


def plan(call: Call) -> Plan:
    modes = ["nearest", "linear", "cubic"] if call.version >= _CUBIC_SINCE else ["nearest", "linear"]
    planner = nearest.plan if coordinates.one_of(call, "mode", modes) == "nearest" else interpolate.plan
    axes = coordinates.resized_axes(call)
    lengths = enumerate(call.operands[0].shape)
    return planner(call, axes, tuple(axes[number].resized if number in axes else size for number, size in lengths))


OPERATORS = {"Resize": Operator(plan, frozenset({"roi", "scales", "sizes"}))}
