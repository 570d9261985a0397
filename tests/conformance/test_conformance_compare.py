import numpy as np
import pytest

from opgap.opinfo.core.tolerance import Accuracy, Tolerance, difference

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
    assert difference(actual, [expected], Tolerance()) == reason


@pytest.mark.parametrize(
    ("accuracy", "got", "is_close"),
    [
        (Accuracy.SUM, [1.0009, -100, np.inf, 0], True),
        (Accuracy.SUM, [1.0011, -100, np.inf, 0], False),
        (Accuracy.SUM, [np.nan, -100, np.inf, 0], False),
        (Accuracy.SUM, [1, -100, 3e38, 0], False),
        (Accuracy.ELEMENTWISE, [1, -100.0009, np.inf, 0], True),
        (Accuracy.ELEMENTWISE, [1.0009, -100, np.inf, 0], False),
        (Accuracy.EXACT, [1, -100, np.inf, -0.0], True),
        (Accuracy.EXACT, [1.0000001, -100, np.inf, 0], False),
        (Accuracy.COPY, [1, -100, np.inf, -0.0], False),
    ],
)
def test_tolerances(accuracy, got, is_close):
    expected = np.float32([1, -100, np.inf, 0])
    assert (difference([np.float32(got)], [expected], Tolerance(accuracy)) is None) == is_close


def test_sequences_and_optionals():
    assert difference([[X], None], [[X], None], Tolerance()) is None
    assert difference([None], [[X]], Tolerance()) == "output is empty, expected a sequence of 1"
    assert "1 of 3 differ" in difference([[X, X * 2]], [[X, X]], Tolerance())
