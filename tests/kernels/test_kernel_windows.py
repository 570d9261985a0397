"""What conformance does not reach in the pools, MaxUnpool, Col2Im, Pad, EyeLike and AffineGrid."""

import re

import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered, strided

from opgap.conformance.cases import cases_of
from opgap.errors import OpgapError
from opgap.kernels import PackedArray, backend, device, run
from opgap.kernels.ops.windows import pooling, windows
from opgap.kernels.registrations import registrations
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

pytestmark = pytest.mark.usefixtures("xp")


def floats(values):
    return device.upload(np.array(values, np.float32))


def ones(*shape, dtype=np.float32):
    return device.upload(np.ones(shape, dtype))


@pytest.mark.parametrize("op", ["MaxPool", "LpPool", "Col2Im"])
def test_the_kernels_for_large_inputs_pass_the_sweeps(monkeypatch, op):
    monkeypatch.setattr(windows, "_ENOUGH_THREADS", 0)
    monkeypatch.setattr(pooling, "_LAUNCH_COST", -(2**30))
    kernels = [kernel for kernel in registrations() if kernel.op == op]
    for seed in range(6):
        wanted = re.compile(r"sweep_[a-z0-9]+_\d+-v\d+-float(-|$)").match
        for case in cases_of(history(ONNX, op)[-1:], kernels, wanted, seed):
            assert case.mismatch(backend.run_model(case.model, case.sample.inputs)) is None, (case.name, seed)


@pytest.mark.parametrize("length", [3, 7, 300])
def test_ties_and_nan_are_located_alike_by_one_lane_or_many(length):
    x = np.zeros((1, 4, length), np.float32)
    x[0, 0], x[0, 1, [1, -1]], x[0, 2, [1, -1]], x[0, 3, :2] = -np.inf, 5, np.nan, (np.nan, np.inf)
    y, indices = run("MaxPool", device.upload(x), opset=22, outputs=2, kernel_shape=[length])
    np.testing.assert_array_equal(y.get().ravel(), [-np.inf, 5, np.nan, np.nan])
    assert (indices.get().ravel() - np.arange(4) * length).tolist() == [0, 1, length - 1, 0]


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize(("dtype", "window", "stride"), [(np.float32, (13, 3), 1), (ml_dtypes.bfloat16, (3, 5), 2)])
def test_a_sliding_maximum_of_any_plane_with_any_pads(dtype, window, stride):
    rng = np.random.default_rng(0)
    for height, width in (1, 1), (7, 9), (19, 20), (24, 131), (9, 300), (70, 5):
        x, pads = rng.normal(size=(1, 3, height, width)).astype(dtype), rng.integers(0, np.add(window, 1), (2, 2))
        x.flat[rng.integers(x.size)] = np.nan
        pads[1] = np.maximum(pads[1], np.subtract(window, x.shape[2:]) - pads[0])
        padded = np.pad(x.astype(np.float32), [(0, 0), (0, 0), *pads.T], constant_values=-np.inf)
        y = run(
            "MaxPool", device.upload(x), opset=22, kernel_shape=window, pads=pads.ravel().tolist(), strides=[stride] * 2
        )
        expected = np.lib.stride_tricks.sliding_window_view(padded, window, (2, 3))[:, :, ::stride, ::stride].max(
            (4, 5)
        )
        np.testing.assert_array_equal(y.get().astype(np.float32), expected)


def test_a_window_wholly_in_the_padding():
    y, indices = run("MaxPool", floats([[[7]]]), opset=22, outputs=2, kernel_shape=[1], pads=[1, 0])
    assert (y.get().tolist(), indices.get().tolist()) == ([[[-np.inf, 7]]], [[[-1, 0]]])


def test_a_high_norm_neither_overflows_nor_underflows():
    x = floats([[[1e30, -1e30], [1e-9, 0], [0, 0], [np.inf, np.inf], [0, np.nan]]])
    y = run("LpPool", x, opset=22, kernel_shape=[2], p=40).get().ravel()
    np.testing.assert_allclose(y, [1e30 * 2 ** (1 / 40), 1e-9, 0, np.inf, np.nan], 1e-5)


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize(
    ("shape", "length"), [((3, 40, 21, 33), 3), ((2, 1, 150, 94), 2), ((1, 2, 151, 95), 3), ((1, 1, 30002), 2)]
)
def test_max_unpool_of_many_tiles_takes_a_pools_indices_or_any_others(shape, length):
    """Small planes, bands of large ones, no tiles at all, and pieces of one axis."""
    rng, window = np.random.default_rng(0), {"kernel_shape": [length] * len(shape[2:]), "strides": [2] * len(shape[2:])}
    x = rng.random(shape, np.float32)
    pooled = run("MaxPool", device.upload(x), opset=22, outputs=2, **window)[1].get()
    one_stray = pooled.copy()
    one_stray.flat[-1] = np.setdiff1d(np.arange(9), pooled)[0]
    for indices in pooled, one_stray, rng.permutation(x.size)[: pooled.size].reshape(pooled.shape):
        expected = np.zeros_like(x)
        expected.flat[indices] = x.flat[indices]
        y = run("MaxUnpool", device.upload(x.flat[indices]), device.upload(indices), opset=22, **window)
        assert_same_bits(y, expected)


def test_max_unpool_skips_an_index_outside_the_output():
    indices = device.upload(np.array([[[-1, 2, 5, 2**32 + 1]]]))
    y = run("MaxUnpool", floats([[[1, 2, 3, 4]]]), indices, opset=22, kernel_shape=[2])
    assert y.get().tolist() == [[[0, 0, 2, 0, 0]]]


@pytest.mark.parametrize("dtype", [np.uint8, np.complex128, ml_dtypes.int4, ml_dtypes.uint2])
def test_pad_agrees_with_numpy_in_any_layout(dtype):
    rng, is_narrow = np.random.default_rng(0), dtype in (ml_dtypes.int4, ml_dtypes.uint2)
    for mode in ("constant", "edge", "reflect", "wrap") * 25:
        shape = rng.choice([1, 2, 3, 17, 32], rng.integers(1, 4)).tolist()
        x = rng.integers(4, size=shape).astype(dtype) if is_narrow else random_bits(rng, shape, dtype)
        pads = rng.choice([0, 0, 0, 1, 2, 16, 19], (2, x.ndim))
        given = PackedArray.from_numpy(x) if is_narrow and rng.integers(2) else scattered(rng, x)
        y = run("Pad", given, pads.ravel(), opset=25, mode=mode)
        places = np.pad(np.arange(1, x.size + 1).reshape(shape), pads.T, mode)
        assert_same_bits(y, np.append(np.zeros(1, dtype), x)[places], (mode, shape, pads))


@pytest.mark.parametrize(
    ("dtype", "value"), [(np.float16, 1.5), (np.uint8, np.uint8(200)), (np.complex128, 2 - 3j), (ml_dtypes.int4, -3)]
)
def test_pads_constant_may_be_on_the_host(dtype, value):
    y = run("Pad", ones(1, dtype=dtype), [1, 0], value, opset=21)
    assert_same_bits(y, np.array([value, 1], dtype))


ROWS, COLUMNS = 2**21 + 3, 1027


def ends(array, count=200):
    """The first and last elements, which is as much as the host harness computes of a huge output."""
    size = array.dtype.itemsize
    return strided((2, count), array.dtype, array, 0, ((array.size - count) * size, size)).get()


def test_pad_and_eye_past_2_31_elements():
    row = np.arange(COLUMNS).astype(np.uint8)
    x = strided((ROWS, COLUMNS), row.dtype, device.upload(row), 0, (0, 1))
    padded = np.pad(row, 2, "reflect")
    y = run("Pad", x, [0, 2, 0, 2], opset=19, mode="reflect")
    assert_same_bits(ends(y), np.stack([padded[:200], padded[-200:]]))
    assert np.flatnonzero(ends(run("EyeLike", x, opset=22, k=COLUMNS - ROWS - 1))).tolist() == [398]


def test_max_pool_locates_past_2_31_elements():
    x = device.empty((1, 1, ROWS, COLUMNS), np.dtype(np.uint8))
    for row, value in (0, 1), (ROWS - 1, 9):
        strided((1,), x.dtype, x, row * COLUMNS, (1,)).set(np.array([value], np.uint8))
    window = {"kernel_shape": [2, 1], "dilations": [ROWS - 1, 1], "strides": [1, COLUMNS]}
    y, indices = run("MaxPool", x, opset=22, outputs=2, **window)
    assert (y.get().item(), indices.get().item()) == (9, (ROWS - 1) * COLUMNS)


IMAGE, WINDOW = (1, 1, 4, 4), {"kernel_shape": [2, 2]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MaxPool", [(4, 4)], WINDOW, "must have a batch, channels and a spatial axis"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2]}, "kernel_shape must be 2 numbers"),
        ("MaxPool", [IMAGE], WINDOW | {"strides": [0, 1]}, "strides must be 2 numbers from 1"),
        ("MaxPool", [IMAGE], WINDOW | {"pads": [-1, 0, 0, 0]}, "pads must be 4 numbers from 0"),
        ("MaxPool", [IMAGE], WINDOW | {"auto_pad": "SAME"}, "auto_pad must be one of"),
        ("MaxPool", [IMAGE], WINDOW | {"auto_pad": "VALID", "pads": [1] * 4}, "pads cannot be used with auto_pad"),
        ("MaxPool", [IMAGE], WINDOW | {"storage_order": 2}, "storage_order must be 0 or 1"),
        ("MaxPool", [IMAGE], {"kernel_shape": [9, 2]}, "spans 9 does not fit an axis of length 4"),
        ("LpPool", [IMAGE], WINDOW | {"p": 0}, "p must be positive"),
        ("MaxUnpool", [IMAGE, np.zeros(3, np.int64)], WINDOW, r"the indices have shape \[3\]"),
        ("MaxUnpool", [IMAGE, np.zeros(IMAGE, np.int64), [1, 1, -5, 5]], WINDOW, "cannot have an output of shape"),
        ("Col2Im", [IMAGE, [3, 3], [2, 2]], {}, "must have 3 axes"),
        ("Col2Im", [(1, 4, 5), [3, 3], [2, 2]], {}, r"must have shape \[N, C \* 4, 4\]"),
        ("Col2Im", [(1, 4, 4), [3, 3], [4, 1]], {}, "no block fits"),
        ("Col2Im", [(1, 4, 4), [3, 3], [2]], {}, "block_shape must be 2 numbers"),
        ("Pad", [(3,), [1]], {}, "pads must be 2 numbers"),
        ("Pad", [(3,), np.ones((1, 2), np.int64)], {}, "pads must be a list"),
        ("Pad", [(3,), [-2, -2]], {}, "the pads take more than"),
        ("Pad", [(3,), [2**62, 0]], {}, "too large"),
        ("Pad", [(3,), [-3, 1]], {"mode": "edge"}, "cannot extend an axis that is empty"),
        ("Pad", [(3,), [1, 1]], {"mode": "mirror"}, "mode must be one of"),
        ("Pad", [(3,), [1, 1], (0,)], {}, "constant_value must be one element"),
        ("Pad", [np.ones(3, np.uint8), [1, 1], 0.5], {}, "uint8 does not hold 0.5"),
        ("Pad", [(3,), [1, 1], np.float64(1)], {}, "must match the earlier"),
        ("Pad", [(3, 3), [1] * 4, None, [0, -2]], {}, "name an axis twice"),
        ("EyeLike", [(3,)], {}, "must have 2 axes"),
        ("EyeLike", [(3, 3)], {"dtype": 8}, "output output is tensor.string."),
        ("EyeLike", [(3, 3)], {"dtype": 15}, "output output is tensor.complex128."),
        ("AffineGrid", [(1, 2, 3), [1, 1, 4]], {}, "size must be"),
        ("AffineGrid", [(1, 2, 3), [2, 1, 4, 4]], {}, r"theta must have shape \[2, 2, 3\]"),
    ],
)
def test_an_invalid_node_is_one_error_before_any_launch(op, inputs, attributes, message):
    arrays = [ones(*x) if type(x) is tuple else device.upload(x) if type(x) is np.ndarray else x for x in inputs]
    with pytest.raises(OpgapError, match=message):
        run(op, *arrays, opset=22, **attributes)
    assert device.load.cache_info().misses == 0


def test_wrap_is_an_error_before_version_19():
    with pytest.raises(OpgapError, match="Pad-18: mode must be one of constant, reflect, edge, not 'wrap'"):
        run("Pad", ones(3), [1, 1], opset=18, mode="wrap")
