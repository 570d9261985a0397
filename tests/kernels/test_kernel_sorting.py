"""NonZero and Unique beyond their conformance cases: the radix sort, and outputs whose length the data decides."""

import host_runtime
import numpy as np
import pytest
from kernel_arrays import assert_same_bits
from session_models import assert_right, parse

from opgap import runtime
from opgap.errors import OpgapError
from opgap.kernels import device, run
from opgap.kernels.ops.sorting import sort


@pytest.fixture(autouse=True)
def by_digits_sooner(monkeypatch):
    monkeypatch.setattr(sort, "_MOST_MERGED", 2000)


@pytest.mark.parametrize("bits", [0, 0xFF00, 0x7F0000FF, 0x8000FFFF])
def test_the_sort_skips_any_bytes_in_which_no_keys_differ(either_index, bits):
    x = (np.random.default_rng(0).integers(2**32, size=2100, dtype=np.uint32) & bits).view(np.int32)
    outputs = run("Unique", device.upload(x), opset=11, outputs=4)
    for got, wanted in zip(outputs, np.unique(x, True, True, True), strict=True):
        np.testing.assert_array_equal(got.get(), wanted, strict=True)


@pytest.mark.parametrize("copies", [1, 400])
def test_zeros_are_equal_and_nans_come_last(xp, copies):
    x = np.tile(np.float32([-np.nan, -0.0, 1e-45, 0, np.nan, -np.inf]), copies)
    assert_same_bits(run("Unique", device.upload(x), opset=11).get(), x[[5, 1, 2, 0]], copies)


def test_a_scalar_has_no_coordinates_and_out_is_refused(xp):
    x = device.upload(np.float32(3))
    assert run("NonZero", x, opset=13).shape == (0, 1)
    with pytest.raises(OpgapError, match="the data decides"):
        run("NonZero", x, opset=13, out=device.empty((0, 1), np.dtype(np.int64)))


def test_a_session_sizes_the_outputs_anew_in_each_run(anywhere):
    model = parse("""g (float[N, 2] x) => (float[?, 2] y, int64[N] inverse, int64[?] counts, int64[2, ?] at) {
        y, , inverse, counts = Unique <axis = 0, sorted = 0> (x)  at = NonZero(y) }""")
    session = runtime.session(model, replace=["NonZero"])
    assert [one.kind for one in session.gaps.closed] == ["kernel"] * 2
    for rows, y, inverse in [
        ([[5, 0], [1, 2], [5, 0]], [[5, 0], [1, 2]], [0, 1, 0]),
        ([[0, 0]] * 3, [[0, 0]], [0, 0, 0]),
        ([], [], []),
    ]:
        outputs = session.run(None, {"x": np.float32(rows).reshape(-1, 2)})
        at = np.argwhere(np.reshape(y, (-1, 2))).T.tolist()
        assert [one.tolist() for one in outputs] == [y, inverse, np.bincount(np.int64(inverse)).tolist(), at]


def test_a_session_waits_once_and_copies_only_the_length(on_host):
    model = parse("g (float[N] x) => (float[?] y, int64[?] first) { y, first = Unique(x) }")
    session = runtime.session(model)
    before = [host_runtime.counted(name) for name in ("waits", "copies")]
    assert_right(session, model, {"x": np.float32([3, 1, 3])})
    assert [host_runtime.counted(name) - 1 for name in ("waits", "copies")] == before
