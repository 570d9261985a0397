import numpy as np
import pytest
from kernel_arrays import assert_same_bits, newest_types, random_bits, random_shape, scattered
from resize_nodes import CROP, TRANSFORMS, random_node, resize

from opgap.kernels import device, run
from opgap.opinfo.resize_reference import resize_nearest

pytestmark = pytest.mark.usefixtures("either_index")

ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("dtype", newest_types("Resize"), ids=str)
def test_random_nodes_in_any_layout(dtype):
    rng = np.random.default_rng(list(dtype.name.encode()))
    for _ in range(40):
        x = random_bits(rng, random_shape(rng, 5), dtype)
        inputs, attributes = random_node(rng, x.shape)
        attributes["nearest_mode"] = str(rng.choice(ROUNDINGS))
        result = run("Resize", scattered(rng, x), *inputs, opset=19, **attributes)
        assert_same_bits(result, resize_nearest(x, *inputs, **attributes), (x.shape, inputs, attributes))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("shape", [(2, 67, 3, 5, 7), (1, 128, 4, 4, 4), (1, 1, 45, 9, 11), (1, 301, 1, 1, 3)], ids=str)
@pytest.mark.parametrize("scale", [0.5, 1.5, 2])
def test_volumes_that_are_cut_into_many_parts(dtype, shape, scale):
    x = random_bits(np.random.default_rng(5), shape, dtype)
    scales = [1, 1, scale, scale, scale]
    assert_same_bits(resize(x, scales=scales), resize_nearest(x, None, scales, None))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_rows_of_whole_chunks(dtype):
    """They have quicker ways to be read, which depend on the factor, the strides and the address."""
    rng = np.random.default_rng(9)
    for _ in range(120):
        x = random_bits(rng, (*rng.choice([1, 3, 13], 2), rng.choice([4, 8, 12, 16, 18, 28, 32])), dtype)
        sizes = [x.shape[0] * int(rng.choice([1, 1, 2])), int(rng.integers(1, 9)), int(rng.choice([16, 32, 48]))]
        attributes = {
            "coordinate_transformation_mode": str(rng.choice(TRANSFORMS[:-1])),
            "nearest_mode": str(rng.choice(ROUNDINGS)),
        }
        result = run("Resize", scattered(rng, x), None, None, sizes, opset=19, **attributes)
        assert_same_bits(result, resize_nearest(x, None, None, sizes, **attributes), (x.shape, sizes, attributes))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("channels", [2, 3, 5, 16])
def test_channels_last(dtype, channels):
    rng = np.random.default_rng(channels)
    for shape, sizes in [((5,), [16]), ((3, 9), [7, 24]), ((11, 6, 20), [11, 4, 8]), ((2, 3, 4, 5), [2, 6, 8, 10])]:
        x, sizes = random_bits(rng, (*shape, channels), dtype), [*sizes, channels]
        for on_device in device.upload(x), scattered(rng, x):
            assert_same_bits(
                run("Resize", on_device, None, None, sizes, opset=19), resize_nearest(x, None, None, sizes)
            )


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mode", [*TRANSFORMS, "tf_half_pixel_for_nn"])
def test_ties_between_small_lengths(mode, rounding):
    opset = 11 if mode == "tf_half_pixel_for_nn" else 19
    attributes = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
    roi = np.array([1, 0], np.float32)
    for length in (1, 2, 7, 10, 20):
        x = np.arange(length, dtype=np.int32)
        for size in range(1, 23):
            expected = resize_nearest(x, roi, None, [size], **attributes)
            assert_same_bits(resize(x, roi, [], [size], opset, **attributes), expected, (length, size))


def test_rank_12():
    x = random_bits(np.random.default_rng(6), (2,) * 12, np.int32)
    sizes = [3, 1, 2, 3] * 3
    assert_same_bits(resize(x, sizes=sizes), resize_nearest(x, None, None, sizes))


def test_a_tie_that_floating_point_misses():
    result = resize(np.arange(20, dtype=np.float32), sizes=[6], nearest_mode="round_prefer_ceil")
    assert result.get().tolist() == [1, 5, 8, 11, 15, 18]


@pytest.mark.parametrize("x", [np.array([1, np.inf], np.float32), np.array([2**53 + 1, 1])], ids=str)
def test_values_are_copied_bit_for_bit(x):
    assert_same_bits(resize(x, scales=[2]), x.repeat(2))


def test_a_scale_is_the_float32_that_a_model_stores():
    assert resize(np.ones(10, np.float32), scales=[0.7]).shape == (6,)


def test_positions_beyond_the_precision_of_float32():
    size = 2**24 + 1
    x = random_bits(np.random.default_rng(7), (size // 3,), np.uint8)
    result = resize(x, sizes=[size], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    assert np.array_equal(result.get(), x[np.arange(size) * x.size // size])


@pytest.mark.parametrize(("scales", "expected"), [([0.6, 0.6], [[1, 3]]), ([0.5, 1.5], [[1, 1, 2, 3, 3, 4]])])
def test_version_10_rounds_up_to_shrink_and_down_to_enlarge(scales, expected):
    x = device.upload(np.array([[1, 2, 3, 4], [5, 6, 7, 8]], np.float32))
    assert run("Resize", x, scales, opset=10).get().tolist() == expected


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((), {"scales": []}, ()),
        ((0, 2), {"scales": [2, 2]}, (0, 4)),
        ((0, 2), {"sizes": [0, 5]}, (0, 5)),
        ((0, 2), {"sizes": [0, 4], "keep_aspect_ratio_policy": "not_larger"}, (0, 4)),
        ((3, 2), {"sizes": [0, 5]}, (0, 5)),
        ((3, 2), {"scales": [0.1, 1]}, (0, 2)),
    ],
)
def test_empty_and_0_d(shape, given, expected):
    assert_same_bits(resize(np.full(shape, 3, np.float32), **given), np.full(expected, 3, np.float32))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (np.float32, [0.0, -0.0, np.inf], [0.0, -0.0, np.inf]),
        (np.uint8, [-3, 2.6, 300, np.nan], [0, 3, 255, 0]),
        (np.int64, [np.inf, -1e30], [2**63 - 1, -(2**63)]),
    ],
)
def test_the_extrapolation_value_becomes_an_element(dtype, values, expected):
    for value, element in zip(values, expected, strict=True):
        result = resize(np.ones(2, dtype), [0, 2], [1], coordinate_transformation_mode=CROP, extrapolation_value=value)
        assert_same_bits(result, np.array([1, element], dtype))
