"""Integer results are computed with Python's integers, which cannot overflow, and are compared exactly."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgap.opinfo.core.record import UndefinedError
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, is_integer, limits


def exact_for_integers(otherwise: Accuracy) -> Callable[[Sample], Accuracy]:
    return lambda sample: Accuracy.EXACT if is_integer(sample.operands[0].dtype) else otherwise


def as_integers(exact: Any, kind: np.dtype[np.generic]) -> Array:
    """`exact` holds Python's integers. The specification does not say what an overflow gives."""
    whole = np.asarray(exact, object)
    if np.any((whole < limits(kind).min) | (whole > limits(kind).max)):
        raise UndefinedError
    return whole.astype(kind)
