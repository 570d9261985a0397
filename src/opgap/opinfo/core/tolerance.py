"""Says how outputs differ from the expected ones, and by how much they may."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from opgap.opinfo.core.values import Array, Value, is_float, limits

RELATIVE_ERROR = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
"""Arithmetic in these types may be off by this much. Every other type is compared exactly."""


class Accuracy(Enum):
    COPY = "equal, with the sign of a zero"
    EXACT = "equal"
    ELEMENTWISE = "relative to each expected value"
    ACTIVATION = "relative to each expected value or to 1, as exp(x) - 1 is"
    SUM = "relative to the largest value, as terms may cancel"

    @property
    def is_exact(self) -> bool:
        return self in (Accuracy.COPY, Accuracy.EXACT)


@dataclass(frozen=True, eq=False)
class Tolerance:
    accuracy: Accuracy = Accuracy.EXACT
    min_magnitude: Any = 0
    """The error is relative to at least this. It is a number for `SUM`, and otherwise may be like the first output."""
    integer_error: Any = 0
    """An integer may be off by this much. It is a number, or an array like the first output."""
    min_relative_error: float = 0
    """This applies where the output's own type would allow less."""
    factor: float = 1
    """The relative error is multiplied by this."""
    device_error: Any = None
    """A device's arithmetic may put a float off by this much, whatever the accuracy, and may ignore a zero's sign.

    It is a number, or an array like the first output.
    """

    def doubled(self) -> "Tolerance":
        """A float that is off only in its last digit meets this tolerance. An integer gets no more room."""
        return replace(self, accuracy=Accuracy.ELEMENTWISE if self.accuracy.is_exact else self.accuracy, factor=2)

    def allowed(self, want: Array) -> Any:
        """Returns the largest error that each element may have."""
        if not is_float(want.dtype):
            return self.integer_error
        own = self._allowed_in_floats(want)
        return own if self.device_error is None else np.maximum(own, self.device_error)

    def _allowed_in_floats(self, want: Array) -> Any:
        if self.accuracy.is_exact or want.dtype.name not in RELATIVE_ERROR:
            return 0
        relative = max(RELATIVE_ERROR[want.dtype.name], self.min_relative_error)
        size = abs(want.astype(np.float64))
        if self.accuracy is Accuracy.SUM:
            size = size.max(initial=self.min_magnitude, where=np.isfinite(size))
        else:
            size = np.maximum(np.maximum(size, self.min_magnitude), 1 if self.accuracy is Accuracy.ACTIVATION else 0)
        # GPUs flush what is subnormal in a float or a double to zero.
        flushed = np.finfo(np.float32 if want.itemsize < 8 else np.float64).smallest_normal
        return self.factor * relative * size + max(float(limits(want.dtype).smallest_subnormal), float(flushed))


def difference(actual: Sequence[Any], expected: Sequence[Any], tolerance: Tolerance) -> str | None:
    """Puts the first difference into words. Types and shapes must match, and any NaN matches a NaN."""
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(got, list) and isinstance(want, list):
            found = difference(got, want, tolerance)
        elif type_and_shape(got) != type_and_shape(want):
            found = f"output is {type_and_shape(got)}, expected {type_and_shape(want)}"
        else:
            found = _wrong_elements(got, want, tolerance) if isinstance(got, np.ndarray) else None
        if found:
            return f"output {number}: {found}" if len(expected) > 1 else found
    return None


def type_and_shape(value: Value) -> str:
    if value is None or isinstance(value, list):
        return "empty" if value is None else f"a sequence of {len(value)}"
    return f"{value.dtype} {list(value.shape)}"


@np.errstate(all="ignore")
def _wrong_elements(got: Array, want: Array, tolerance: Tolerance) -> str | None:
    differs = (got != want) & ((got == got) | (want == want))
    if is_float(want.dtype) and tolerance.accuracy is Accuracy.COPY and tolerance.device_error is None:
        differs |= (want == 0) & (np.signbit(got.astype(np.float64)) != np.signbit(want.astype(np.float64)))
    elif differs.any() and np.any(allowed := tolerance.allowed(want)):
        a, b = got.astype(np.float64), want.astype(np.float64)
        differs &= ~((abs(a - b) <= allowed) & np.isfinite(b) & (allowed > 0))
    wrong = np.argwhere(differs)
    if not len(wrong):
        return None
    first = tuple(wrong[0])
    return f"{len(wrong)} of {want.size} differ; at {wrong[0].tolist()} got {got[first]!s}, expected {want[first]!s}"
