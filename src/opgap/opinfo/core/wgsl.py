"""Bounds the error of a WebGPU shader, from the section "Floating Point Accuracy" of the WGSL specification.

The specification gives each built-in function an error, or an expression whose accuracy it inherits. `Interval`
evaluates such an expression with every error at its worst, as WebGPU's own conformance suite does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array

_FLOAT32, _FLOAT16 = np.dtype(np.float32), np.dtype(np.float16)


@dataclass(frozen=True, eq=False)
class Interval:
    """These are the results that a shader may give. Both ends are NaN where WGSL promises nothing."""

    low: Array
    high: Array
    kind: np.dtype[Any]
    """The shader computes in this type. The ends are float64."""

    def pick(self, in_float32: Any, in_float16: Any) -> Any:
        return in_float32 if self.kind == _FLOAT32 else in_float16

    def ulp(self) -> Array:
        size = np.maximum(abs(self.low), abs(self.high))
        return np.asarray(np.spacing(size.astype(self.kind)), np.float64)

    def spanning(self, *results: Array) -> "Interval":
        return Interval(np.minimum.reduce(results), np.maximum.reduce(results), self.kind)

    def through(self, monotonic: Callable[[Array], Array]) -> "Interval":
        return self.spanning(monotonic(self.low), monotonic(self.high))

    def off_by(self, absolute: Any = 0, ulps: Any = 0) -> "Interval":
        """A result is also rounded up or down, may be flushed to zero if subnormal, and is anything if it overflows."""
        error, limits = absolute + ulps * self.ulp(), np.finfo(self.kind)
        low, high = _rounded_down(self.low - error, self.kind), -_rounded_down(-self.high - error, self.kind)
        low = np.where((low > 0) & (low < limits.smallest_normal), 0, low)
        high = np.where((high < 0) & (high > -limits.smallest_normal), 0, high)
        return Interval(low, high, self.kind).only_where(np.isfinite(low) & np.isfinite(high))

    def only_where(self, is_defined: Any) -> "Interval":
        return Interval(np.where(is_defined, self.low, np.nan), np.where(is_defined, self.high, np.nan), self.kind)

    def or_else(self, other: "Interval") -> "Interval":
        """The specification calls this "the worse of"."""
        return self.spanning(self.low, self.high, other.low, other.high)

    def constant(self, value: "Interval | float") -> "Interval":
        if isinstance(value, Interval):
            return value
        return Interval(np.full_like(self.low, value), np.full_like(self.low, value), self.kind).off_by()

    def combined(self, operation: Callable[[Array, Array], Array], other: "Interval | float") -> "Interval":
        other = self.constant(other)
        return self.spanning(*(operation(a, b) for a in (self.low, self.high) for b in (other.low, other.high)))

    def __add__(self, other: "Interval | float") -> "Interval":
        return self.combined(np.add, other).off_by()

    def __sub__(self, other: "Interval | float") -> "Interval":
        return self.combined(np.subtract, other).off_by()

    def __mul__(self, other: "Interval | float") -> "Interval":
        return self.combined(np.multiply, other).off_by()

    def __truediv__(self, other: "Interval") -> "Interval":
        smallest = float(np.finfo(self.kind).smallest_normal)
        size = other.through(np.abs)
        in_range = (other.low * other.high > 0) & (size.low >= smallest) & (size.high <= 1 / smallest)
        return self.combined(np.divide, other).off_by(ulps=2.5).only_where(in_range)

    def __rtruediv__(self, other: float) -> "Interval":
        return self.constant(other) / self

    def __neg__(self) -> "Interval":
        return self.through(np.negative)


def _rounded_down(values: Array, kind: np.dtype[Any]) -> Array:
    nearest = np.asarray(values).astype(kind)
    below = np.where(nearest > values, np.nextafter(nearest, kind.type(-np.inf)), nearest)
    return np.asarray(below, np.float64)


def _exp(x: Interval, function: Callable[[Array], Array] = np.exp) -> Interval:
    return x.through(function).off_by(ulps=x.pick(3, 1) + 2 * x.through(np.abs).high)


def _log(x: Interval, function: Callable[[Array], Array] = np.log) -> Interval:
    is_near_one, is_far = (x.high >= 0.5) & (x.low <= 2), (x.low < 0.5) | (x.high > 2)
    return x.through(function).off_by(x.pick(2.0**-21, 2.0**-7) * is_near_one, 3 * is_far)


def _sqrt(x: Interval) -> Interval:
    return 1 / x.through(lambda values: 1 / np.sqrt(values)).off_by(ulps=2)


def _wave(x: Interval, function: Callable[[Array], Array]) -> Interval:
    """`x` is an operator's input, so it is one value, and no peak lies between its ends."""
    return x.through(function).off_by(x.pick(2.0**-11, 2.0**-7)).only_where(x.through(np.abs).high <= np.pi)


def _angle(result: Interval) -> Interval:
    return result.off_by(ulps=result.pick(4096, 5))


def _cathetus(x: Interval) -> Interval:
    return _sqrt(-(x * x) + 1)


def _acos(x: Interval) -> Interval:
    return x.through(np.arccos).off_by(x.pick(6.77e-5, 3.91e-3)).or_else(_angle(_cathetus(x).combined(np.arctan2, x)))


def _asin(x: Interval) -> Interval:
    return x.through(np.arcsin).off_by(x.pick(6.81e-5, 3.91e-3)).or_else(_angle(x.combined(np.arctan2, _cathetus(x))))


def _sinh(x: Interval) -> Interval:
    return (_exp(x) - _exp(-x)) * 0.5


def _cosh(x: Interval) -> Interval:
    return (_exp(x) + _exp(-x)) * 0.5


def _pow(x: Interval, y: Interval) -> Interval:
    """WGSL's `pow` takes no negative base, so a kernel has to see to the sign."""
    size = _exp(y * _log(x.through(np.abs), np.log2), np.exp2)
    return size.through(lambda values: values * np.where(x.low < 0, np.power(-1.0, y.low), 1))


_Formula = Callable[..., Interval]

_BUILT_INS: dict[str, _Formula] = {
    "Acos": _acos,
    "Acosh": lambda x: _log(x + _sqrt(x * x - 1)),
    "Asin": _asin,
    "Asinh": lambda x: _log(x + _sqrt(x * x + 1)),
    "Atan": lambda x: _angle(x.through(np.arctan)),
    "Atanh": lambda x: _log((x + 1) / (-x + 1)) * 0.5,
    "Cos": partial(_wave, function=np.cos),
    "Cosh": _cosh,
    "Div": lambda x, y: x / y,
    "Exp": _exp,
    "Log": _log,
    "Reciprocal": lambda x: 1 / x,
    "Sin": partial(_wave, function=np.sin),
    "Sinh": _sinh,
    "Sqrt": _sqrt,
    "Tan": lambda x: _wave(x, np.sin) / _wave(x, np.cos),
}
"""These operators are one function of WGSL, so they are undefined wherever it is."""

_COMPOSITES: dict[str, _Formula] = {
    "Cast": Interval.off_by,
    "CastLike": lambda x, like: x.off_by(),
    "Pow": _pow,
    "Sigmoid": lambda x: 1 / (_exp(-x) + 1),
    "Softplus": lambda x: _log(_exp(x) + 1),
    "Tanh": lambda x: x.through(np.tanh).off_by(1e-5).or_else(_sinh(x) / _cosh(x)),
}
"""These inherit the error of ONNX's formula. Where that overflows or is undefined, the kernel has to avoid it."""


@np.errstate(all="ignore")
def allowed_error(sample: Sample) -> Array | None:
    """Returns how far each element of the output may be off, or NaN where WGSL promises nothing.

    It returns None if the specification has no bound for the operator, or for its types.
    """
    formula, (want, *_) = _BUILT_INS.get(sample.op) or _COMPOSITES.get(sample.op), sample.expected
    # Before version 7, two inputs broadcast by other rules.
    if not formula or want.dtype not in (_FLOAT32, _FLOAT16) or sample.settings.get("broadcast"):
        return None
    if any(operand.dtype == object for operand in sample.operands):
        return None
    exact = (operand.astype(np.float64) for operand in sample.operands)
    if sample.op != "CastLike":
        exact = (np.broadcast_to(values, want.shape) for values in exact)
    result = formula(*(Interval(values, values, want.dtype) for values in exact))
    error = np.maximum(abs(result.low - want), abs(result.high - want))
    return np.asarray(error if sample.op in _BUILT_INS else np.nan_to_num(error, nan=0, posinf=0))
