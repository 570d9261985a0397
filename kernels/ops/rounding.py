"""Round: to the nearest integer, halves to even."""

from opgap.kernels import elementwise
from opgap.kernels.call import Call, Operator, Plan


def plan(call: Call) -> Plan:
    (x,) = call.operands
    operation = f"Round<{elementwise.FLOAT_FORMATS[x.dtype.name]}>"
    kernel = elementwise.kernel("round.cu", "round_to_even", operation, x.dtype.itemsize)
    return elementwise.plan(kernel, [x], x.shape, x.dtype)


OPERATORS = {"Round": Operator(plan)}
