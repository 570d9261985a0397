"""What the CuPy provider claims to run: one line per range, in the model that the audit uses for any provider."""

from collections.abc import Iterator
from functools import cache

from opgap.kernels.call import Operator
from opgap.kernels.catalog import operators
from opgap.registry.model import ONNX, Registration
from opgap.registry.schemas import history

__all__ = ["registrations"]

Types = frozenset[str]


def _tensors(names: str) -> Types:
    return frozenset(f"tensor({name})" for name in names.split())


def _versioned(op: str, since: int, until: int | None, **types: Types) -> Registration:
    return Registration("cupy", ONNX, op, since, until, types)


def _unversioned(op: str, since: int, **types: Types) -> Registration:
    """The newest range. As in ONNX Runtime, it serves `since` alone, so a new schema version shows as a gap."""
    return _versioned(op, since, None, **types)


BOOL = _tensors("bool")
BFLOAT16 = _tensors("bfloat16")
FLOATS = _tensors("float16 float double")
INTEGERS = _tensors("int8 int16 int32 int64 uint8 uint16 uint32 uint64")

# Every fixed-size type of an ONNX IR version.
IR3 = BOOL | INTEGERS | FLOATS | _tensors("complex64 complex128")
IR4 = IR3 | BFLOAT16
IR10 = IR4 | _tensors("float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz int4 uint4")
IR11 = IR10 | _tensors("float4e2m1")
IR12 = IR11 | _tensors("float8e8m0")
IR13 = IR12 | _tensors("int2 uint2")

FLOAT = _tensors("float")
INT32 = _tensors("int32")
E8M0 = _tensors("float8e8m0")
REALS = FLOAT | _tensors("float16 bfloat16")

# The quantized types of a schema version.
Q10 = _tensors("int8 uint8")
Q19 = Q10 | _tensors("float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz")
Q21 = Q19 | _tensors("int16 uint16 int4 uint4")
Q23 = Q21 | _tensors("float4e2m1")
Q25 = Q23 | _tensors("int2 uint2")
Q28 = Q25 | _tensors("float6e2m3 float6e3m2")

_TABLE = (
    _versioned("DequantizeLinear", 10, 12, T=Q10 | INT32),
    _versioned("DequantizeLinear", 13, 18, T=Q10 | INT32),
    _versioned("DequantizeLinear", 19, 20, T1=Q19 | INT32, T2=REALS),
    _versioned("DequantizeLinear", 21, 22, T1=Q21 | INT32, T2=REALS),
    _versioned("DequantizeLinear", 23, 23, T1=Q23 | INT32, T2=REALS, T3=REALS),
    _versioned("DequantizeLinear", 24, 24, T1=Q23 | INT32, T2=REALS | E8M0, T3=REALS),
    _versioned("DequantizeLinear", 25, 27, T1=Q25 | INT32, T2=REALS | E8M0, T3=REALS),
    _unversioned("DequantizeLinear", 28, T1=Q28 | INT32, T2=REALS | E8M0, T3=REALS),
    _versioned("Equal", 1, 6, T=BOOL | _tensors("int32 int64"), T1=BOOL),
    _versioned("Equal", 7, 10, T=BOOL | _tensors("int32 int64"), T1=BOOL),
    _versioned("Equal", 11, 12, T=BOOL | INTEGERS | FLOATS, T1=BOOL),
    _versioned("Equal", 13, 18, T=BOOL | INTEGERS | FLOATS | BFLOAT16, T1=BOOL),
    _unversioned("Equal", 19, T=BOOL | INTEGERS | FLOATS | BFLOAT16, T1=BOOL),
    _versioned("QuantizeLinear", 10, 12, T1=FLOAT | INT32, T2=Q10),
    _versioned("QuantizeLinear", 13, 18, T1=FLOAT | INT32, T2=Q10),
    _versioned("QuantizeLinear", 19, 20, T1=REALS | INT32, T2=Q19),
    _versioned("QuantizeLinear", 21, 22, T1=REALS | INT32, T2=Q21),
    _versioned("QuantizeLinear", 23, 23, T1=REALS | INT32, T2=REALS | INT32, T3=Q23),
    _versioned("QuantizeLinear", 24, 24, T1=REALS | INT32, T2=REALS | INT32 | E8M0, T3=Q23),
    _versioned("QuantizeLinear", 25, 27, T1=REALS | INT32, T2=REALS | INT32 | E8M0, T3=Q25),
    _unversioned("QuantizeLinear", 28, T1=REALS | INT32, T2=REALS | INT32 | E8M0, T3=Q28),
    _versioned("Resize", 10, 10, T=IR3),
    _versioned("Resize", 11, 12, T1=IR3, T2=FLOATS),
    _versioned("Resize", 13, 17, T1=IR4, T2=FLOATS),
    _versioned("Resize", 18, 18, T1=IR4, T2=FLOATS),
    _unversioned("Resize", 19, T1=IR4, T2=FLOATS),
    _versioned("Round", 11, 21, T=FLOATS),
    _unversioned("Round", 22, T=FLOATS | BFLOAT16),
    _versioned("Squeeze", 1, 10, T=IR3),
    _versioned("Squeeze", 11, 12, T=IR3),
    _versioned("Squeeze", 13, 20, T=IR4),
    _versioned("Squeeze", 21, 22, T=IR10),
    _versioned("Squeeze", 23, 23, T=IR11),
    _versioned("Squeeze", 24, 24, T=IR12),
    _unversioned("Squeeze", 25, T=IR13),
    _versioned("Unsqueeze", 1, 10, T=IR3),
    _versioned("Unsqueeze", 11, 12, T=IR3),
    _versioned("Unsqueeze", 13, 20, T=IR4),
    _versioned("Unsqueeze", 21, 22, T=IR10),
    _versioned("Unsqueeze", 23, 23, T=IR11),
    _versioned("Unsqueeze", 24, 24, T=IR12),
    _unversioned("Unsqueeze", 25, T=IR13),
)


def _generated(op: str, operator: Operator) -> Iterator[Registration]:
    """A range for each version that the operator names and the installed onnx has, with the schema's types."""
    versions = history(ONNX, op)
    for schema, following in zip(versions, [*versions[1:], None], strict=True):
        if schema.version in operator.versions:
            until = following.version - 1 if following and schema.version < max(operator.versions) else None
            types = {
                name: listed - _tensors("string") if operator.types is None else listed & operator.types
                for name, listed in schema.constraints.items()
            }
            yield _versioned(op, schema.version, until, **types)


@cache
def registrations() -> tuple[Registration, ...]:
    """The table above, and the ranges of the operators that name their versions. It needs neither CuPy nor a GPU."""
    named = {op: operator for op, operator in operators().items() if operator.versions}
    listed = (kernel for kernel in _TABLE if kernel.op not in named)
    return *listed, *(kernel for op, operator in named.items() for kernel in _generated(op, operator))
