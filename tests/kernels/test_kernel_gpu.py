"""What only real CuPy on a real GPU can show."""

import numpy as np
import pytest

from opgap.errors import OpgapError
from opgap.kernels import run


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
