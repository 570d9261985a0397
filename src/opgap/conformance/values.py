"""What a node takes and gives: arrays of any ONNX element type, lists of them, and None for an empty optional."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Value = Array | list[Any] | None

_VALUES_SHOWN = 6
_SPREAD = 8
"""Fractions are multiplied by this on their way to an integer type, so that they stay apart."""


def element(array: Array) -> str:
    """ONNX's name for the type of the elements."""
    return "string" if array.dtype.kind in "OUS" else _element(array.dtype)


@cache
def _element(kind: np.dtype[Any]) -> str:
    return str(onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(kind))).lower()


def code(name: str) -> int:
    """The number of an element type, as attributes and models hold it."""
    return int(onnx.TensorProto.DataType.Value(name.upper()))


@cache
def dtype(name: str) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(code(name))


def is_integer(kind: np.dtype[Any]) -> bool:
    return "int" in kind.name


def is_float(kind: np.dtype[Any]) -> bool:
    return "float" in kind.name


def limits(kind: np.dtype[Any]) -> Any:
    """NumPy's `iinfo` or `finfo`, for the narrow types too."""
    return (ml_dtypes.iinfo if is_integer(kind) else ml_dtypes.finfo)(kind)


def arrays_in(value: Value) -> Iterator[Array]:
    if isinstance(value, list):
        for item in value:
            yield from arrays_in(item)
    elif value is not None:
        yield value


def value_of(raw: Any) -> Value:
    """From a node case or the reference, which also use protos, scalars and fixed-width strings."""
    if raw is None or isinstance(raw, list):
        return raw and [value_of(item) for item in raw]
    array = onnx.numpy_helper.to_array(raw) if isinstance(raw, onnx.TensorProto) else np.asarray(raw)
    return array.astype(object) if array.dtype.kind == "U" else array


def element_in(value: Value) -> str:
    """An empty sequence or optional counts as one of floats."""
    return next(map(element, arrays_in(value)), "float")


def summary(value: Value) -> str:
    """The type, then the values if they are few or all alike, else the shape."""
    if value is None or isinstance(value, list):
        return "an empty optional" if value is None else f"a sequence of {len(value)} {element_in(value)} tensors"
    if 0 < value.size <= _VALUES_SHOWN:
        return f"{element(value)} {_listed(value)}"
    shape = f"{element(value)} of shape {list(value.shape)}"
    return f"{shape}, all {value.flat[0]!s}" if value.size and (value == value.flat[0]).all() else shape


def _listed(array: Any) -> str:
    return f"[{', '.join(map(_listed, array))}]" if np.ndim(array) else str(array)


@np.errstate(all="ignore")
def converted(value: Value, name: str) -> Value:
    """Much the same data in another type: within its range, and whole and unsigned where it must be."""
    if value is None or isinstance(value, list):
        return value and [converted(item, name) for item in value]
    kind = dtype(name)
    if element(value) in (name, "string"):
        return value
    if name == "string":
        return value.astype(np.float64).astype(str).astype(object)
    if is_integer(kind) and is_integer(value.dtype):
        whole = value.astype(np.uint64 if value.dtype == np.uint64 else np.int64).astype(object)
        return _saturated(abs(whole) if limits(kind).min == 0 else whole, kind)
    real = value.real.astype(np.float64)
    if is_integer(kind):
        real = np.nan_to_num(real if (real == np.rint(real)).all() else np.rint(real * _SPREAD))
        return rounded(abs(real) if limits(kind).min == 0 else real, kind)
    if is_float(kind):
        low, high = float(limits(kind).min), float(limits(kind).max)
        real = np.where(np.isinf(real) & (kind.itemsize > 1), real, (abs(real) if low > 0 else real).clip(low, high))
    return np.asarray(real > 0 if name == "bool" else real).astype(kind)


@np.errstate(all="ignore")
def rounded(exact: Array, kind: np.dtype[Any]) -> Array:
    """float64 values in another type. Integers are rounded half to even, and saturate."""
    if not is_integer(kind):
        return np.asarray(exact).astype(kind)
    bounded = np.rint(np.nan_to_num(exact).clip(-(2.0**64), 2.0**64))
    if kind.itemsize < 8:
        return np.asarray(bounded.clip(limits(kind).min, limits(kind).max)).astype(np.int64).astype(kind)
    return _saturated(np.frompyfunc(int, 1, 1)(bounded), kind)


def _saturated(whole: Any, kind: np.dtype[Any]) -> Array:
    """From Python's integers, as no float holds the limits of 64 bits."""
    inside = np.asarray(np.asarray(whole, object).clip(int(limits(kind).min), int(limits(kind).max)), object)
    return inside.astype(np.uint64 if kind == np.uint64 else np.int64).astype(kind)
