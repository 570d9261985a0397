"""How outputs differ from the expected ones, and by how much they may."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from opgap.conformance.values import Array, Value, is_float, limits

PRECISION = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
"""The share by which arithmetic may be off. Every other type is compared exactly."""


class Accuracy(Enum):
    COPY = "equal, with the sign of a zero"
    EXACT = "equal"
    ELEMENTWISE = "within a share of each expected value"
    ACTIVATION = "within a share of each expected value or of 1, as exp(x) - 1 is"
    SUM = "within a share of the largest value, as terms may cancel"

    @property
    def is_exact(self) -> bool:
        return self in (Accuracy.COPY, Accuracy.EXACT)


@dataclass(frozen=True, eq=False)
class Tolerance:
    accuracy: Accuracy = Accuracy.EXACT
    floor: float = 0
    """For `SUM`: the least magnitude that the share is taken of."""
    slack: Any = 0
    """By how much an integer may be off: a number, or an array like the first output."""
    coarsest: float = 0
    """The least share, whatever the output's type."""
    times: float = 1
    """What the share is multiplied by."""

    def share(self, kind: np.dtype[Any]) -> float:
        return 0 if self.accuracy.is_exact or kind.name not in PRECISION else max(PRECISION[kind.name], self.coarsest)

    def doubled(self) -> "Tolerance":
        """What a float that is only off in its last digit meets. An integer gets no more room."""
        return replace(self, accuracy=Accuracy.ELEMENTWISE if self.accuracy.is_exact else self.accuracy, times=2)

    def allowed(self, want: Array) -> Any:
        """The largest error of each element."""
        if not is_float(want.dtype):
            return self.slack
        if not (share := self.share(want.dtype)):
            return 0
        size = abs(want.astype(np.float64))
        if self.accuracy is Accuracy.SUM:
            size = size.max(initial=self.floor, where=np.isfinite(size))
        elif self.accuracy is Accuracy.ACTIVATION:
            size = np.maximum(size, 1)
        # GPUs flush what is subnormal in a float or a double to zero.
        flushed = np.finfo(np.float32 if want.itemsize < 8 else np.float64).smallest_normal
        return self.times * share * size + max(float(limits(want.dtype).smallest_subnormal), float(flushed))


def difference(actual: Sequence[Value], expected: Sequence[Value], tolerance: Tolerance) -> str | None:
    """The first difference in words, or None. Types and shapes must match, and any NaN matches a NaN."""
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(got, list) and isinstance(want, list):
            found = difference(got, want, tolerance)
        elif described(got) != described(want):
            found = f"output is {described(got)}, expected {described(want)}"
        else:
            found = _values(got, want, tolerance) if isinstance(got, np.ndarray) else None  # type: ignore[arg-type]
        if found:
            return f"output {number}: {found}" if len(expected) > 1 else found
    return None


def described(value: Value) -> str:
    if value is None or isinstance(value, list):
        return "empty" if value is None else f"a sequence of {len(value)}"
    return f"{value.dtype} {list(value.shape)}"


@np.errstate(all="ignore")
def _values(got: Array, want: Array, tolerance: Tolerance) -> str | None:
    differs = (got != want) & ((got == got) | (want == want))
    if is_float(want.dtype) and tolerance.accuracy is Accuracy.COPY:
        differs |= (want == 0) & (np.signbit(got.astype(np.float64)) != np.signbit(want.astype(np.float64)))
    elif differs.any() and np.any(allowed := tolerance.allowed(want)):
        a, b = got.astype(np.float64), want.astype(np.float64)
        differs &= ~((abs(a - b) <= allowed) & np.isfinite(b) & (allowed > 0))
    wrong = np.argwhere(differs)
    if not len(wrong):
        return None
    first = tuple(wrong[0])
    return f"{len(wrong)} of {want.size} differ; at {wrong[0].tolist()} got {got[first]!s}, expected {want[first]!s}"
