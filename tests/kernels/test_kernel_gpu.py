"""What only real CuPy on a real GPU can show."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from opgap.errors import OpgapError
from opgap.kernels import PackedArray, device, run


def test_a_warm_call_is_captured_on_the_current_stream(gpu):
    """A capture fails if the call waits for the device, and replays only what was put on this stream."""
    with gpu.cuda.Stream(non_blocking=True) as stream:
        x = gpu.zeros((4, 4), np.float32)
        run("Resize", x, None, [2, 2], opset=19)
        stream.begin_capture()
        y = run("Resize", x, None, [2, 2], opset=19)
        graph = stream.end_capture()
        x.fill(5)
        graph.launch(stream)
        assert (y.get() == 5).all()


def test_pytorch_tensors_are_shared(gpu):
    torch = pytest.importorskip("torch")
    x = (torch.arange(12, device="cuda") / 2).to(torch.bfloat16).reshape(3, 4).T
    assert run("Unsqueeze", x, torch.tensor([0]), opset=25).data.ptr == x.data_ptr()
    assert torch.equal(torch.from_dlpack(run("Round", x, opset=22)), x.round())
    with pytest.raises(OpgapError, match="DLPack"):
        run("Round", x.clone().requires_grad_(), opset=22)


def test_every_element_of_a_huge_volume_is_written(gpu):
    x = gpu.random.default_rng(0).integers(0, 255, (1, 131, 127, 127, 129), np.uint8)
    y = run("Resize", x, None, [1, 1, 2, 2, 2], opset=19)
    assert y.size > 2**31
    assert (y.reshape(131, 127, 2, 127, 2, 129, 2) == x.reshape(131, 127, 1, 127, 1, 129, 1)).all()


def test_quantization_is_captured_with_a_strided_out(gpu):
    with gpu.cuda.Stream(non_blocking=True) as stream:
        x, scale, y = gpu.zeros((4, 5), np.float32), gpu.asarray(np.float32(0.5)), gpu.zeros((5, 4), np.float32).T

        def round_trip():
            q = run("QuantizeLinear", x, scale, opset=21, output_dtype=onnx.TensorProto.INT4)
            run("DequantizeLinear", q, scale, opset=21, out=y)

        round_trip()
        stream.begin_capture()
        round_trip()
        graph = stream.end_capture()
        x.fill(1.6)
        graph.launch(stream)
        assert (y.get() == 1.5).all()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"])
def test_pytorch_float8_tensors_are_read_and_written_in_place(gpu, name):
    torch = pytest.importorskip("torch")
    x = torch.linspace(-200, 200, 77, device="cuda", dtype=torch.bfloat16)
    scale = torch.tensor(2, device="cuda", dtype=torch.bfloat16)
    zero, q = (torch.zeros(shape, device="cuda").to(getattr(torch, name)) for shape in [(), x.shape])
    assert run("QuantizeLinear", x, scale, zero, opset=21, out=q) is q
    assert torch.equal(q.float(), (x / 2).to(q.dtype).float())
    assert run("Unsqueeze", q, [0], opset=21).data.ptr == q.data_ptr()
    assert torch.equal(torch.from_dlpack(run("DequantizeLinear", q[::2], scale, opset=21)), q[::2].bfloat16() * 2)


def test_pytorch_holds_an_mx_tensor(gpu):
    torch = pytest.importorskip("torch")
    x = PackedArray(torch.tensor([0x21, 0x7F], device="cuda", dtype=torch.uint8), (4,), ml_dtypes.float4_e2m1fn)
    scale = torch.tensor([127, 129], device="cuda", dtype=torch.uint8).view(torch.float8_e8m0fnu)
    y = run("DequantizeLinear", x, scale, opset=24, axis=0, block_size=2, output_dtype=onnx.TensorProto.FLOAT)
    assert y.tolist() == [0.5, 1, -24, 24]


@pytest.mark.parametrize(("axis", "block"), [(0, 0), (1, 0), (0, 16), (1, 32)])
def test_a_huge_matrix_survives_quantization(gpu, axis, block):
    shape = (2**16 + 1, 2**15 + 3)
    blocks = gpu.arange(shape[axis]) // max(block, 1)
    scale = (2.0 ** (gpu.arange(int(blocks[-1]) + 1) % 5)).astype(np.float16)
    rows, columns = (gpu.asarray(np.random.default_rng(size).integers(0, 16, size, np.uint8)) for size in shape)
    x = (rows[:, None] ^ columns) * gpu.expand_dims(scale[blocks], 1 - axis)
    if block:
        scale = gpu.expand_dims(scale, 1 - axis).repeat(shape[1 - axis], 1 - axis)
    attributes = {"opset": 21, "axis": axis, "block_size": block}
    q = run("QuantizeLinear", x, scale, output_dtype=onnx.TensorProto.UINT4, **attributes)
    assert (run("DequantizeLinear", q, scale, **attributes) == x).all()


def same_fast_and_slow(gpu, x, scale, zero):
    """Whether the reciprocal gives what the division does. A strided scale is what sends a call to the latter."""
    spaced = gpu.ndarray(
        scale.shape,
        scale.dtype,
        gpu.repeat(scale.view(np.uint8).reshape(len(scale), -1), 2, 0).data,
        (2 * scale.itemsize,),
    )
    zero = device.upload(np.full(scale.shape, zero))
    results = (run("QuantizeLinear", x, each, zero, opset=23, axis=0) for each in (scale, spaced))
    return gpu.array_equal(*(y.data if isinstance(y, PackedArray) else y.view(np.uint8) for y in results))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "zero",
    [np.int8(-3), np.uint16(1), *map(np.zeros, [()] * 3, ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])],
    ids=lambda zero: str(zero.dtype),
)
def test_the_reciprocal_is_exact_for_every_16_bit_pair(gpu, dtype, zero):
    codes = gpu.arange(2**16, dtype=np.uint16)
    x = gpu.tile(codes, (2**12, 1)).view(dtype)
    assert all(same_fast_and_slow(gpu, x, scale.view(dtype), zero) for scale in gpu.split(codes, 16))


def test_the_reciprocal_is_exact_around_the_ties_of_every_float32_scale(gpu):
    """Every significand of the scale, every 8-bit tie and some 16-bit ones, and the five nearest inputs."""
    ties = gpu.asarray(np.r_[0:256, np.random.default_rng(33).integers(256, 2**16, 256)] + 0.5, np.float32)
    for codes in gpu.split(gpu.arange(0x3F800000, 0x40000000, dtype=np.int32), 128):
        scale = codes.view(np.float32)
        x = (scale[:, None] * ties).view(np.int32)[..., None] + gpu.arange(-2, 3, dtype=np.int32)
        assert same_fast_and_slow(gpu, x.view(np.float32), scale, np.uint16(0))
