"""The data movers, on what conformance does not reach: strides, many tiles, bad indices and crowded rows."""

import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered
from kernel_samples import MOVERS, mover_cases

from opgap.errors import OpgapError
from opgap.kernels import PackedArray, device, run
from opgap.kernels.catalog import operators
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample

pytestmark = pytest.mark.usefixtures("xp")

FAR = [4, -5, 2**31, -(2**63), 2**63 - 1]
"""These indices lie outside an axis of length 4."""


def random_lengths(rng):
    """The lengths lie around those of a vector and of a tile, and the tensor has a few tiles at most."""
    while True:
        shape = rng.choice([1, 2, 3, 4, 6, 16, 32, 49, 80, 130], rng.integers(1, 5)).tolist()
        if np.prod(shape) < 30_000:
            return tuple(shape)


def test_any_view_is_transposed_and_tiled(either_index):
    rng = np.random.default_rng(0)
    for shape in [random_lengths(rng) for _ in range(25)]:
        x = random_bits(rng, shape, rng.choice(["u1", "f2"]))
        perm, repeats = rng.permutation(x.ndim).tolist(), rng.choice([1, 1, 2, 3], x.ndim).tolist()
        assert_same_bits(run("Transpose", scattered(rng, x), opset=25, perm=perm), x.transpose(perm), (x.shape, perm))
        assert_same_bits(run("Tile", scattered(rng, x), repeats, opset=13), np.tile(x, repeats), (x.shape, repeats))


@pytest.mark.parametrize("op", MOVERS)
def test_some_sweeps_pass_in_any_layout(either_index, op):
    rng, cases = np.random.default_rng(0), list(mover_cases([op]))
    assert cases
    for case in cases:
        names = [one.name for one in case.sample.schema.inputs]
        operands = zip(names, case.sample.operands, strict=True)
        inputs = [x if name in operators()[op].host_inputs else scattered(rng, x) for name, x in operands]
        assert case.mismatch([run(op, *inputs, opset=case.opset, **case.sample.attributes).get()]) is None, case.name


@pytest.mark.parametrize("shape", [(2,) * 13, (127, 255), (128, 256)])
def test_many_short_axes_and_two_long_ones_are_reversed(shape):
    x = random_bits(np.random.default_rng(1), shape, "u1")
    assert_same_bits(run("Transpose", device.upload(x), opset=25), x.T)


def test_packed_elements_are_transposed():
    rng, dtype = np.random.default_rng(2), ml_dtypes.uint2
    for shape in [(160, 144), (3, 5), *(random_lengths(rng) for _ in range(20))]:
        x, perm = rng.integers(0, ml_dtypes.iinfo(dtype).max + 1, shape).astype(dtype), rng.permutation(len(shape))
        expected = PackedArray.from_numpy(x.transpose(perm)).data.get()
        for given in PackedArray.from_numpy(x), scattered(rng, x):
            assert_same_bits(run("Transpose", given, opset=25, perm=perm).data, expected, (shape, perm))


def test_a_packed_constant_leaves_the_spare_bits_zero():
    y = run("ConstantOfShape", [3, 11], opset=25, value=np.array([-1], ml_dtypes.int4))
    assert y.data.get().tolist() == [0xFF] * 16 + [0x0F]


def test_a_range_of_large_integers_is_exact():
    numbers = -(2**63), 2**63 - 1, 2**61 + 1
    assert run("Range", *numbers, opset=27).get().tolist() == list(range(*numbers))


def test_an_index_out_of_range_gathers_zeros_and_marks_no_class(either_index):
    x, indices = np.arange(1, 13, dtype="f4").reshape(4, 3), device.upload(np.int64([-4, *FAR]).reshape(-1, 1))
    expected = np.concatenate([x[:1], np.zeros((len(FAR), 3), "f4")])
    assert_same_bits(run("GatherND", device.upload(x), indices, opset=13), expected)
    hot = run("OneHot", indices, np.int64(4), device.upload(np.float32([0, 1])), opset=11).get()
    assert np.flatnonzero(hot).tolist() == [0]


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("width", [1, 4000])
def test_an_update_out_of_range_is_dropped(either_index, reduction, width):
    indices, expected = np.int64([-1, *FAR]).reshape(-1, 1), np.zeros((4, width), "f2")
    x, updates = device.upload(expected), device.upload(np.ones((len(indices), width), "f2"))
    expected[-1] = 1
    for op, given in ("ScatterND", indices), ("ScatterElements", indices.repeat(width, 1)):
        assert_same_bits(run(op, x, device.upload(given), updates, opset=18, reduction=reduction), expected)


@pytest.mark.parametrize(("dtype", "width"), [("f2", 1), ("f2", 48), ("i1", 35), ("i8", 256)])
def test_crowded_and_lonely_rows_are_reduced(dtype, width):
    """Row 0 has more updates than it can list, and most rows have none. An integer wraps around."""
    rng = np.random.default_rng(3)
    indices = rng.integers(0, 40, (300, 1)) * rng.integers(0, 2, (300, 1))
    for reduction, ufunc in {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}.items():
        choices = [-1, 1] if dtype == "f2" and reduction == "mul" else np.arange(-9, 13, 2)
        x, updates = (rng.choice(choices, (rows, width)).astype(dtype) for rows in (13000 // width + 40, 300))
        y = run("ScatterND", *(scattered(rng, one) for one in (x, indices, updates)), opset=18, reduction=reduction)
        ufunc.at(x, indices[:, 0], updates)
        assert_same_bits(y, x, reduction)


def test_lines_that_share_a_block_keep_their_own_updates(either_index):
    rng = np.random.default_rng(5)
    for shape, count in ((700, 12), 5), ((9, 333, 3), 400):
        x, indices = rng.integers(-9, 9, shape).astype("f2"), rng.integers(0, shape[1], (shape[0], count, *shape[2:]))
        inputs, attributes = [x, indices, np.ones(indices.shape, "f2")], {"axis": 1, "reduction": "add"}
        (expected,) = oracle.answer(make_sample("ScatterElements", "lines", 18, inputs, **attributes)).sample.expected
        assert_same_bits(run("ScatterElements", *map(device.upload, inputs), opset=18, **attributes), expected)


@pytest.mark.parametrize("width", [1, 64])
def test_a_narrow_float_is_rounded_once_and_a_nan_wins(width):
    x, indices = device.upload(np.full((1, width), 2048, "f2")), device.upload(np.zeros((200, 1), "i8"))
    updates = np.ones((200, width), "f2")
    assert (run("ScatterND", x, indices, device.upload(updates), opset=18, reduction="add").get() == 2248).all()
    updates[150] = np.nan
    for reduction in "max", "min":
        assert np.isnan(run("ScatterND", x, indices, device.upload(updates), opset=18, reduction=reduction).get()).all()


def test_a_mean_of_the_largest_integers_is_exact_and_rounds_down():
    x, updates = np.int64([2**63 - 1, -(2**63), -1, 7]), np.int64([2**63 - 1, 2**63 - 2, 1 - 2**63, 0])
    y = run("ScatterElements", *map(device.upload, (x, np.int32([0, 0, 1, 2]), updates)), opset=29, reduction="mean")
    assert y.get().tolist() == [2**63 - 2, -(2**63), -1, 7]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_any_coordinate_samples_within_the_input(mode):
    rng = np.random.default_rng(4)
    for lengths, padding, aligns in [((5, 1), "reflection", 1), ((3, 4), "reflection", 0), ((2, 7), "border", 0)]:
        x = rng.uniform(1, 2, (2, 6, *lengths)).astype("f4")
        grid, attributes = rng.integers(-99, 99, (2, 3, 9, 2)).astype("f4") / 8, {"mode": mode, "align_corners": aligns}
        right = oracle.answer(make_sample("GridSample", "far", 22, [x, grid], padding_mode=padding, **attributes))
        y = run("GridSample", scattered(rng, x), scattered(rng, grid), opset=22, padding_mode=padding, **attributes)
        assert oracle.mismatch(right.sample, [y.get()], right.tolerance) is None
        wild = device.upload(rng.choice(np.float32([np.nan, np.inf, -np.inf, 3e38, -1e20]), grid.shape))
        y = run("GridSample", device.upload(x), wild, opset=22, padding_mode=padding, **attributes)
        assert (y.get() > 0.5).all()


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("op", "inputs", "on_host", "attributes", "message"),
    [
        ("Transpose", [zeros(2, 3)], [], {"perm": [0, 0]}, "must name each axis"),
        ("Tile", [zeros(2, 3)], [[2, -1]], {}, "a count of 0 or more"),
        ("DepthToSpace", [zeros(1, 6, 2, 2)], [], {"blocksize": 2}, "a multiple of 4"),
        ("SpaceToDepth", [zeros(1, 1, 2, 2)], [], {"blocksize": 0}, "must be positive"),
        ("GatherND", [zeros(2), zeros(1, 2, dtype="i8")], [], {}, "too long"),
        ("GatherND", [zeros(2, 3), zeros(3, 1, dtype="i8")], [], {"batch_dims": 1}, "equal batch axes"),
        ("ScatterND", [zeros(2, 3), zeros(1, 1, dtype="i8"), zeros(1, 2)], [], {}, r"must have shape \[1, 3\]"),
        ("ScatterElements", [zeros(2, 3), zeros(1, 4, dtype="i8"), zeros(1, 4)], [], {}, "do not fit"),
        ("Range", [], [0, 1, 0], {}, "never lead"),
        ("Range", [], [0.0, np.inf, 1.0], {}, "never lead"),
        ("Range", [], [0.0, 1e30, 1.0], {}, "too large"),
        ("ConstantOfShape", [], [[2, -1]], {}, "negative length"),
        ("GridSample", [zeros(1, 1, 2, 2), zeros(2, 1, 1, 2)], [], {}, "cannot sample"),
    ],
)
def test_an_invalid_node_is_refused(op, inputs, on_host, attributes, message):
    with pytest.raises(OpgapError, match=message):
        run(op, *map(device.upload, inputs), *on_host, opset=27, **attributes)
