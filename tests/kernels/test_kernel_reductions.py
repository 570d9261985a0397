"""What the conformance cases of InstanceNormalization, CumProd and DynamicQuantizeLinear are too small or valid for."""

import numpy as np
import pytest
from kernel_arrays import assert_same_bits

from opgap.errors import OpgapError
from opgap.kernels import device, run
from opgap.kernels.ops.reductions import normalization


def ones(*shape):
    return device.upload(np.ones(shape, np.float32))


@pytest.mark.parametrize(
    ("op", "shapes", "more", "attributes", "message"),
    [
        ("InstanceNormalization", [(3,), (3,), (3,)], [], {}, "a batch axis and a channel axis"),
        ("InstanceNormalization", [(1, 3, 4), (2,), (3,)], [], {}, r"scale must have shape \[3\]"),
        ("InstanceNormalization", [(0, 3, 4), (3,), (3, 1)], [], {}, r"B must have shape \[3\]"),
        ("CumProd", [(2, 3)], [2], {}, r"must lie in \[-2, 1\]"),
        ("CumProd", [(2, 3)], [[0, 1]], {}, "axis must be one number"),
        ("CumProd", [()], [0], {}, "it is a scalar"),
        ("CumProd", [(2,)], [0], {"reverse": 2}, "must be 0 or 1"),
    ],
)
def test_an_invalid_node_is_refused_before_any_compile(host, op, shapes, more, attributes, message):
    with pytest.raises(OpgapError, match=message):
        run(op, *(ones(*shape) for shape in shapes), *more, opset=26, **attributes)
    assert device.load.cache_info().misses == 0


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize("length", [1, 3, 49, 515, 4099, 32_765, 32_769, 140_001])
def test_planes_far_from_zero_keep_their_digits(monkeypatch, length):
    """The deviations are about a hundred of the mean's last places."""
    if length > 100_000:  # The pieces are now too many to work together.
        monkeypatch.setattr(normalization, "_MOST_TOGETHER", 2)
    rng = np.random.default_rng(length)
    x = (rng.normal(size=(1, 2, length)) + rng.uniform(5e4, 1e5, (1, 2, 1))).astype(np.float32)
    y = run("InstanceNormalization", device.upload(x), ones(2), ones(2), opset=22)
    deviation = x - x.mean(2, np.float64, keepdims=True)
    assert y.get() == pytest.approx(deviation / np.sqrt(deviation.var(2, keepdims=True) + 1e-5) + 1, abs=5e-6)


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("length", [5, 33_001])
def test_a_nan_spoils_only_its_own_plane(length):
    x = np.ones((3, 1, length), np.float32)
    x[1, 0, [0, -1]] = np.nan
    y = run("InstanceNormalization", device.upload(x), ones(1), ones(1), opset=22).get()
    assert np.isnan(y[1]).all()
    assert (y[::2] == 1).all()


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *(((2500 // length + 2, length), 1) for length in (1, 3, 64, 65, 2049)),
        ((3, 1, 5), 1),
        ((2, 4099, 2), 1),
        ((140_001, 3), 0),
        ((2, 132_001), 1),
        ((3, 2**16), 0),
        ((1001, 2**11 - 1), 0),
        ((3, 601, 174), 1),
    ],
)
def test_products_cross_every_kind_of_boundary(shape, axis, exclusive, reverse):
    """Odd integers never multiply to zero, so every factor shows in every later product."""
    x = np.random.default_rng(0).integers(0, 2**64, shape, np.uint64) | 1
    order = (slice(None),) * axis + (slice(None, None, -1 if reverse else 1),)
    factors = np.delete(np.insert(x[order], 0, 1, axis), -exclusive, axis)
    y = run("CumProd", device.upload(x), axis, opset=26, exclusive=exclusive, reverse=reverse)
    assert_same_bits(y, np.cumprod(factors, axis)[order])


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("shape", [(-1,), (-1, 1, 2)])
def test_a_stretch_out_of_range_spoils_no_product(shape):
    """A loop gives 0 throughout; 0 times an overflowed stretch would be NaN."""
    x = np.full(10_000, 1e30, np.float32).reshape(shape)
    x[0] = 0
    assert_same_bits(run("CumProd", device.upload(x), 0, opset=26), np.zeros_like(x))


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize(
    ("x", "y", "scale", "zero"),
    [
        ([], [], 1, 0),
        (np.array([-55, 200, 3]) * 2.0**-149, [0, 255, 58], 2.0**-149, 55),
        ([1, np.nan, -1], [0, 0, 0], np.nan, 0),
        ([1, np.inf, -1], [0, 0, 0], np.inf, 0),
    ],
)
def test_unusual_ranges(x, y, scale, zero):
    results = run("DynamicQuantizeLinear", device.upload(np.array(x, np.float32)), opset=11)
    for result, expected in zip(results, (y, scale, zero), strict=True):
        np.testing.assert_array_equal(result.get(), expected)


def huge(gpu, dtype, value):
    """Past 2^31 elements. Blocks depend on each other here, so the host harness cannot run just the ends."""
    return gpu.full(3 * (2**31 // 3 + 999), value, dtype)


@pytest.mark.parametrize(("shape", "axis"), [((-1,), 0), ((3, -1), 1), ((-1, 3), 0), ((3, -1), 0)])
def test_a_huge_product(gpu, shape, axis):
    y = run("CumProd", huge(gpu, np.float16, -1).reshape(shape), axis, opset=26).swapaxes(0, axis)
    assert (y[::2] == -1).all()
    assert (y[1::2] == 1).all()


@pytest.mark.parametrize("shape", [(1, 1, -1), (-1, 1, 3)])
def test_a_huge_normalization(gpu, shape):
    x, one = huge(gpu, np.float16, 0), gpu.ones(1, np.float16)
    x[::3] = 3
    y = run("InstanceNormalization", x.reshape(shape), one, one, opset=22).reshape(-1, 3)
    assert (y == gpu.asarray(np.array([2, -1, -1]) / np.sqrt(2) + 1, np.float16)).all()


def test_a_huge_range(gpu):
    x = huge(gpu, np.float32, 7)
    x[0], x[-1] = -10, 500
    y, scale, zero = run("DynamicQuantizeLinear", x, opset=11)
    assert (scale.item(), zero.item(), y[0].item(), y[-1].item()) == (2, 5, 0, 255)
    assert (y[1:-1] == 9).all()


def test_a_long_product_repeats_exactly(gpu):
    x = gpu.exp(gpu.random.default_rng(0).standard_normal(2**24, np.float32) / 1000)
    first, *others = (run("CumProd", x, 0, opset=26) for _ in range(5))
    assert gpu.allclose(first, gpu.cumprod(x.astype(np.float64)), 1e-2)
    assert all((first == other).all() for other in others)


def test_no_call_waits_for_the_gpu(gpu):
    """A capture fails if one does."""

    def calls():
        normal = run("InstanceNormalization", x.reshape(1, 1, -1), one, one, opset=22)
        return normal, run("CumProd", x, 0, opset=26), *run("DynamicQuantizeLinear", x, opset=11)

    with gpu.cuda.Stream(non_blocking=True) as stream:
        x, one = gpu.ones(10**5, np.float32), gpu.ones(1, np.float32)
        calls()
        stream.begin_capture()
        captured = calls()
        graph = stream.end_capture()
        graph.launch(stream)
        x[::3] = -1
        graph.launch(stream)
        assert all((replayed == fresh).all() for replayed, fresh in zip(captured, calls(), strict=True))
