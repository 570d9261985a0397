import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, newest_types, random_bits, random_shape, scattered

from opgap.kernels import device, run

pytestmark = [pytest.mark.usefixtures("either_index"), pytest.mark.filterwarnings("ignore:invalid value")]


def broadcastable(rng, shape):
    return tuple(size if rng.random() < 0.7 else 1 for size in shape)[rng.choice([0, 0, 1, len(shape)]) :]


@pytest.mark.parametrize("dtype", newest_types("Equal"), ids=str)
def test_any_broadcast_and_layout(dtype):
    rng = np.random.default_rng(2)
    for shape in [(), (0,), (2, 0, 3), (5, 4099), (2,) * 9, *(random_shape(rng, 5) for _ in range(50))]:
        values = random_bits(rng, (2,), dtype)
        a, b = (np.asarray(values[rng.integers(0, 2, broadcastable(rng, shape))]) for _ in "ab")
        result = run("Equal", scattered(rng, a), scattered(rng, b), opset=19)
        assert_same_bits(result, np.asarray(a == b), (a.shape, b.shape))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_nan_zeros_infinities_and_subnormals(dtype):
    limits = ml_dtypes.finfo(dtype)
    tiny = float(limits.smallest_subnormal)
    x = np.array([np.nan, np.inf, 0.0, tiny, 2 * tiny, 1, limits.max], dtype)
    next_after_infinity = (x[1:2].view(f"u{x.itemsize}") + 1).view(dtype)
    x = np.concatenate([x, -x, next_after_infinity])
    result = run("Equal", device.upload(x[:, None]), device.upload(x), opset=19)
    assert_same_bits(result, x.astype(np.float64)[:, None] == x.astype(np.float64))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_every_bit_of_a_wide_integer_counts(dtype):
    x = (np.uint64(2**53) ^ (np.uint64(1) << np.arange(64, dtype=np.uint64))).view(dtype)
    assert_same_bits(run("Equal", device.upload(x[:, None]), device.upload(x), opset=19), np.eye(64, dtype=bool))


@pytest.mark.parametrize(
    ("shape", "axis", "placed"),
    [
        ((), None, ()),
        ((1, 1), None, ()),
        ((5,), None, (5,)),
        ((4, 5), None, (4, 5)),
        ((3, 4), 1, (3, 4, 1)),
        ((2,), 0, (2, 1, 1, 1)),
    ],
)
def test_version_1_places_b_at_an_axis(shape, axis, placed):
    rng = np.random.default_rng(3)
    a, b = (np.asarray(rng.integers(0, 2, each, np.int32)) for each in [(2, 3, 4, 5), shape])
    result = run("Equal", device.upload(a), device.upload(b), opset=6, broadcast=1, axis=axis)
    assert_same_bits(result, a == b.reshape(placed))
