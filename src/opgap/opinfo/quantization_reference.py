"""Computes QuantizeLinear and DequantizeLinear as the specification does.

ONNX's reference wraps where it should saturate, always divides in float32, and has no version below 19.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgap.opinfo.core.values import Array, is_integer, limits

_DIVIDES_AS = {"int32": "float64", "float8_e8m0fnu": "float32"}


def spread(parameter: Array, shape: tuple[int, ...], axis: int, block: int) -> Array:
    """Repeats a scale or a zero point, so that every element has its own."""
    if parameter.size == 1:
        return np.broadcast_to(parameter.reshape(()), shape)
    if block:
        return parameter.take(np.arange(shape[axis]) // block, axis)
    return np.broadcast_to(parameter.reshape([-1] + [1] * (len(shape) - 1 - axis % len(shape))), shape)


def _rounded(values: Array, kind: np.dtype[Any]) -> Array:
    """Rounds float64 values to a narrower type. Passing through float32 is harmless for a sum or a quotient."""
    return values if kind == np.float64 else values.astype(np.float32).astype(kind).astype(np.float64)


def _minifloat(values: Array, kind: np.dtype[Any], saturate: bool) -> Array:
    info = limits(kind)
    last_place = 2.0 ** (np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    nearest, most = np.rint(values / last_place) * last_place, float(info.max)
    if info.bits < 8:
        nearest = np.where(np.isnan(nearest), most, nearest)
    beyond = most if saturate or info.bits < 8 else np.inf
    return np.asarray(np.where(abs(nearest) > most, np.copysign(beyond, nearest), nearest), kind)


@np.errstate(all="ignore")
def quantize(
    x: Array,
    scale: Array,
    zero: Array | None,
    dtype: DTypeLike,
    *,
    axis: int = 1,
    block: int = 0,
    saturate: bool = True,
    precision: DTypeLike | None = None,
) -> Array:
    kind, division = np.dtype(dtype), np.dtype(precision or scale.dtype)
    division = np.dtype(_DIVIDES_AS.get(division.name, division))
    a, b = (_rounded(each.astype(np.float64), division) for each in (x, spread(scale, x.shape, axis, block)))
    quotient = _rounded(a / b, division)
    offset = 0 if zero is None else spread(zero, x.shape, axis, block).astype(np.float64)
    if is_integer(kind):
        inside = np.fmin(np.fmax(np.rint(quotient) + offset, limits(kind).min), limits(kind).max)
        return np.asarray(inside.astype(int).astype(kind))
    is_absent = zero is None or (limits(kind).bits == 8) & (offset == 0)
    return np.asarray(_minifloat(np.where(is_absent, quotient, _rounded(quotient + offset, division)), kind, saturate))


@np.errstate(all="ignore")
def dequantize(x: Array, scale: Array, zero: Array | None, dtype: DTypeLike, *, axis: int = 1, block: int = 0) -> Array:
    offset = np.float32(0) if zero is None else spread(zero, x.shape, axis, block).astype(np.float32)
    product = (x.astype(np.float32) - offset) * spread(scale, x.shape, axis, block).astype(np.float32)
    return np.asarray(product).astype(dtype)
