"""Inputs at the edge of what an operator allows, for operators that have no sweep to reach them."""

import numpy as np

from opgap.conformance.suites.suite import array, edge, floats, longs
from opgap.conformance.values import Array

_NO_IMAGES = np.zeros((0, 2, 3, 3), np.float32)
_LARGE = floats([-1e4, -100, -20, 0, 20, 100, 1e4])
_BEYOND_FLOAT = 2**24 + 1
"""The first integer that a float cannot hold."""


def _ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


EDGES = [
    edge("Conv", 11, "empty_batch", [_NO_IMAGES, _ones(1, 2, 2, 2)], _ones(0, 1, 2, 2)),
    edge("ConvTranspose", 11, "empty_batch", [_NO_IMAGES, _ones(2, 1, 2, 2)], _ones(0, 1, 4, 4)),
    edge("EyeLike", 9, "no_rows", [_ones(0, 4)]),
    edge("Flatten", 13, "empty", [_NO_IMAGES], _ones(0, 18)),
    edge("GlobalAveragePool", 1, "empty_batch", [_NO_IMAGES], _ones(0, 2, 1, 1)),
    edge("GlobalAveragePool", 1, "long_sum", [_ones(1, 1, 300, 300)]),
    edge("GlobalAveragePool", 1, "volume", [floats(range(16)).reshape(1, 2, 2, 2, 2)]),
    edge("GlobalMaxPool", 1, "empty_batch", [_NO_IMAGES], _ones(0, 2, 1, 1)),
    edge("GlobalMaxPool", 1, "negative_values", [floats([[[[-3, -2], [-5, -4]]]])]),
    # With an input and weights of 1, each gate is softsign(1), which is a half.
    edge(
        "GRU",
        14,
        "softsign_gates",
        [_ones(1, 1, 1), _ones(1, 3, 1), _ones(1, 3, 1)],
        floats([[[[0.25]]]]),
        hidden_size=1,
        activations=["Softsign"] * 2,
    ),
    edge(
        "LSTM",
        14,
        "softsign_gates",
        [_ones(1, 1, 1), _ones(1, 4, 1), _ones(1, 4, 1)],
        floats([[[[0.1]]]]),
        hidden_size=1,
        activations=["Softsign"] * 3,
    ),
    edge("ReduceMax", 13, "beyond_float", [longs([1, _BEYOND_FLOAT])], longs([_BEYOND_FLOAT])),
    edge("ReduceMin", 13, "beyond_float", [longs([2**30, _BEYOND_FLOAT])], longs([_BEYOND_FLOAT])),
    edge("Size", 13, "strings", [array("string", ["a", "b"])], longs(2)),
    edge("Softplus", 1, "large_values", [_LARGE], np.logaddexp(_LARGE, 0)),
    edge("Softsign", 1, "large_values", [_LARGE]),
    edge("TopK", 11, "empty_batch", [_ones(0, 4), longs([2])], _ones(0, 2), np.zeros((0, 2), np.int64)),
    edge("Transpose", 13, "empty", [_NO_IMAGES], perm=[0, 2, 3, 1]),
]
