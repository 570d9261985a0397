"""How outputs differ from the expected ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def difference(actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> str | None:
    """The first difference in words, or None. Types, shapes and values must match exactly; any NaN matches a NaN."""
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for got, want in zip(actual, expected, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output is {got.dtype} {list(got.shape)}, expected {want.dtype} {list(want.shape)}"
        wrong = np.argwhere((got != want) & ((got == got) | (want == want)))
        if len(wrong):
            first = tuple(wrong[0])
            return (
                f"{len(wrong)} of {want.size} differ; at {wrong[0].tolist()} got {got[first]}, expected {want[first]}"
            )
    return None
