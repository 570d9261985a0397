"""Turns a case's tolerance into the absolute and relative errors that other test runners take."""

import numpy as np

from opgap.conformance.cases import Case
from opgap.conformance.targets.base import Response
from opgap.opinfo.core.tolerance import Tolerance
from opgap.opinfo.core.values import Array, Value, arrays_in, is_float

Margin = tuple[float, float]
"""An output may be off by an absolute error plus a share of the expected value."""


def allowed_errors(case: Case, want: Array, tolerance: Tolerance) -> Array:
    """A tolerance may be set for each element of the first output. Another output then gets the largest of those."""
    try:
        return np.broadcast_to(np.asarray(tolerance.allowed(want), np.float64), want.shape)
    except ValueError:
        return np.full(want.shape, np.max(tolerance.allowed(next(arrays_in(case.expected))), initial=0), np.float64)


def margins_of(case: Case, response: Response | None) -> tuple[list[Margin], bool]:
    """Returns margins that allow what conformance does, and whether the failure exceeds them."""
    tolerance = (response and response.tolerance) or case.answer.tolerance
    actual = response.outputs if response and response.outputs is not None else [None] * len(case.expected)
    margins, is_seen = [], response is None or response.outputs is None or len(actual) != len(case.expected)
    for number, want in enumerate(case.expected):
        arrays = list(arrays_in(want))
        fits = [
            _fits(array, allowed_errors(case, array, tolerance)) for array in arrays if array.dtype.kind not in "Oc"
        ]
        options = [(max(a for a, _ in same), max(r for _, r in same)) for same in zip(*fits, strict=True)] or [(0, 0)]
        got = actual[number] if number < len(actual) else None
        exceeded = [margin for margin in options if _exceeds(got, want, margin)]
        margins.append((exceeded or options)[0])
        is_seen |= bool(exceeded)
    return margins, is_seen


@np.errstate(all="ignore")
def _fits(want: Array, allowed: Array) -> list[Margin]:
    """Returns two straight lines that lie above each element's allowed error: a relative one, then a flatter one."""
    size = abs(want.astype(np.float64))
    errors = allowed[np.isfinite(size)]
    size = size[np.isfinite(size)]
    floor = errors.max(initial=0, where=size == 0)
    fits = []
    for absolute in (floor, max(floor, errors.min() if errors.size else 0)):
        relative = ((errors - absolute) / size).max(initial=0, where=size > 0)
        fits.append((_rounded_up(absolute), _rounded_up(relative)))
    is_flat = not is_float(want.dtype) or np.ptp(errors if errors.size else [0]) == 0
    return [(_rounded_up(errors.max(initial=0)), 0.0)] * 2 if is_flat else fits


def _rounded_up(error: float) -> float:
    """OpTester takes a float. Two digits are enough, and an error too small for one counts as none."""
    if error < np.finfo(np.float32).smallest_normal:
        return 0.0
    unit = 10.0 ** (np.floor(np.log10(error := min(error, 1e38))) - 1)
    return float(f"{np.ceil(error / unit - 1e-6) * unit:.2g}")


@np.errstate(all="ignore")
def _exceeds(got: Value, want: Value, margin: Margin) -> bool:
    if isinstance(got, list) and isinstance(want, list):
        return len(got) != len(want) or any(_exceeds(*pair, margin) for pair in zip(got, want, strict=True))
    if not isinstance(got, np.ndarray) or not isinstance(want, np.ndarray):
        return got is not want
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return True
    if not any(margin) and not is_float(want.dtype):
        return bool((got != want).any())
    absolute, relative = margin
    return not np.allclose(got.astype(np.float64), want.astype(np.float64), relative, absolute, equal_nan=True)
