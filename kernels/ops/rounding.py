"""Round: to the nearest integer, halves to even."""

from opgap.kernels import elementwise
from opgap.kernels.call import Call, Plan

_OPERATIONS = {
    "float16": "RoundFloat16",
    "bfloat16": "RoundBFloat16",
    "float32": "RoundFloat32",
    "float64": "RoundFloat64",
}


def plan(call: Call) -> Plan:
    (x,) = call.operands
    kernel = elementwise.kernel("round.cu", "round_to_even", _OPERATIONS[x.dtype.name], x.dtype.itemsize)
    return elementwise.plan(kernel, [x], x.shape, x.dtype)
