"""The one table of ONNX's element types.

The processes that read a checkout import this module, so NumPy is loaded only when a NumPy type is asked for.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

from opgap.errors import OpgapError

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class ElementType:
    name: str
    """ONNX's name, such as `float` or `float8e4m3fn`."""
    number: int
    """Its value in `TensorProto.DataType`, which models and attributes store."""
    kind: Literal["float", "int", "uint", "bool", "complex", "string"]
    bits: int
    """The width of an element in a tensor. A string has no fixed width, and so has 0."""
    numpy_name: str
    cpp: str | None
    """ONNX Runtime's C++ type, if it has one."""

    @property
    def tensor(self) -> str:
        """The type as a schema or a registration lists it, such as `tensor(float)`."""
        return f"tensor({self.name})"

    @property
    def cuda(self) -> str | None:
        """The type in device code, both opgap's and ONNX Runtime's."""
        return {"float16": "half", "float6e2m3": "Float6E2M3", "float6e3m2": "Float6E3M2"}.get(self.name, self.cpp)

    @property
    def cuda_word(self) -> str:
        """The unsigned type in which device code moves an element. CUDA's `uint4` is a vector of 16 bytes."""
        return "uint4" if self.bits == 128 else f"uint{max(self.bits, 8)}_t"

    @property
    def computed_as(self) -> "ElementType":
        """The type that device code computes in, which is float for any narrower float."""
        return BY_NAME["float"] if self.is_float and self.bits < 32 else self

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_packed(self) -> bool:
        """Whether elements share bytes in a tensor. A NumPy array still gives each one a byte."""
        return 0 < self.bits < 8

    @cached_property
    def dtype(self) -> "np.dtype[Any]":
        import ml_dtypes
        import numpy as np

        return np.dtype(getattr(ml_dtypes, self.numpy_name, self.numpy_name))

    def byte_count(self, elements: int) -> int:
        """The size of a tensor with this many elements."""
        return (elements * self.bits + 7) // 8


STANDARD = (
    ElementType("float", 1, "float", 32, "float32", "float"),
    ElementType("double", 11, "float", 64, "float64", "double"),
    ElementType("float16", 10, "float", 16, "float16", "MLFloat16"),
    ElementType("bfloat16", 16, "float", 16, "bfloat16", "BFloat16"),
    ElementType("int8", 3, "int", 8, "int8", "int8_t"),
    ElementType("int16", 5, "int", 16, "int16", "int16_t"),
    ElementType("int32", 6, "int", 32, "int32", "int32_t"),
    ElementType("int64", 7, "int", 64, "int64", "int64_t"),
    ElementType("uint8", 2, "uint", 8, "uint8", "uint8_t"),
    ElementType("uint16", 4, "uint", 16, "uint16", "uint16_t"),
    ElementType("uint32", 12, "uint", 32, "uint32", "uint32_t"),
    ElementType("uint64", 13, "uint", 64, "uint64", "uint64_t"),
    ElementType("bool", 9, "bool", 8, "bool", "bool"),
)
"""The types that C++ computes with, in the order in which a new kernel lists them."""

ALL = (
    *STANDARD,
    ElementType("string", 8, "string", 0, "object", "std::string"),
    ElementType("complex64", 14, "complex", 64, "complex64", None),
    ElementType("complex128", 15, "complex", 128, "complex128", None),
    ElementType("float8e4m3fn", 17, "float", 8, "float8_e4m3fn", "Float8E4M3FN"),
    ElementType("float8e4m3fnuz", 18, "float", 8, "float8_e4m3fnuz", "Float8E4M3FNUZ"),
    ElementType("float8e5m2", 19, "float", 8, "float8_e5m2", "Float8E5M2"),
    ElementType("float8e5m2fnuz", 20, "float", 8, "float8_e5m2fnuz", "Float8E5M2FNUZ"),
    ElementType("float8e8m0", 24, "float", 8, "float8_e8m0fnu", "Float8E8M0"),
    ElementType("int2", 26, "int", 2, "int2", "Int2x4"),
    ElementType("uint2", 25, "uint", 2, "uint2", "UInt2x4"),
    ElementType("int4", 22, "int", 4, "int4", "Int4x2"),
    ElementType("uint4", 21, "uint", 4, "uint4", "UInt4x2"),
    ElementType("float4e2m1", 23, "float", 4, "float4_e2m1fn", "Float4E2M1x2"),
    ElementType("float6e2m3", 27, "float", 6, "float6_e2m3fn", None),
    ElementType("float6e3m2", 28, "float", 6, "float6_e3m2fn", None),
)

BY_NAME = {one.name: one for one in ALL}
BY_NUMBER = {one.number: one for one in ALL}
BY_C_API_NUMBER = BY_NUMBER | {24: BY_NAME["uint2"], 25: BY_NAME["int2"], 26: BY_NAME["float8e8m0"]}
"""ONNX Runtime's C API numbers three types otherwise than ONNX does."""
BY_NUMPY_NAME = {one.numpy_name: one for one in ALL}


@cache
def of(dtype: "np.dtype[Any]") -> ElementType:
    """The element type of a NumPy or CuPy array."""
    if dtype.kind in "OUS":
        return BY_NAME["string"]
    if dtype.name not in BY_NUMPY_NAME or not dtype.isnative:
        raise OpgapError(f"ONNX has no element type for {dtype}")
    return BY_NUMPY_NAME[dtype.name]


def tensors(names: str) -> frozenset[str]:
    """The tensor types of some element types, whose ONNX names are separated by spaces."""
    return frozenset(BY_NAME[name].tensor for name in names.split())


_WIDER = {
    "bool": "uint8 int8 int32 int64 float16 float",
    "int8": "int16 int32 int64 float16 float",
    "uint8": "int16 uint16 int32 int64 float16 float",
    "int16": "int32 int64 float double",
    "uint16": "int32 uint32 int64 float double",
    "int32": "int64 double",
    "uint32": "int64 uint64 double",
    "float16": "float double",
    "bfloat16": "float double",
    "float": "double",
    **dict.fromkeys(("int2", "int4"), "int8 int32 float"),
    **dict.fromkeys(("uint2", "uint4"), "int8 uint8 int32 float"),
}


def wider_types(tensor: str) -> list[str]:
    """The tensor types that hold every value of this one, the cheapest first."""
    return [f"tensor({name})" for name in _WIDER.get(tensor.removeprefix("tensor(").removesuffix(")"), "").split()]
