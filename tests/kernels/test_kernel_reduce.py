"""The family of reductions: every kind of pass, every reducer, and the values that are hard to get right."""

import re
from fractions import Fraction

import numpy as np
import pytest
from kernel_arrays import assert_same_bits, scattered, strided
from kernel_samples import REDUCTIONS_ALIKE, conformance_cases

from opgap.errors import OpgapError
from opgap.kernels import backend, device, run
from opgap.kernels.plan import Launch, Slot
from opgap.kernels.planning import Tensor
from opgap.kernels.selection import make_plan

IN_FLOAT = re.compile(r"^edge_[^-]*(-v\d+)?$|^sweep_.*-float(-|$)")
INF, NAN = np.inf, np.nan

# The last of each names the kernels that a float32 tensor gets, with the number of passes.
SHAPES = [
    ((700, 3), [1], "Tiles"),
    ((300, 5, 3), [1], "Tiles"),
    ((70, 64), [1], "Rows"),
    ((9, 131), [1], "Rows"),
    ((3, 2051), [1], "Rows"),
    ((2, 20_001), [1], "Rows Columns"),
    ((3, 21, 200), [1], "Columns"),
    ((2, 300, 33), [1], "Columns"),
    ((5001, 3), [0], "Columns Columns"),
    ((2, 1200, 16), [1], "Columns Columns"),
    ((5, 3, 3, 3), [0, 2, 3], "Tiles Columns"),
    ((2, 3, 4, 5, 6), [0, 2, 4], "Tiles Columns Columns"),
]


def of_rows(op, rows, dtype=np.float32, **attributes):
    x = device.upload(np.array(rows, dtype))
    axes = {"axis": 1} if op.startswith("Arg") else {"axes": [1]}
    return run(op, x, opset=13, keepdims=0, **axes, **attributes).get()


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("op", REDUCTIONS_ALIKE)
def test_the_newest_version_passes_its_cases_in_float(op):
    for case in conformance_cases(op, IN_FLOAT.search, newest_only=True):
        assert case.mismatch(list(backend.run_model(case.model, case.sample.inputs))) is None, case.name


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize(("shape", "axes", "kernels"), SHAPES)
def test_every_kind_of_pass_sees_each_element_once(shape, axes, kernels):
    """Sums of whole numbers are exact, and many ties tell the first position from the last."""
    rng = np.random.default_rng(0)
    x = rng.integers(1, 50, shape).astype(np.float32)
    plan = make_plan("ReduceSum", 11, [Tensor(Slot("input"), x.dtype, shape, x.strides)], {"axes": axes})
    assert [re.match(r"Reduce(\w+)Kernel", step.kernel)[1] for step in plan.steps] == kernels.split()
    for each in device.upload(x), scattered(rng, x):
        assert_same_bits(run("ReduceSum", each, axes, opset=13, keepdims=0), x.sum(tuple(axes)))
        first, last = (run("ArgMax", each, opset=13, axis=axes[0], select_last_index=flag) for flag in (0, 1))
        assert_same_bits(first, x.argmax(axes[0], keepdims=True))
        assert_same_bits(last, shape[axes[0]] - 1 - np.flip(x, axes[0]).argmax(axes[0], keepdims=True))


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize(("shape", "axes", "_"), SHAPES)
def test_lines_far_from_zero_keep_their_digits(shape, axes, _):
    x = (np.random.default_rng(0).normal(size=shape) + 1e5).astype(np.float32)
    deviation = x - x.mean(tuple(axes), np.float64, keepdims=True)
    y = run("MeanVarianceNormalization", device.upload(x), opset=13, axes=axes)
    np.testing.assert_allclose(y.get(), deviation / deviation.std(tuple(axes), keepdims=True), atol=1e-5)


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2]])
def test_a_transposed_tensor_is_read_where_it_is(axes):
    host = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    x = host.transpose(2, 0, 1)
    plan = make_plan("ReduceSum", 11, [Tensor(Slot("input"), x.dtype, x.shape, x.strides)], {"axes": axes})
    assert isinstance(plan.steps[0], Launch)
    assert plan.steps[0].kernel.startswith("Reduce")
    y = run("ReduceSum", strided(x.shape, x.dtype, device.upload(host), 0, x.strides), axes, opset=13)
    assert_same_bits(y, x.sum(tuple(axes), keepdims=True))


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize(
    ("op", "rows", "expected"),
    [
        ("ReduceMean", [[3e38, 3e38, 3e38], [INF, 1, 1], [INF, -INF, 1]], [3e38, INF, NAN]),
        ("ReduceMean", [[]], [NAN]),
        ("ReduceL2", [[3e30, -4e30], [3 * 2.0**-140, 2.0**-138], [-INF, 1], [NAN, 1]], [5e30, 5 * 2.0**-140, INF, NAN]),
        ("ReduceProd", [[1e30, 1e30, 1e-30, 1e-29], [1e30, 1e30, 1e30, 0], [INF, 1, 1, 0]], [10, 0, NAN]),
        ("ReduceLogSumExp", [[INF, INF], [-1e30, -1e30], [NAN, INF], [-INF, NAN]], [INF, -1e30, NAN, NAN]),
        ("ReduceLogSumExp", [[]], [-INF]),
        ("ReduceLogSum", [[]], [-INF]),
        ("ReduceMax", [[0, 1e-45, -1], [1, NAN, 2]], [1e-45, NAN]),
        ("ReduceMin", [[]], [INF]),
        ("ArgMax", [[NAN, 1, 2], [1, NAN, 2], [-INF, NAN, NAN], [0, 1e-45, 0]], [0, 2, 0, 1]),
    ],
)
def test_values_at_the_ends_of_the_range(op, rows, expected):
    np.testing.assert_allclose(of_rows(op, rows), np.float32(expected), rtol=1e-6)


@pytest.mark.usefixtures("xp")
@pytest.mark.parametrize("p", [0.25, 3, 500])
def test_no_power_of_a_norm_overflows(p):
    x = np.array([[[1e30, -1e30, 0], [0, 0, 0], [1, INF, INF], [0, NAN, 0]]], np.float32)
    y = run("GlobalLpPool", device.upload(x), opset=1, p=float(p))
    np.testing.assert_allclose(y.get().ravel(), [1e30 * 2 ** (1 / p), 0, INF, NAN], rtol=1e-6)


@pytest.mark.usefixtures("xp")
def test_an_integer_mean_is_exact_where_the_sum_wraps():
    rows = np.random.default_rng(0).integers(2**62, 2**63, (6, 131)) * np.array([[1], [-1]] * 3)
    rows[4:] >>= 30
    means = [int(Fraction(sum(row), len(row))) for row in rows.tolist()]
    assert of_rows("ReduceMean", rows, np.int64).tolist() == means
    assert_same_bits(of_rows("ReduceL1", rows, np.int64), abs(rows).sum(1))
    assert_same_bits(of_rows("ReduceSumSquare", rows, np.int64), (rows * rows).sum(1))


@pytest.mark.parametrize(
    ("op", "shape", "attributes", "message"),
    [
        ("ReduceMax", (2, 3), {"axes": [2]}, r"must lie in \[-2, 1\]"),
        ("ReduceMax", (2, 3), {"axes": [1, -1]}, "name an axis twice"),
        ("ArgMax", (), {}, "it is a scalar"),
        ("ArgMin", (0, 3), {}, "axis 0 has no elements"),
        ("GlobalMaxPool", (3,), {}, "a batch axis and a channel axis"),
        ("GlobalLpPool", (1, 1, 3), {"p": 0}, "p must be positive"),
        ("LpNormalization", (3,), {"p": 3}, "p must be 1 or 2"),
        ("MeanVarianceNormalization", (2, 3), {}, r"axes \[0, 2, 3\] must lie in"),
    ],
)
def test_an_invalid_node_is_refused(host, op, shape, attributes, message):
    with pytest.raises(OpgapError, match=message):
        run(op, device.upload(np.ones(shape, np.float32)), opset=13, **attributes)


@pytest.mark.parametrize(("shape", "axis"), [((-1,), 0), ((3, -1), 1), ((-1, 3), 0), ((3, -1), 0), ((-1, 3), 1)])
def test_a_huge_tensor(gpu, shape, axis):
    x = gpu.zeros(3 * (2**31 // 3 + 999), np.int8).reshape(shape)
    x[(-1,) * x.ndim] = 5
    largest = run("ReduceMax", x, [axis], opset=20).ravel()
    assert (largest[-1].item(), largest[:-1].any().item()) == (5, False)
    assert run("ArgMax", x, opset=13, axis=axis).ravel()[-1].item() == x.shape[axis] - 1


def test_a_long_sum_is_accurate_and_repeats_exactly(gpu):
    x = gpu.random.default_rng(0).random(2**26, np.float32)
    first, *others = (run("ReduceSum", x, opset=13).item() for _ in range(5))
    assert first == pytest.approx(x.sum(dtype=np.float64).item(), 1e-6)
    assert set(others) == {first}
