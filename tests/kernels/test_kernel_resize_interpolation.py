"""Linear and cubic Resize. Each type and filter is a compile, so only float32 meets every filter."""

import re

import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_shape, scattered, strided
from resize_nodes import CROP, random_node, resize

from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device, run
from opgap.kernels.ops.resize import tiles
from opgap.opinfo.resize_reference import resize_interpolated

pytestmark = pytest.mark.usefixtures("xp")

LINEAR, CUBIC = {"mode": "linear"}, {"mode": "cubic"}
SMOOTH_LINEAR, SMOOTH_CUBIC = LINEAR | {"antialias": 1}, CUBIC | {"antialias": 1, "cubic_coeff_a": -0.5}
FILTERS = [
    LINEAR,
    CUBIC,
    SMOOTH_LINEAR,
    SMOOTH_CUBIC,
    CUBIC | {"exclude_outside": 1},
    SMOOTH_LINEAR | {"exclude_outside": 1},
]
ASYMMETRIC = {"coordinate_transformation_mode": "asymmetric"}


@pytest.fixture(params=["tiles", "each"])
def either_kernel(request, monkeypatch):
    if request.param == "each":
        monkeypatch.setattr(tiles, "tiling", lambda *_: None)


def random_values(rng, shape, dtype):
    if np.issubdtype(dtype, np.integer):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.uniform(-8, 8, shape).astype(dtype)


def check(x, on_device, inputs, attributes, opset=19):
    """Against the tolerance that docs/operators.md states."""
    result = run("Resize", on_device, *inputs, opset=opset, **attributes).get()
    exact = resize_interpolated(x, *inputs, **attributes)
    assert (result.dtype, result.shape) == (x.dtype, exact.shape)
    is_integer = np.issubdtype(x.dtype, np.integer)
    in_double = x.itemsize == 8 or (is_integer and x.itemsize == 4)
    arithmetic = (1e-13 if in_double else 2e-6) * abs(x.astype(np.float64)).max()
    if is_integer:
        exact, rounding = exact.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max), 0.5
    else:
        rounding = abs(exact) * float(ml_dtypes.finfo(x.dtype).eps) / 2
    assert (abs(result.astype(np.float64) - exact) <= rounding + arithmetic).all(), (x.shape, inputs, attributes)


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize(("dtype", "filter"), [("float32", CUBIC), ("float16", LINEAR), ("uint8", LINEAR)], ids=str)
def test_many_planes_of_any_size(dtype, filter):
    rng = np.random.default_rng(0)
    for count, height, width in (16, 1, 5), (19, 40, 33), (37, 9, 3), (70, 5, 6), (131, 4, 7):
        x = random_values(rng, (1, count, height, width), np.dtype(dtype))
        sizes = [1, count, *(int(rng.integers(length // 2 + 1, 4 * length)) for length in (height, width))]
        mode = str(rng.choice(["half_pixel", "align_corners", "asymmetric"]))
        check(x, device.upload(x), (None, None, sizes), filter | {"coordinate_transformation_mode": mode})


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize(
    ("dtype", "filter"),
    [
        *(("float32", each) for each in FILTERS),
        *((each, LINEAR) for each in ("float16", "bfloat16", "uint8", "int64")),
        *((each, CUBIC) for each in ("int8", "uint16", "int32", "uint64")),
        *((each, SMOOTH_CUBIC) for each in ("float64", "int16", "uint32")),
    ],
    ids=str,
)
def test_random_nodes_in_any_layout(dtype, filter):
    rng = np.random.default_rng(list(f"{dtype}{filter}".encode()))
    for _ in range(40):
        x = random_values(rng, random_shape(rng, 3 if filter["mode"] == "cubic" else 4), np.dtype(dtype))
        inputs, attributes = random_node(rng, x.shape)
        check(x, scattered(rng, x), inputs, attributes | filter)


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize("filter", FILTERS[:4], ids=str)
@pytest.mark.parametrize(
    ("shape", "scales"),
    [
        pytest.param((2, 19, 301), [1, 2, 2], id="wide"),
        pytest.param((2, 70, 1100), [1, 0.25, 0.25], id="shrinking"),
        pytest.param((3, 7, 9, 11), [1, 1.75, 1.75, 1.75], id="volume"),
        pytest.param((2, 9, 150, 3), [1, 1.5, 1.5, 1], id="few channels last"),
        pytest.param((7, 21, 71), [2.5, 0.6, 1], id="many channels last"),
        pytest.param((40, 30), [0.15, 11.3], id="both ways"),
        pytest.param((3, 4000), [2, 0.0006], id="too many taps for a tile"),
        pytest.param((2, 3, 2, 2, 3), [1.5, 0.7, 2, 1, 1.4], id="rank 5"),
    ],
)
def test_outputs_of_many_tiles(filter, shape, scales):
    x = random_values(np.random.default_rng(1), shape, np.float32)
    check(x, device.upload(x), (None, scales, None), filter)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
@pytest.mark.parametrize("shape", [(5, 45, 64), (5, 45, 37), (2, 30, 400)], ids=str)
def test_narrow_types_in_many_tiles(dtype, shape):
    """Their tiles are taller, and rows of an odd length are written by way of shared memory."""
    x = random_values(np.random.default_rng(5), shape, dtype)
    check(x, device.upload(x), (None, [1, 2, 1.5], None), LINEAR)


def test_a_region_inside_the_input():
    x = random_values(np.random.default_rng(2), (50, 700), np.float32)
    inputs = np.array([0.2, 0.31, 0.9, 0.77], np.float32), None, [21, 600]
    check(x, device.upload(x), inputs, CUBIC | {"coordinate_transformation_mode": CROP})


def test_older_versions():
    x = random_values(np.random.default_rng(3), (5, 6), np.float32)
    inputs = np.zeros(4, np.float32), [2.5, 0.7], None
    check(x, device.upload(x), inputs, CUBIC | {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}, opset=11)
    expected = resize(x, *inputs, **LINEAR, **ASYMMETRIC).get()
    assert_same_bits(run("Resize", device.upload(x), inputs[1], opset=10, **LINEAR), expected)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(
    ("x", "scales", "transform", "expected"),
    [
        (np.float32([100, 200]), [1.3], "half_pixel_symmetric", [111.5385, 188.4615]),
        (np.uint8([[1, 2, 3, 4], [5, 6, 7, 8]]), [0.6, 0.6], "half_pixel", [3, 4]),
        (np.float32([[[[0, 1]], [[2, 3]]]]), [1, 2, 1, 1], "half_pixel", [0, 1, 0.5, 1.5, 1.5, 2.5, 2, 3]),
        (np.float32([1, 2, 3, 4]), [0.6], "align_corners", [1, 4]),
        (np.uint8([0, 1, 2, 3]), [2], "asymmetric", [0, 0, 1, 2, 2, 2, 3, 3]),
        (np.float32([1, np.inf, 2, np.nan]), [2], "asymmetric", [1, np.inf, np.inf, np.inf, 2, *[np.nan] * 3]),
        (np.float32([2**-140, 2**-139]), [2], "asymmetric", [2**-140, 3 * 2**-141, 2**-139, 2**-139]),
    ],
)
def test_known_answers(x, scales, transform, expected):
    result = resize(x, scales=scales, coordinate_transformation_mode=transform, **LINEAR).get()
    np.testing.assert_allclose(result.ravel(), expected, rtol=1e-6)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(("dtype", "filter"), [("f4", LINEAR), ("f4", CUBIC), ("f8", SMOOTH_CUBIC)], ids=str)
def test_an_output_on_an_input_is_that_input_whatever_its_neighbours(dtype, filter):
    x = np.random.default_rng(4).choice([-0.0, 0.1, np.inf, -np.inf], (3, 6, 7)).astype(dtype)
    result = resize(x, scales=[1, 3, 3], **filter, **ASYMMETRIC).get()
    assert_same_bits(result[:, ::3, ::3], x)


@pytest.mark.parametrize("base", [2**53 + 1, 2**63 - 9, -(2**63)])
def test_64_bit_integers_keep_their_low_bits(base):
    result = resize(base + np.array([0, 4, 7, 8]), scales=[2], **LINEAR, **ASYMMETRIC).get().tolist()
    halves = [0, 4, 8, 11, 14, 15, 16, 16]
    assert result == [base + half // 2 + (half % 2 and (base + half // 2) % 2) for half in halves]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_cubic_overshoot_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    result = resize(np.array([low] * 3 + [high] * 3, dtype), scales=[2], **CUBIC, **ASYMMETRIC).get().tolist()
    assert (result[:5], result[6:]) == ([low] * 5, [high] * 6)


def test_a_region_far_outside():
    attributes = {"coordinate_transformation_mode": CROP, "extrapolation_value": 300.0}
    result = resize(np.uint8([10, 20]), [-1e30, 1e30], None, [3], **LINEAR, **attributes)
    assert result.get().tolist() == [255, 10, 255]


@pytest.mark.parametrize(("shape", "scales", "expected"), [((), [], ()), ((0, 2), [2, 2], (0, 4)), ((3,), [0.1], (0,))])
def test_empty_and_0_d(shape, scales, expected):
    assert_same_bits(resize(np.full(shape, 3, np.float32), scales=scales, **CUBIC), np.full(expected, 3, np.float32))


@pytest.mark.usefixtures("either_kernel")
def test_past_2_to_the_31_outputs():
    """The host harness runs only the two ends of such a grid."""
    planes, plane = 2**21 + 1, np.arange(16 * 16, dtype=np.uint8).reshape(16, 16)
    x = strided((planes, 16, 16), plane.dtype, device.upload(plane), 0, (0, 16, 1))
    result = run("Resize", x, None, [1, 2, 2], opset=19, **LINEAR)
    ends = strided((2, 32, 32), plane.dtype, result, 0, ((planes - 1) * 1024, 32, 1)).get()
    assert (ends == np.rint(resize_interpolated(plane, None, [2, 2], None, **LINEAR))).all()


def test_positions_beyond_the_precision_of_float32():
    size, x = 2**31 + 3, np.tile(np.uint8([0, 200]), 2**23)
    result = resize(x, sizes=[size], **LINEAR, **ASYMMETRIC)
    positions = size - 1000 + np.arange(1000)
    whole, rest = divmod(positions * x.size, size)
    expected = x[whole] + (x[np.minimum(whole + 1, x.size - 1)].astype(int) - x[whole]) * rest / size
    assert abs(strided((1000,), x.dtype, result, size - 1000, (1,)).get() - expected).max() < 0.501


def test_neither_kernel_causes_a_second_compile():
    for shape, scale in [((4, 5), 2), ((2, 3, 4, 5), 1.5), ((400,), 0.01)]:
        resize(np.ones(shape, np.float32), scales=[scale] * len(shape), **LINEAR)
    assert device.load.cache_info().misses == 1


@pytest.mark.parametrize(
    ("dtype", "attributes", "error", "message"),
    [
        (bool, LINEAR, UnsupportedError, "mode 'linear' is unsupported for bool"),
        ("f4", LINEAR | {"antialias": 2}, OpgapError, "antialias 2 must be 0 or 1"),
        ("f4", CUBIC | {"exclude_outside": -1}, OpgapError, "exclude_outside -1 must be 0 or 1"),
        ("f4", CUBIC | {"cubic_coeff_a": np.inf}, OpgapError, "cubic_coeff_a inf must be finite"),
        ("f4", CUBIC, UnsupportedError, "taps is unsupported"),
    ],
)
def test_refusals(dtype, attributes, error, message):
    with pytest.raises(error, match=re.escape(message)):
        resize(np.ones((1,) * 17, dtype), scales=[1.5] * 17, **attributes)
    assert device.load.cache_info().misses == 0
