"""QuantizeLinear and DequantizeLinear: the types of the result and of the arithmetic."""

from typing import Any

import numpy as np
import onnx

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.ops import scaling
from opgap.kernels.ops.scaling import Loop, Tuning

# The types of cuda/numbers.cuh.
_REAL = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}
_QUANTIZED = {
    **{f"int{bits}": f"Integer<{bits}, true>" for bits in (2, 4, 8, 16)},
    **{f"uint{bits}": f"Integer<{bits}, false>" for bits in (2, 4, 8, 16)},
    "float8_e4m3fn": "Minifloat<4, 3, FN>",
    "float8_e4m3fnuz": "Minifloat<4, 3, FNUZ>",
    "float8_e5m2": "Minifloat<5, 2, IEEE>",
    "float8_e5m2fnuz": "Minifloat<5, 2, FNUZ>",
    "float6_e2m3fn": "Minifloat<2, 3, NONE>",
    "float6_e3m2fn": "Minifloat<3, 2, NONE>",
    "float4_e2m1fn": "Minifloat<2, 1, NONE>",
}
_FORMATS = {**_REAL, **_QUANTIZED, "int32": "I32", "float8_e8m0fnu": "E8M0"}

# Neither int32 nor float8e8m0 can hold a quotient that is still to be rounded, so they divide in a type that can.
_PRECISIONS = {**_REAL, "float64": "F64", "int32": "F64", "float8_e8m0fnu": "F32"}

_QUANTIZE_TUNINGS = {  # by the element size of x
    2: Tuning(Loop(16, 1, 128), Loop(8, 8, 128)),
    4: Tuning(Loop(8, 2, 128), Loop(4, 8, 128)),
}
_DEQUANTIZE_TUNINGS = {  # by the element size of y
    2: Tuning(Loop(8, 2, 256), Loop(8, 4, 128)),
    4: Tuning(Loop(4, 4, 128), Loop(4, 4, 256)),
}


def quantize(call: Call) -> Plan:
    x, scale, *zero = call.operands
    dtype = _named_type(call, "output_dtype", _QUANTIZED, zero[0].dtype if zero else np.dtype(np.uint8))
    precision = _PRECISIONS[_named_type(call, "precision", _PRECISIONS, scale.dtype).name]
    operation = f"Quantize<{_FORMATS[x.dtype.name]}, {_FORMATS[scale.dtype.name]}, {precision}, {_FORMATS[dtype.name]}>"
    tuning = None if precision == "F64" else _QUANTIZE_TUNINGS[x.dtype.itemsize]
    return scaling.plan(call, "quantize.cu", operation, dtype, tuning)


def dequantize(call: Call) -> Plan:
    x, scale, *_ = call.operands
    dtype = _named_type(call, "output_dtype", _REAL, scale.dtype)
    if dtype.name not in _REAL:
        raise OpgapError(f"a scale of type {dtype} needs output_dtype")
    operation = f"Dequantize<{_FORMATS[x.dtype.name]}, {_FORMATS[scale.dtype.name]}, {_FORMATS[dtype.name]}>"
    return scaling.plan(call, "dequantize.cu", operation, dtype, _DEQUANTIZE_TUNINGS[dtype.itemsize])


def _named_type(call: Call, attribute: str, allowed: dict[str, str], default: np.dtype[Any]) -> np.dtype[Any]:
    """The type whose number in `TensorProto.DataType` an attribute holds, where 0 asks for the default."""
    number = call.attributes.get(attribute)
    if not number:
        return default
    if number not in onnx.helper.get_all_tensor_dtypes():
        raise OpgapError(f"{attribute} {number} is not an element type that the installed onnx defines")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number))
    if dtype.name not in allowed:
        raise OpgapError(f"{attribute} cannot be {number}, which is {onnx.TensorProto.DataType.Name(number)}")
    return dtype


OPERATORS = {"DequantizeLinear": Operator(dequantize), "QuantizeLinear": Operator(quantize)}
