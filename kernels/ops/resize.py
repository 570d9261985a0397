"""Resize: check what all modes share, and hand over to the mode's planner."""

from opgap.kernels.call import Call, Plan
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.ops import coordinates, nearest

_CUBIC_SINCE = 11


def plan(call: Call) -> Plan:
    modes = ["nearest", "linear", "cubic"] if call.version >= _CUBIC_SINCE else ["nearest", "linear"]
    mode = coordinates.one_of(call, "mode", modes)
    axes = coordinates.resized_axes(call)
    if mode != "nearest":
        raise UnsupportedError(f"mode {mode!r} is unsupported; the cupy provider has only 'nearest'")
    return nearest.plan(call, axes)
