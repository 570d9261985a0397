"""Compares the outputs of two sessions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from opgap.opinfo.core.values import Array
from opgap.registry import dtypes
from opgap.run.results import Agreement, OutputCheck

Outputs = Mapping[str, Sequence[Array]]
"""A tensor is a list of one array, and a sequence a list of several."""

_TOLERANCES = {"double": 1e-3, "float": 1e-3, "float16": 2e-2}
"""Rounding adds up over a whole model, and a double may have been computed in float on the way."""
_COARSE_TOLERANCE = 1e-1
"""This is for bfloat16 and the narrower floats."""


def check(name: str, closed: Sequence[Outputs], stock: Sequence[Outputs], on_cpu: Sequence[Outputs]) -> OutputCheck:
    """Each session has the outputs of two runs, or of none if it failed."""
    if name not in closed[0]:
        return OutputCheck(name, Agreement.UNKNOWN)
    references = [(runs, one) for runs, one in ((stock, Agreement.SAME), (on_cpu, Agreement.AS_CPU)) if runs]
    for runs, agreement in references:
        found = [_difference(one[name], runs[0][name]) for one in closed]
        if all(is_close for _, is_close in found):
            return OutputCheck(name, agreement, found[0][0])
    if not references:
        return OutputCheck(name, Agreement.UNKNOWN)
    # Only the reference can excuse an output, since a race in opgap's own kernel would look random too.
    if any(not _difference(runs[1][name], runs[0][name])[1] for runs, _ in references):
        return OutputCheck(name, Agreement.RANDOM)
    return OutputCheck(name, Agreement.DIFFERENT, _difference(closed[0][name], (stock or on_cpu)[0][name])[0])


def _difference(got: Sequence[Array], wanted: Sequence[Array]) -> tuple[float | None, bool]:
    """Returns the largest relative difference, and whether each array is within its tolerance."""
    if [(one.shape, one.dtype) for one in got] != [(one.shape, one.dtype) for one in wanted]:
        return None, False
    shares = list(map(_share, got, wanted))
    is_close = all(map(_is_close, shares, got, wanted))
    largest = max(shares, default=0.0)
    return largest if math.isfinite(largest) else None, is_close


def _is_close(share: float, got: Array, wanted: Array) -> bool:
    element = dtypes.of(wanted.dtype)
    if not element.is_float:
        return bool(np.array_equal(got, wanted))
    return share <= _TOLERANCES.get(element.name, _COARSE_TOLERANCE)


def _share(got: Array, wanted: Array) -> float:
    if wanted.dtype.hasobject:
        return 0.0 if np.array_equal(got, wanted) else math.inf
    ours, theirs = got.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    error, scale = (float(np.abs(one).max(initial=0)) for one in (ours[finite] - theirs[finite], theirs[finite]))
    return error / scale if scale else error
