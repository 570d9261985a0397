"""Det beyond its conformance cases."""

import numpy as np
import pytest

from opgap.errors import OpgapError
from opgap.kernels import device, run
from opgap.kernels.ops.matrices import det


def determinant(x):
    return run("Det", device.upload(np.float32(x)), opset=22).get()


@pytest.mark.parametrize("size", [4, 40])
def test_only_the_result_can_overflow(xp, size):
    diagonal = np.repeat([2.0**100, 2.0**-100], size // 2)
    assert determinant([np.diag(diagonal), np.diag(diagonal[::-1]), np.eye(size) * 2**40]).tolist() == [1, 1, np.inf]


@pytest.mark.parametrize("size", [4, 40])
def test_a_singular_matrix_gives_zero_unless_it_has_a_nan(xp, size):
    x = np.random.default_rng(0).uniform(-1, 1, (4, size, size))
    x[0, 1] = x[1, :, 2] = x[2] = x[3] = 0
    x[2, -1, 0] = x[3, 0, -1] = np.nan
    np.testing.assert_array_equal(determinant(x), [0, 0, np.nan, np.nan])


def test_a_tall_matrix_has_narrow_panels(either_index, monkeypatch):
    monkeypatch.setattr(det, "_PANEL_THREAD_BYTES", 4 * 32)
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 50, 50)))[0]
    x[::2, 0] *= -1
    np.testing.assert_allclose(determinant(x), np.linalg.det(x), rtol=1e-4)


def test_a_matrix_must_be_square(host):
    with pytest.raises(OpgapError, match="square"):
        determinant(np.ones((2, 3)))
