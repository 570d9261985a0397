"""Computes MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv as the specification does.

ONNX's reference takes a zero point for each row as one for each column, and treats float8 as an integer. It allows a
scale for each filter only in two dimensions, and adds a convolution's zero point before it rounds.
"""

from itertools import product
from typing import Any

import numpy as np

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, is_integer, limits
from opgap.opinfo.quantization_reference import quantize


def mat_mul_integer(sample: Sample) -> list[Array]:
    a, b, a_zero, b_zero = sample.operands
    return [_wrapped(_centered(a, _per_row(a_zero)) @ _centered(b, b_zero))]


def q_linear_mat_mul(sample: Sample) -> list[Array]:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = sample.operands
    matrices = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    sums = _centered(matrices[0], _per_row(a_zero)) @ _centered(matrices[1], b_zero)
    sums = _wrapped(sums) if all(is_integer(x.dtype) for x in (a, b, y_zero)) else sums
    y = _requantized(sums, _per_row(a_scale), b_scale, y_scale, y_zero)
    return [y.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))]


def conv_integer(sample: Sample) -> list[Array]:
    return [_wrapped(_convolved(sample, *sample.operands))]


def q_linear_conv(sample: Sample) -> list[Array]:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias = sample.operands
    along_filters = -1, *[1] * (x.ndim - 2)
    sums = _convolved(sample, x, w, x_zero, w_zero) + (0 if bias is None else bias.reshape(along_filters))
    return [_requantized(_wrapped(sums), w_scale.reshape(along_filters), x_scale, y_scale, y_zero)]


def _per_row(x: Array | None) -> Array | None:
    return x[:, None] if x is not None and x.ndim == 1 and x.size != 1 else x


def _widened(x: Array | None, kind: type) -> Array:
    """A tensor of one element counts as a scalar, and an omitted one as 0."""
    wide: Array = np.zeros((), kind) if x is None else x.astype(kind)
    return wide.reshape(()) if wide.size == 1 else wide


def _centered(x: Array, zero: Array | None) -> Array:
    """Doubles hold every sum of bytes exactly, and NumPy multiplies them much more quickly than integers."""
    return x.astype(np.float64) - _widened(zero, np.float64)


def _wrapped(sums: Array) -> Array:
    return np.asarray(sums).astype(np.int64).astype(np.int32)


def _requantized(sums: Array, a_scale: Array | None, b_scale: Array, y_scale: Array, y_zero: Array) -> Array:
    """For an integer type only ties are rounded here, so that the oracle sees which values are nearly ties."""
    first, second, divisor = (_widened(scale, np.float32) for scale in (a_scale, b_scale, y_scale))
    quotient: Array = sums.astype(np.float64) * (first * second / divisor)
    if not is_integer(y_zero.dtype):
        return quantize(quotient, np.ones((), np.float32), y_zero, y_zero.dtype)
    quotient = np.where(quotient % 1 == 0.5, np.rint(quotient), quotient)
    return (quotient + _widened(y_zero, np.float64)).clip(limits(y_zero.dtype).min, limits(y_zero.dtype).max)


def _convolved(sample: Sample, x: Array, w: Array, x_zero: Array | None, w_zero: Array | None) -> Array:
    settings, lengths, taps = sample.settings, np.array(x.shape[2:]), np.array(w.shape[2:])
    strides, dilations = (np.array(settings[name] or [1] * len(taps)) for name in ("strides", "dilations"))
    spans = (taps - 1) * dilations + 1
    before, after = np.reshape(settings["pads"] or [0] * 2 * len(taps), (2, -1))
    if settings["auto_pad"].startswith("SAME"):
        total = np.maximum((-(-lengths // strides) - 1) * strides + spans - lengths, 0)
        before = (total + (settings["auto_pad"] == "SAME_LOWER")) // 2
        after = total - before
    counts, groups = (lengths + before + after - spans) // strides + 1, settings["group"]
    padded: Any = np.pad(_centered(x, x_zero), [(0, 0), (0, 0), *zip(before, after, strict=True)])
    filters: Any = _centered(w.T, w_zero).T.reshape(groups, len(w) // groups, *w.shape[1:])
    y = np.zeros((len(x), groups, len(w) // groups, counts.prod()))
    for tap in product(*map(range, taps)):
        starts = tap * dilations
        pixels = padded[..., *map(slice, starts, starts + counts * strides, strides)]
        y += filters[..., *tap] @ pixels.reshape(len(x), groups, w.shape[1], counts.prod())
    return y.reshape(len(x), len(w), *counts)
