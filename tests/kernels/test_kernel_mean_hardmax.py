"""What the conformance cases of Mean and Hardmax do not reach."""

import numpy as np
import pytest
from kernel_arrays import assert_same_bits, strided

from opgap.errors import OpgapError
from opgap.kernels import device, run

pytestmark = pytest.mark.usefixtures("xp")


def ones(*shape):
    return device.upload(np.ones(shape, np.float32))


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("Mean", [(2, 3), (2,)], {"opset": 13}, "do not broadcast"),
        ("Mean", [(2, 3), (3,)], {"opset": 6}, "only from version 8"),
        ("Mean", [], {"opset": 13}, "Mean-13"),
        ("Hardmax", [(2, 3)], {"opset": 13, "axis": 2}, r"must lie in \[-2, 1\]"),
        ("Hardmax", [()], {"opset": 13}, "must lie in"),
    ],
)
def test_an_invalid_node(op, shapes, options, message):
    with pytest.raises(OpgapError, match=message):
        run(op, *(ones(*shape) for shape in shapes), **options)


def test_mean_with_more_axes_than_the_kernel_takes():
    a, b = (np.arange(32, dtype=np.float32).reshape(pair * 5) for pair in ((2, 1), (1, 2)))
    assert_same_bits(run("Mean", device.upload(a), device.upload(b), opset=13), (a + b) / 2)


def test_mean_divides_as_a_division_does():
    x = np.r_[np.random.default_rng(0).normal(size=999), -0.0, np.inf].astype(np.float32)
    zero = device.upload(np.array(-0.0, np.float32))
    assert_same_bits(run("Mean", device.upload(x), *[zero] * 6, opset=13), x / np.float32(7))


def test_mean_past_32_bits():
    rows, row = 2**21 + 3, np.arange(1027, dtype=np.float16)
    column = (np.arange(rows) % 5).astype(np.float16)[:, None]
    y = run("Mean", device.upload(column), device.upload(row), opset=13)
    ends = strided((2, row.size), y.dtype, y, 0, ((rows - 1) * row.nbytes, 2))
    assert_same_bits(ends, (column[[0, -1]] + row) / 2)


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize("shape", [(700, 2, 1), (3, 4099, 1), (1, 140001, 1), (2, 600, 33), (1, 9000, 3), (3, 40, 64)])
def test_hardmax_takes_the_first_of_many_maxima(shape):
    x = np.random.default_rng(0).integers(-300, 1, shape).astype(np.float16)
    expected = (np.arange(shape[1])[:, None] == x.argmax(1, keepdims=True)).astype(x.dtype)
    assert_same_bits(run("Hardmax", device.upload(x), opset=13, axis=1), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hardmax_orders_subnormals_and_puts_nan_first(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.array([[0, tiny, 2 * tiny], [np.inf, -np.nan, np.nan], [-tiny, -0.0, 0]], dtype)
    assert_same_bits(run("Hardmax", device.upload(x), opset=13), np.eye(3, dtype=dtype)[[2, 1, 1]])
