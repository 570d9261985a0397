"""Cast, as the specification's tables give it. ONNX's reference departs from them, and rounds some pairs twice."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from opgap.opinfo.core.record import UndefinedError
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, is_float, limits
from opgap.registry import dtypes
from opgap.registry.dtypes import ElementType

_SATURATES_INFINITY_SINCE = 24
_E8M0_BIAS, _E8M0_NAN = 127, 255


def target_of(sample: Sample) -> ElementType:
    """Version 1 names the type, and the later ones give its number. CastLike has an input of that type."""
    if sample.op == "CastLike":
        return dtypes.of(sample.operands[1].dtype)
    to = sample.settings["to"]
    return dtypes.BY_NAME[to.lower()] if isinstance(to, str) else dtypes.BY_NUMBER[to]


def cast(sample: Sample) -> list[Array]:
    x, to = sample.operands[0], target_of(sample)
    if "string" in (to.kind, dtypes.of(x.dtype).kind):
        raise UndefinedError
    # ONNX's node cases wrap a float that is out of a packed integer's range.
    wraps = to.is_integer and to.is_packed and np.isfinite(x.astype(np.float64)).all()
    if not wraps and is_undefined(x, to).any():
        raise UndefinedError
    # Python's numbers hold every value of every type.
    values = x.astype(np.float64 if is_float(x.dtype) else np.uint64 if x.dtype == np.uint64 else np.int64)
    numbers, saturates = values.ravel().tolist(), sample.settings.get("saturate", 1)
    if to.kind == "bool":
        y = np.array([number != 0 for number in numbers], bool)
    elif to.is_integer:
        words = np.array([int(number) % 2**to.bits for number in numbers], f"u{to.dtype.itemsize}")
        y = words.view(to.dtype)
    elif to.name == "float8e8m0":
        codes = [_power_of_two(number, saturates, sample.settings["round_mode"]) for number in numbers]
        y = np.array(codes, np.uint8).view(to.dtype)
    else:
        info = limits(to.dtype)
        nearest = np.array([_nearest(number, info) for number in numbers], np.float64)
        if to.bits < 8 or (to.bits == 8 and saturates):
            keeps_infinity = "fnuz" in to.name and sample.schema.version < _SATURATES_INFINITY_SINCE
            clipped = nearest.clip(float(info.min), float(info.max))
            nearest = np.where(keeps_infinity & np.isinf(values.ravel()), nearest, clipped)
        y = nearest.astype(to.dtype)
    return [y.reshape(x.shape)]


@np.errstate(invalid="ignore")
def is_undefined(x: Array, to: ElementType) -> Array:
    """Tells which elements have no defined value in another type."""
    real = x.astype(np.float64)
    if to.is_integer and is_float(x.dtype):
        whole = np.trunc(real)
        return np.asarray(~((whole >= limits(to.dtype).min) & (whole < float(int(limits(to.dtype).max) + 1))))
    if to.name == "float8e8m0":
        return np.asarray(np.signbit(real) & ~np.isnan(real))
    return np.asarray(np.isnan(real) & to.is_packed)


def _nearest(number: float, info: Any) -> float:
    """Rounds to the format's precision, with ties to even. The result may be beyond the format's range."""
    if not number or not math.isfinite(number) or (isinstance(number, float) and abs(number) > 2 * float(info.max)):
        return number
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    last_place = Fraction(2) ** (max(exponent - 1, int(info.minexp)) - int(info.nmant))
    return math.copysign(round(Fraction(number) / last_place) * last_place, number)


def _power_of_two(number: float, saturates: bool, round_mode: str) -> int:
    least, greatest = 2.0**-_E8M0_BIAS, 2.0**_E8M0_BIAS
    if math.isnan(number) or not (saturates or least <= number <= greatest):
        return _E8M0_NAN
    exact = Fraction(min(max(number, least), greatest))
    below = exact.numerator.bit_length() - exact.denominator.bit_length()
    ratio = exact / Fraction(2) ** below
    return below + _E8M0_BIAS + {"up": ratio > 1, "down": False, "nearest": ratio >= 1.5}[round_mode]
