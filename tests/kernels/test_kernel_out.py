"""The `out` argument, for every kind of plan."""

import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered, strided

from opgap.errors import OpgapError
from opgap.kernels import PackedArray, device, run
from opgap.kernels.output import contiguous_copy

pytestmark = pytest.mark.usefixtures("xp")

CALLS = {
    "Round": lambda x, **out: run("Round", x, opset=22, **out),
    "Equal": lambda x, **out: run("Equal", x, x, opset=19, **out),
    "Resize": lambda x, **out: run("Resize", x, None, [2] * len(x.shape), opset=19, **out),
    "Unsqueeze": lambda x, **out: run("Unsqueeze", x, [0], opset=21, **out),
}


@pytest.mark.parametrize("op", CALLS)
def test_any_layout_is_filled_and_returned(op, either_index):
    rng = np.random.default_rng(20)
    for shape in [(0, 3), (1,), (5, 7), (3, 4, 33)] * 6:
        x = scattered(rng, rng.normal(0, 9, shape).astype(np.float32))
        # CuPy's own `get` faults on a strided array that is misaligned.
        expected = contiguous_copy(CALLS[op](x)).get()
        out = scattered(rng, random_bits(rng, expected.shape, expected.dtype))
        assert CALLS[op](x, out=out) is out
        assert_same_bits(contiguous_copy(out), expected)


@pytest.mark.parametrize("op", ["Round", "Unsqueeze"])
@pytest.mark.parametrize(("offset", "stride"), [(0, 4), (64, 4), (4 * 4999, -4)])
def test_out_may_overlap_an_input_and_nothing_else_is_written(op, offset, stride):
    host = np.arange(6000, dtype=np.float32) / 4
    memory = device.upload(host)
    x = strided((5000,), host.dtype, memory, 0, (4,))
    expected = CALLS[op](x).get()
    CALLS[op](x, out=strided(expected.shape, host.dtype, memory, offset, (stride,) * expected.ndim))
    np.ndarray((5000,), host.dtype, host, offset, (stride,))[...] = expected.ravel()
    assert_same_bits(memory, host)


def test_a_plain_out_needs_no_allocation(monkeypatch):
    x, out = device.upload(np.array([0.5, 1.5])), device.upload(np.ones(2))
    monkeypatch.setattr(device, "allocator", lambda shape, dtype: pytest.fail)
    assert run("Round", x, opset=22, out=out).get().tolist() == [0, 2]


def test_a_dlpack_out():
    x, out = device.upload(np.array([0.5, 1.5])), device.upload(np.ones(2))
    export = getattr(out, "__dlpack__", lambda: out)
    foreign = SimpleNamespace(__dlpack__=export, __dlpack_device__=out.__dlpack_device__)
    assert run("Round", x, opset=22, out=foreign) is foreign
    assert out.get().tolist() == [0, 2]


def test_an_unfit_out_is_refused():
    x = device.upload(np.ones((2, 3), np.float32))
    for out, message in [
        (np.ones((2, 3), np.float32), "Round-22: out: expected an array on the GPU"),
        (device.upload(np.ones((2, 3))), "out is float64 [2, 3], but the output is float32 [2, 3]"),
        (device.upload(np.ones(6, np.float32)), "out is float32 [6], but"),
        (strided((2, 3), x.dtype, x, 0, (0, 4)), "its elements may overlap"),
        (strided((2, 3), x.dtype, x, 0, (8, 4)), "its elements may overlap"),
    ]:
        with pytest.raises(OpgapError, match=re.escape(message)):
            run("Round", x, opset=22, out=out)


def test_a_view_keeps_its_kind_of_storage():
    host = np.array([[1, -2, 3]], ml_dtypes.int4)
    packed, spread = (upload(np.zeros(3, host.dtype)) for upload in (PackedArray.from_numpy, device.upload))
    for x, fit, unfit in (PackedArray.from_numpy(host), packed, spread), (device.upload(host), spread, packed):
        assert_same_bits(run("Squeeze", x, opset=21, out=fit), host[0])
        with pytest.raises(OpgapError, match="be a PackedArray"):
            run("Squeeze", x, opset=21, out=unfit)


@pytest.mark.parametrize("offset", [0, 1])
def test_a_packed_out_over_a_matrix_of_bytes(offset):
    memory = device.upload(np.full(6, 0xEE, np.uint8))
    out = PackedArray(strided((2, 2), np.uint8, memory, offset, (2, 1)), (7,), ml_dtypes.uint4)
    x, scale = device.upload(np.arange(1, 8, dtype=np.float16)), device.upload(np.ones((), np.float16))
    run("QuantizeLinear", x, scale, opset=21, output_dtype=onnx.TensorProto.UINT4, out=out)
    assert memory.get().tobytes() == b"\xee" * offset + b"\x21\x43\x65\x07" + b"\xee" * (2 - offset)
