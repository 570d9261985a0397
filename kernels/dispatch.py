"""Run one node on device arrays. A warm call only describes its arguments, finds their plan and launches it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import zip_longest

from opgap.errors import OpgapError
from opgap.kernels import arguments, device
from opgap.kernels.arguments import HostValue
from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.device import DeviceArray
from opgap.kernels.ops import OPERATORS, Operator
from opgap.kernels.selection import require_kernel, resolve
from opgap.registry.schemas import Schema

_PLANS_KEPT = 4096


def run(op: str, /, *inputs: object, opset: int, **attributes: object) -> DeviceArray:
    """Run an ONNX operator on the current GPU and CuPy's current stream, and return its output as a CuPy array.

    `inputs` follow the operator's schema at `opset`; None omits one. Data is a CuPy array, or any device array
    that speaks DLPack, which is read in place. Shape-like inputs (`axes`, `roi`, `scales`, `sizes`) are best given
    as lists or NumPy arrays: reading one back from the device waits for the stream. Squeeze and Unsqueeze return
    a view of their input.

    Raises `OpgapError` before any launch: `UnsupportedError` for a valid node that no kernel serves,
    `UnavailableError` without CuPy or a GPU, and the base class for an invalid node.
    """
    schema, operator = resolve(op, opset)
    device.cupy()
    with naming(schema):
        arrays, described = _described(schema, operator, inputs)
        given = arguments.given_attributes(schema, attributes)
        plan = _plan(schema, described, given, repr(given))
    return plan(*arrays)


@contextmanager
def naming(schema: Schema) -> Iterator[None]:
    """Say which operator and version an error is about."""
    try:
        yield
    except OpgapError as error:
        error.args = (f"{schema.op}-{schema.version}: {error}",)
        raise


def _described(
    schema: Schema, operator: Operator, inputs: Sequence[object]
) -> tuple[list[DeviceArray], tuple[Operand | HostValue | None, ...]]:
    """The arrays that the plan takes, and what the planner may know of each input of the schema."""
    if len(inputs) > len(schema.inputs):
        raise OpgapError(f"too many inputs; it takes {', '.join(parameter.name for parameter in schema.inputs)}")
    arrays = []
    described: list[Operand | HostValue | None] = []
    for parameter, value in zip_longest(schema.inputs, inputs):
        if value is None:
            described.append(None)
        elif parameter.name in operator.host_inputs:
            described.append(arguments.host_value(value, parameter))
        else:
            array = device.borrow(value)
            if operator.reads_data and math.gcd(array.data.ptr, *array.strides) % array.dtype.itemsize:
                array = device.realign(array)
            arrays.append(array)
            described.append(Operand(array.dtype, array.shape, array.strides))
    return arrays, tuple(described)


@lru_cache(maxsize=_PLANS_KEPT)
def _plan(
    schema: Schema,
    inputs: tuple[Operand | HostValue | None, ...],
    attributes: tuple[tuple[str, object], ...],
    _spelling: str,  # Keys 0.0 and -0.0 apart, which compare equal.
) -> Plan:
    require_kernel(schema, [None if each is None else arguments.tensor_type(each.dtype) for each in inputs])
    named = zip(schema.inputs, inputs, strict=True)
    call = Call(
        version=schema.version,
        operands=tuple(each for each in inputs if isinstance(each, Operand)),
        values={parameter.name: each.array() for parameter, each in named if isinstance(each, HostValue)},
        attributes=arguments.all_attributes(schema, dict(attributes)),
    )
    return OPERATORS[schema.op].plan(call)
