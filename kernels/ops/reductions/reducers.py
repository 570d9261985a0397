"""Describes the reducers of the CUDA sources. Each function takes the input, and the number of elements in a line."""

from enum import IntEnum

import numpy as np

from opgap.kernels.ops.reductions.passes import Reducer
from opgap.kernels.planning import Tensor, index_bits
from opgap.kernels.structs import struct, to_bits

_SUMS, _EXTREMES, _NORMS = "reductions/sums.cu", "reductions/extremes.cu", "reductions/norms.cu"
GREATEST, LEAST = 1, -1


class Term(IntEnum):
    VALUE = 0
    MAGNITUDE = 1
    SQUARE = 2


class Ending(IntEnum):
    TOTAL = 0
    MEAN = 1
    LOGARITHM = 2


def real_of(x: Tensor) -> np.dtype[np.floating]:
    """Return the `Real` of reals.cuh."""
    return x.element.computed_as.dtype if x.element.is_float else np.dtype(np.float64)


def summation(x: Tensor, length: int, term: Term = Term.VALUE, ending: Ending = Ending.TOTAL) -> Reducer:
    if x.element.is_integer:
        return Reducer(_SUMS, f"IntegerSum<{x.element.cuda}>", 16, struct(term=term, ending=ending, count=length))
    real, weight = real_of(x), 0.5 ** (length - 1).bit_length() if ending is Ending.MEAN else 1
    settings = struct(term=term, ending=ending, weight=real.type(weight), total_weight=real.type(weight * length))
    return Reducer(_SUMS, f"FloatSum<{x.element.cuda}>", real.itemsize, settings)


def multiplication(x: Tensor, length: int) -> Reducer:
    if x.element.is_integer:
        return Reducer(_SUMS, f"Multiplication<{x.element.cuda_word}>", x.dtype.itemsize)
    return Reducer(_SUMS, f"Multiplication<{x.element.cuda}>", 2 * real_of(x).itemsize)


def log_sum_exp(x: Tensor, length: int) -> Reducer:
    return Reducer(_SUMS, f"LogSumExp<{x.element.cuda}>", 2 * real_of(x).itemsize)


def norm(x: Tensor, length: int, p: float = 2) -> Reducer:
    if p in (1, 2):
        return Reducer(_NORMS, f"Norm<{x.element.cuda}, {p:.0f}>", 3 * real_of(x).itemsize)
    real = real_of(x) if p > 1 else np.dtype(np.float64)
    name = f"PowerNorm<{x.element.cuda}, {'float' if real == np.float32 else 'double'}>"
    return Reducer(_NORMS, name, 2 * real.itemsize, struct(p=real.type(p)))


def extreme(x: Tensor, length: int, direction: int) -> Reducer:
    element = x.element.cuda_word if x.element.kind == "bool" else x.element.cuda
    settings = struct(weakest=_weakest(x, direction), direction=np.int32(direction))
    return Reducer(_EXTREMES, f"Extreme<{element}>", max(x.dtype.itemsize, 4), settings)


def extreme_position(x: Tensor, length: int, direction: int, *, prefers_last: bool) -> Reducer:
    bits = index_bits(length)
    settings = struct(
        weakest=_weakest(x, direction), direction=np.int32(direction), prefers_last=np.int32(prefers_last)
    )
    name = f"ExtremePosition<{x.element.cuda}, int{bits}_t>"
    return Reducer(_EXTREMES, name, 2 * max(x.dtype.itemsize, bits // 8), settings)


def _weakest(x: Tensor, direction: int) -> int:
    """Return the bits of the element that every other beats, which is also the extreme of no elements."""
    if x.element.is_integer:
        limits = np.iinfo(x.dtype)
        return int(limits.min if direction == GREATEST else limits.max)
    return to_bits(-direction * np.inf if x.element.is_float else direction == LEAST, x.dtype)
