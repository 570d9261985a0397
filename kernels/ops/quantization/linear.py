"""Plans QuantizeLinear and DequantizeLinear: it chooses the types of the result and of the arithmetic."""

from collections.abc import Collection

import onnx

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.quantization import scaling
from opgap.kernels.ops.quantization.scaling import Loop, Tuning
from opgap.kernels.planning import Node, PlanBuilder
from opgap.registry.dtypes import ALL, BY_NAME, BY_NUMBER, ElementType

_REAL = {one.name for one in ALL if one.is_float and one.bits in (16, 32)}
_NARROW = {one.name for one in ALL if (one.is_integer and one.bits <= 16) or (one.is_float and one.bits <= 8)}
_QUANTIZED = _NARROW - {"float8e8m0"}
# Neither int32 nor float8e8m0 can hold a quotient that is still to be rounded, so they divide in a type that can.
_DIVIDES_IN = {name: name for name in (*_REAL, "double")} | {"int32": "double", "float8e8m0": "float"}

# A tuning is chosen by the element size of the real tensor.
_QUANTIZE_TUNINGS = {2: Tuning(Loop(16, 1, 128), Loop(8, 8, 128)), 4: Tuning(Loop(8, 2, 128), Loop(4, 8, 128))}
_DEQUANTIZE_TUNINGS = {2: Tuning(Loop(8, 2, 256), Loop(8, 4, 128)), 4: Tuning(Loop(4, 4, 128), Loop(4, 4, 256))}


def plan_quantize(node: Node, plan: PlanBuilder) -> None:
    zero = node.inputs.get(2)
    element = _named_type(node, "output_dtype", _QUANTIZED, zero.element if zero else BY_NAME["uint8"])
    x, scale = node.inputs[0], node.inputs[1]
    y = plan.output(x.shape, element.dtype)
    precision = BY_NAME[_DIVIDES_IN[_named_type(node, "precision", _DIVIDES_IN, scale.element).name]]
    tuning = None if precision.name == "double" else _QUANTIZE_TUNINGS[x.dtype.itemsize]
    op = _op("Quantize", x.element, scale.element, precision, y.element)
    scaling.launch(node, plan, y, "quantization/quantize.cu", op, tuning)


def plan_dequantize(node: Node, plan: PlanBuilder) -> None:
    x, scale = node.inputs[0], node.inputs[1]
    element = _named_type(node, "output_dtype", _REAL, scale.element)
    if element.name not in _REAL:
        raise OpgapError(f"a scale of type {element.dtype} needs output_dtype")
    y, op = plan.output(x.shape, element.dtype), _op("Dequantize", x.element, scale.element, element)
    scaling.launch(node, plan, y, "quantization/dequantize.cu", op, _DEQUANTIZE_TUNINGS[y.dtype.itemsize])


def _op(name: str, *elements: ElementType) -> str:
    return f"{name}<{', '.join(f'Number<{element.cuda}>' for element in elements)}>"


def _named_type(node: Node, attribute: str, allowed: Collection[str], default: ElementType) -> ElementType:
    """Return the type whose number an attribute holds. The number 0 asks for the default."""
    number = node.attributes.get(attribute)
    if not number:
        return default
    if number not in BY_NUMBER.keys() & onnx.helper.get_all_tensor_dtypes():
        raise OpgapError(f"{attribute} {number} is not an element type that the installed onnx defines")
    if BY_NUMBER[number].name not in allowed:
        raise OpgapError(f"{attribute} cannot be {number}, which is {BY_NUMBER[number].name.upper()}")
    return BY_NUMBER[number]


OPERATORS = [
    Operator("DequantizeLinear", plan_dequantize, [versions(10, 27), versions(28)]),
    Operator("QuantizeLinear", plan_quantize, [versions(10, 27), versions(28)]),
]
