"""Dropout's generator, which conformance cannot pin down, and its rare values."""

import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered

from opgap.errors import OpgapError
from opgap.kernels import device, run

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]


def mask_of(x, ratio=0.5, **seed):
    return run("Dropout", x, ratio, True, opset=22, outputs=2, **seed)[1].get()


def ones(count, dtype=np.float32):
    return device.upload(np.ones(count, dtype))


@pytest.mark.parametrize(
    ("more", "attributes", "message"),
    [
        ([1.0, True], {"opset": 22}, r"ratio must lie in \[0, 1\), not 1.0"),
        ([np.float32("nan"), True], {"opset": 22}, "not nan"),
        ([], {"opset": 6, "ratio": -0.5}, "not -0.5"),
        ([[0.1, 0.2], True], {"opset": 22}, "ratio must be one value"),
        ([0.5, [True, False]], {"opset": 22}, "training_mode must be one value"),
    ],
)
def test_an_invalid_node_is_refused_before_any_compile(host, more, attributes, message):
    with pytest.raises(OpgapError, match=message):
        run("Dropout", ones(3), *more, **attributes)
    assert device.load.cache_info().misses == 0


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("outputs", [1, 2])
def test_inference_ignores_the_ratio_and_copies_every_bit(outputs):
    x = np.array([1, 0x7FC12345, 2**31], np.uint32).view(np.float32)
    result = run("Dropout", device.upload(x), 7.0, False, opset=22, outputs=outputs)
    assert_same_bits(result[0] if outputs == 2 else result, x)


@pytest.mark.usefixtures("xp")
def test_the_generator_is_philox():
    """Random123's known answer for a counter and a key of zeros."""
    for position, word in enumerate([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]):
        assert [mask_of(ones(4), np.float64(least / 2**32), seed=0)[position] for least in (word, word + 1)] == [1, 0]


@pytest.mark.usefixtures("either_index")
def test_only_a_seed_repeats_and_in_any_layout():
    rng, x = np.random.default_rng(0), np.ones((9, 31), np.float32)
    assert len({mask_of(scattered(rng, x), seed=-5).tobytes() for _ in range(6)}) == 1
    others = [mask_of(ones(279), seed=seed).tobytes() for seed in (0, 1, 2**32, None, None)]
    assert len(set(others)) == len(others)


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16", "float32", "float64"])
def test_no_element_predicts_another(dtype):
    signs = mask_of(ones(2**16, dtype), seed=1) * 2.0 - 1
    correlations = np.fft.irfft(abs(np.fft.rfft(signs)) ** 2)[1:] / signs.size
    assert abs(correlations).max() < 6 / np.sqrt(signs.size)


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("name", FLOAT8)
def test_float8_follows_the_formula_and_saturates(name):
    x = random_bits(np.random.default_rng(0), (4001,), name)
    y, mask = (each.get() for each in run("Dropout", device.upload(x), 0.375, True, opset=22, outputs=2))
    with np.errstate(invalid="ignore"):
        exact, most = x.astype(np.float64) * mask * 1.6, float(ml_dtypes.finfo(x.dtype).max)
        expected = np.where(np.isinf(exact), exact, exact.clip(-most, most)).astype(x.dtype)
        np.testing.assert_array_equal(y.astype(np.float64), expected.astype(np.float64))


def test_a_huge_tensor_drops_even_a_tiny_share(gpu):
    """Sixteen random bits could not give this ratio."""
    y = run("Dropout", gpu.ones(2**31 + 2**28, np.float16), 2.0**-20, True, opset=22, seed=0)
    dropped = [int((part == 0).sum()) for part in gpu.split(y, 9)]
    assert dropped == pytest.approx([256] * 9, abs=80)
