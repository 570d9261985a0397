"""QuantizeLinear and DequantizeLinear in NumPy, from the specification. It shares nothing with the kernels."""

import ml_dtypes
import numpy as np


def spread(parameter, shape, axis, block):
    """A scale or zero point for every element."""
    if parameter.size == 1:
        return np.broadcast_to(parameter.reshape(()), shape)
    if block:
        return parameter.take(np.arange(shape[axis]) // block, axis)
    return np.broadcast_to(parameter.reshape([-1] + [1] * (len(shape) - 1 - axis % len(shape))), shape)


def is_integer(dtype):
    return "int" in np.dtype(dtype).name


def rounded(values, dtype):
    """float64 values, rounded to a narrower type. Passing through float32 is harmless for a sum or a quotient."""
    return values if dtype == np.float64 else values.astype(np.float32).astype(dtype).astype(np.float64)


def minifloat(values, dtype, saturate):
    limits = ml_dtypes.finfo(dtype)
    last_place = 2.0 ** (np.maximum(np.frexp(values)[1] - 1, limits.minexp) - limits.nmant)
    nearest, most = np.rint(values / last_place) * last_place, float(limits.max)
    if limits.bits < 8:
        nearest = np.where(np.isnan(nearest), most, nearest)
    beyond = most if saturate or limits.bits < 8 else np.inf
    return np.where(abs(nearest) > most, np.copysign(beyond, nearest), nearest).astype(dtype)


@np.errstate(all="ignore")
def quantize(x, scale, zero, dtype, *, axis=1, block=0, saturate=True, precision=None):
    precision = np.dtype(precision or scale.dtype)
    precision = {"int32": np.float64, "float8_e8m0fnu": np.float32}.get(precision.name, precision)
    a, b = (rounded(each.astype(np.float64), precision) for each in (x, spread(scale, x.shape, axis, block)))
    quotient = rounded(a / b, precision)
    offset = 0 if zero is None else spread(zero, x.shape, axis, block).astype(np.float64)
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        return np.asarray(
            np.fmin(np.fmax(np.rint(quotient) + offset, limits.min), limits.max).astype(int).astype(dtype)
        )
    is_absent = zero is None or (ml_dtypes.finfo(dtype).bits == 8) & (offset == 0)
    return np.asarray(minifloat(np.where(is_absent, quotient, rounded(quotient + offset, precision)), dtype, saturate))


@np.errstate(all="ignore")
def dequantize(x, scale, zero, dtype, *, axis=1, block=0):
    offset = np.float32(0) if zero is None else spread(zero, x.shape, axis, block).astype(np.float32)
    product = (x.astype(np.float32) - offset) * spread(scale, x.shape, axis, block).astype(np.float32)
    return np.asarray(product).astype(dtype)
