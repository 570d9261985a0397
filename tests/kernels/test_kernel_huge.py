"""Past 2^31 elements. The host harness runs only the two ends of such a grid, so the ends are what is compared."""

import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, strided

from opgap.kernels import device, run

pytestmark = pytest.mark.usefixtures("xp")

ROWS, COLUMNS = 2**21 + 3, 1027


def rows_at_the_ends(result):
    size = result.dtype.itemsize
    return strided((2, COLUMNS), result.dtype, result, 0, ((ROWS - 1) * COLUMNS * size, size)).get()


def test_round():
    row = np.arange(COLUMNS, dtype=np.float16) / 2
    result = run("Round", strided((ROWS, COLUMNS), row.dtype, device.upload(row), 0, (0, 2)), opset=22)
    assert_same_bits(rows_at_the_ends(result), np.rint(np.stack([row, row])))


def test_equal():
    a, b = np.arange(ROWS)[:, None].astype(np.uint8), np.arange(COLUMNS).astype(np.uint8)
    result = run("Equal", device.upload(a), device.upload(b), opset=19)
    assert_same_bits(rows_at_the_ends(result), a[[0, -1]] == b)


def test_resize_of_one_long_axis():
    size = ROWS * COLUMNS
    x = random_bits(np.random.default_rng(8), (2**24,), np.uint8)
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    result = run("Resize", device.upload(x), None, None, [size], opset=19, **modes)
    positions = np.array([[0], [size - COLUMNS]]) + np.arange(COLUMNS)
    assert_same_bits(rows_at_the_ends(result), x[positions * x.size // size])


@pytest.mark.parametrize(("op", "others"), [("Round", ()), ("Resize", (None, [1]))])
def test_a_small_view_of_a_huge_array(op, others):
    storage = device.empty((2**31 + 2,), np.dtype(np.float16))
    x = np.array([1, 2, 3], np.float16)
    for index in range(3):
        strided((1,), x.dtype, storage, index * 2**31, (2,)).set(x[index : index + 1])
    assert_same_bits(run(op, strided((3,), x.dtype, storage, 0, (2**31,)), *others, opset=22), x)


def test_quantize():
    row, scale = np.arange(COLUMNS, dtype=np.float16) % 99, (2.0 ** (np.arange(ROWS) % 3)).astype(np.float16)
    x = strided((ROWS, COLUMNS), row.dtype, device.upload(row), 0, (0, 2))
    result = run("QuantizeLinear", x, device.upload(scale), opset=21, axis=0, output_dtype=3)
    ends = np.r_[:800, -800:0]  # This kernel's blocks are small.
    expected = np.rint(row / scale[[0, -1], None]).astype(np.int8)
    assert_same_bits(rows_at_the_ends(result).ravel()[ends], expected.ravel()[ends])
