import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, newest_types, random_bits, random_shape, scattered

from opgap.kernels import device, run

pytestmark = [pytest.mark.usefixtures("either_index"), pytest.mark.filterwarnings("ignore:invalid value")]


def check(array, x):
    actual, expected = run("Round", array, opset=22).get(), np.array(np.rint(x.astype(np.float64)), x.dtype)
    nan = np.isnan(x)
    assert np.array_equal(np.isnan(actual), nan)
    assert_same_bits(actual[~nan], expected[~nan])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_value(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    check(device.upload(x), x)


@pytest.mark.parametrize("dtype", newest_types("Round"), ids=str)
def test_halves_go_to_even_and_zero_keeps_its_sign(dtype):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.5, -0.25, np.inf], dtype)
    expected = np.array([0, 2, 2, -0.0, -2, -2, -0.0, np.inf], dtype)
    assert_same_bits(run("Round", device.upload(x), opset=22), expected)


@pytest.mark.parametrize("dtype", newest_types("Round"), ids=str)
def test_any_shape_and_layout(dtype):
    rng = np.random.default_rng(1)
    for shape in [(), (0,), (3, 0, 2), (9001,), *(random_shape(rng) for _ in range(40))]:
        for x in random_bits(rng, shape, dtype), np.array(rng.integers(-400, 400, shape) / 4, dtype):
            check(scattered(rng, x), x)
