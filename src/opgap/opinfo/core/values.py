"""A node takes and gives values: arrays of any ONNX element type, lists of them, and None for an empty optional."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.registry import dtypes

Array = NDArray[Any]
Value = Array | list[Any] | None

BEYOND_FLOAT = 2**24 + 1
"""This is the first integer that a float cannot hold."""
_FRACTION_SCALE = 8
"""Fractions are multiplied by this on their way to an integer type, so that they stay distinct."""


def dtype(element: str) -> np.dtype[Any]:
    return dtypes.BY_NAME[element].dtype


def type_number(element: str) -> int:
    """Returns the number by which attributes and models name an element type."""
    return dtypes.BY_NAME[element].number


def element_of(value: Value) -> str:
    """Returns ONNX's name for the element type. An empty sequence or optional counts as one of floats."""
    return next((dtypes.of(array.dtype).name for array in arrays_in(value)), "float")


def is_integer(kind: np.dtype[Any]) -> bool:
    return dtypes.of(kind).is_integer


def is_float(kind: np.dtype[Any]) -> bool:
    return dtypes.of(kind).is_float


def limits(kind: np.dtype[Any]) -> Any:
    """Returns NumPy's `iinfo` or `finfo`, for the narrow types too."""
    return (ml_dtypes.iinfo if is_integer(kind) else ml_dtypes.finfo)(kind)


def array(element: str, values: object) -> Array:
    return np.array(values, dtype(element))


def floats(values: object) -> Array:
    return array("float", values)


def int64s(values: object) -> Array:
    return array("int64", values)


def ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def arrays_in(value: Value) -> Iterator[Array]:
    if isinstance(value, list):
        for item in value:
            yield from arrays_in(item)
    elif value is not None:
        yield value


def as_value(raw: Any) -> Value:
    """ONNX's node cases and its reference also give protos, scalars and strings of a fixed width."""
    if raw is None or isinstance(raw, list):
        return None if raw is None else [as_value(item) for item in raw]
    result = onnx.numpy_helper.to_array(raw) if isinstance(raw, onnx.TensorProto) else np.asarray(raw)
    return result.astype(object) if result.dtype.kind == "U" else result


@np.errstate(all="ignore")
def converted(value: Any, element: str) -> Any:
    """Returns similar data in another type: within its range, and whole or unsigned where the type requires it."""
    if value is None or isinstance(value, list):
        return None if value is None else [converted(item, element) for item in value]
    kind = dtype(element)
    if element_of(value) in (element, "string"):
        return value
    if element == "string":
        return value.astype(np.float64).astype(str).astype(object)
    if is_integer(kind) and is_integer(value.dtype):
        whole = value.astype(np.uint64 if value.dtype == np.uint64 else np.int64).astype(object)
        return _saturated(abs(whole) if limits(kind).min == 0 else whole, kind)
    real = value.real.astype(np.float64)
    if is_integer(kind):
        real = np.nan_to_num(real if (real == np.rint(real)).all() else np.rint(real * _FRACTION_SCALE))
        return rounded(abs(real) if limits(kind).min == 0 else real, kind)
    if is_float(kind):
        low, high = float(limits(kind).min), float(limits(kind).max)
        real = np.where(np.isinf(real) & (kind.itemsize > 1), real, (abs(real) if low > 0 else real).clip(low, high))
    return np.asarray(real > 0 if element == "bool" else real).astype(kind)


@np.errstate(all="ignore")
def rounded(exact: Array, kind: np.dtype[Any]) -> Array:
    """Rounds float64 values to another type. For an integer type, ties go to even and the result saturates."""
    if not is_integer(kind):
        return np.asarray(exact).astype(kind)
    bounded = np.rint(np.nan_to_num(exact).clip(-(2.0**64), 2.0**64))
    if kind.itemsize < 8:
        return np.asarray(bounded.clip(limits(kind).min, limits(kind).max)).astype(np.int64).astype(kind)
    return _saturated(np.frompyfunc(int, 1, 1)(bounded), kind)


def _saturated(whole: Any, kind: np.dtype[Any]) -> Array:
    """This works on Python's integers, as no float holds the limits of a 64-bit type."""
    inside = np.asarray(np.asarray(whole, object).clip(int(limits(kind).min), int(limits(kind).max)), object)
    return inside.astype(np.uint64 if kind == np.uint64 else np.int64).astype(kind)
