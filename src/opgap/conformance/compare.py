"""How outputs differ from the expected ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def difference(actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], tolerance: float = 0) -> str | None:
    """The first difference in words, or None. Types and shapes must match, and any NaN matches a NaN.

    Values may be off by `tolerance` times the largest finite magnitude that is expected.
    """
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for got, want in zip(actual, expected, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output is {got.dtype} {list(got.shape)}, expected {want.dtype} {list(want.shape)}"
        differs = (got != want) & ((got == got) | (want == want))
        if tolerance:
            differs &= ~np.isclose(got, want, 0, tolerance * abs(want).max(initial=0, where=np.isfinite(want)))
        wrong = np.argwhere(differs)
        if len(wrong):
            first = tuple(wrong[0])
            return (
                f"{len(wrong)} of {want.size} differ; at {wrong[0].tolist()} got {got[first]}, expected {want[first]}"
            )
    return None
