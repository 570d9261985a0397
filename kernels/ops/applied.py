"""The host half of cuda/function.cu."""

import struct
from functools import partial

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import elementwise, functions
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.functions import DeviceFunction

_ATTRIBUTE_BYTES = 32


def operator(function: DeviceFunction) -> Operator:
    versions = tuple(schema.version for schema in function.versions)
    return Operator(partial(_plan, function), versions=versions, types=functions.TYPES)


def _plan(function: DeviceFunction, call: Call) -> Plan:
    dtype = call.operands[0].dtype
    whole = "Bool" if dtype.kind == "b" else f"Whole<{dtype.kind}{dtype.itemsize * 8}>"
    operation = f"Applied<{function.struct}, {elementwise.FLOAT_FORMATS.get(dtype.name, whole)}>"
    name = "apply_to_one" if function.arity == 1 else "apply_to_two"
    kernel = elementwise.kernel("function.cu", name, operation, dtype.itemsize, prelude=function.source)
    try:
        members = b"".join(struct.pack(f"={kind[0]}", call.attributes[name]) for name, kind in function.members)
    except struct.error as error:
        raise OpgapError(f"an attribute does not fit the kernel's 32 bits: {error}") from error
    fields = np.frombuffer(members.ljust(_ATTRIBUTE_BYTES, b"\0"), np.uint64).tolist()
    shape = elementwise.common_shape(operand.shape for operand in call.operands)
    return elementwise.plan(kernel, call.operands, shape, dtype, fields)
