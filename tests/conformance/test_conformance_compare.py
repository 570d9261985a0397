import numpy as np
import pytest

from opgap.conformance.compare import difference

X = np.array([1, np.nan, np.inf], np.float32)


@pytest.mark.parametrize(
    ("actual", "expected", "reason"),
    [
        ([X.copy()], X, None),
        ([], X, "0 outputs, expected 1"),
        ([X.astype(np.float64)], X, "output is float64 [3], expected float32 [3]"),
        ([X[None]], X, "output is float32 [1, 3], expected float32 [3]"),
        ([np.array([1, 2, np.nan], np.float32)], X, "2 of 3 differ; at [1] got 2.0, expected nan"),
        ([np.array(2**53)], np.array(2**53 + 1), f"1 of 1 differ; at [] got {2**53}, expected {2**53 + 1}"),
    ],
)
def test_difference(actual, expected, reason):
    assert difference(actual, [expected]) == reason


@pytest.mark.parametrize(("first", "is_close"), [(1.0009, True), (1.0011, False), (np.nan, False)])
def test_a_tolerance_is_a_share_of_the_largest_finite_magnitude(first, is_close):
    expected = np.array([1, -100, np.inf])
    assert (difference([np.array([first, -100, np.inf])], [expected], 1e-5) is None) == is_close
