"""Equal, with the broadcasting rule of each version."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import elementwise
from opgap.kernels.call import Call, Operand, Operator, Plan


def plan(call: Call) -> Plan:
    a, b = call.operands
    if "broadcast" in call.attributes:
        shape, b = a.shape, _placed(a, b, call.attributes["broadcast"], call.attributes["axis"])
    else:
        shape = elementwise.common_shape([a.shape, b.shape])
    floats = elementwise.FLOAT_FORMATS.get(a.dtype.name)
    operation = f"EqualFloats<{floats}>" if floats else f"EqualBits<u{a.dtype.itemsize * 8}>"
    kernel = elementwise.kernel("equal.cu", "equal", operation, a.dtype.itemsize)
    return elementwise.plan(kernel, [a, b], shape, np.dtype(np.bool_))


def _placed(a: Operand, b: Operand, broadcast: int, axis: int | None) -> Operand:
    """Version 1: B is one element, or matches a run of A's axes that starts at `axis` or else ends with the last."""
    if not broadcast:
        if a.shape != b.shape:
            raise OpgapError(f"shapes {list(a.shape)} and {list(b.shape)} differ, and broadcast is not set")
        return b
    spare = len(a.shape) - len(b.shape)
    if spare >= 0 and math.prod(b.shape) == 1:
        return b
    start = spare if axis is None else axis
    if not 0 <= start <= spare or a.shape[start : start + len(b.shape)] != b.shape:
        where = "at its end" if axis is None else f"at axis {axis}"
        raise OpgapError(f"shape {list(b.shape)} does not match {list(a.shape)} {where}")
    return Operand(b.dtype, b.shape + (1,) * (spare - start), b.byte_strides + (0,) * (spare - start))


OPERATORS = {"Equal": Operator(plan)}
