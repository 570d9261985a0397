"""Numbers on their way from a node to a plan. The host half of cuda/fields.cuh."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgap.errors import OpgapError
from opgap.kernels.call import Call


def listed(call: Call, name: str) -> list[int]:
    """A host input that must be a list of integers."""
    values = call.values[name]
    if values.ndim != 1:
        raise OpgapError(f"{name} must be a list, not of shape {list(values.shape)}")
    return [int(value) for value in values]


def holding(value: float, dtype: DTypeLike) -> int:
    """A field whose low bytes are `value` in this type."""
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value).astype(dtype).tobytes(), "little")


def arithmetic_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What a format of cuda/floats.cuh computes in."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)
