"""Bad input gets one clear error. Nothing here is compiled or launched."""

import re
import sys
from types import SimpleNamespace

import host_cupy
import numpy as np
import pytest

from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, UnsupportedError, backend, run, selection
from opgap.kernels.registrations import registrations


def array(*shape, dtype=np.float32):
    return host_cupy.ndarray(shape, dtype)


X = array(1, 2)
INTS = array(2, 3, dtype=np.int32)
TRANSFORM = "coordinate_transformation_mode"


@pytest.fixture(autouse=True)
def no_compiler(fresh_device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    monkeypatch.delattr(host_cupy, "RawModule")


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "message"),
    [
        ("Rund", 22, [X], {}, "unknown operator 'Rund'; did you mean Round"),
        ("Round", 10, [X], {}, "Round does not exist at opset 10; it begins at 11"),
        ("Round", 999, [X], {}, "opset 999 is not one of those"),
        ("Round", "22", [X], {}, "opset '22' is not one of those"),
        ("Round", 22, [], {}, "Round-22: input X is required"),
        ("Round", 22, [X, X], {}, "too many inputs"),
        ("Round", 22, [np.ones(2)], {}, "expected an array on the GPU"),
        ("Round", 21, [INTS], {}, "Round-11: input X is tensor(int32), but must be tensor(double) or"),
        ("Round", 22, [array(2, dtype="M8[s]")], {}, "ONNX has no element type"),
        ("Round", 22, [X], {"digits": 1}, "unknown attribute 'digits'"),
        ("Equal", 10, [X, X], {}, "input A is tensor(float), but must be"),
        ("Equal", 19, [X, INTS], {}, "input B is tensor(int32), but must match the earlier tensor(float)"),
        ("Equal", 19, [X, array(3)], {}, "shapes [1, 2] and [3] do not broadcast"),
        ("Equal", 1, [INTS, array(3, dtype=np.int32)], {}, "broadcast is not set"),
        ("Equal", 1, [INTS, array(2, dtype=np.int32)], {"broadcast": 1}, "does not match [2, 3] at its end"),
        ("Equal", 1, [INTS, array(3, dtype=np.int32)], {"broadcast": 1, "axis": 0}, "at axis 0"),
        ("Squeeze", 13, [X, [1]], {}, "axes [1] of shape [1, 2] are not all of length 1"),
        ("Squeeze", 13, [X, [2]], {}, "must lie in [-2, 1]"),
        ("Squeeze", 1, [X], {"axes": [-2]}, "must lie in [0, 1]"),
        ("Squeeze", 11, [X], {"axes": 0}, "attribute axes must be of type ints"),
        ("Squeeze", 13, [X], {"axes": [0]}, "unknown attribute 'axes'"),
        ("Squeeze", 13, [X, [0.5]], {}, "cannot read input axes"),
        ("Squeeze", 13, [X, np.zeros(1, np.int32)], {}, "must be tensor(int64)"),
        ("Squeeze", 13, [X, np.zeros((1, 1), np.int64)], {}, "axes must be a list"),
        ("Unsqueeze", 11, [X], {}, "attribute axes is required"),
        ("Unsqueeze", 13, [X], {}, "input axes is required"),
        ("Unsqueeze", 13, [X, [0, -4]], {}, "name an axis twice"),
        ("Resize", 19, [X], {}, "exactly one of scales and sizes"),
        ("Resize", 19, [X, None, [1, 1], [1, 1]], {}, "exactly one of scales and sizes"),
        ("Resize", 19, [X, None, [2]], {}, "scales must hold 2 numbers, but its shape is [1]"),
        ("Resize", 19, [X, None, [1, 0]], {}, "must be greater than 0"),
        ("Resize", 19, [X, None, [1, np.nan]], {}, "must be finite"),
        ("Resize", 19, [X, None, [1e30, 1e30]], {}, "is too large"),
        ("Resize", 19, [X, None, [0.5, 1e30]], {}, "is too large"),
        ("Resize", 19, [X, None, None, [1, -1]], {}, "cannot resize lengths [1, 2] to sizes [1, -1]"),
        ("Resize", 19, [array(0), None, None, [1]], {}, "cannot resize lengths [0] to sizes [1]"),
        ("Resize", 19, [X, None, [2]], {"axes": [2]}, "must lie in [-2, 1]"),
        ("Resize", 13, [X, None, [2]], {"axes": [1]}, "unknown attribute 'axes'"),
        ("Resize", 19, [X, None, [1, 1]], {"mode": "area"}, "mode 'area' is not one of nearest, linear, cubic"),
        ("Resize", 10, [X, [1, 1]], {"mode": "cubic"}, "is not one of nearest, linear"),
        ("Resize", 19, [X, None, [1, 1]], {"nearest_mode": "up"}, "nearest_mode 'up' is not one of"),
        ("Resize", 18, [X, None, [1, 1]], {TRANSFORM: "half_pixel_symmetric"}, "is not one of"),
        ("Resize", 13, [X, None, [1, 1]], {TRANSFORM: "tf_half_pixel_for_nn"}, "is not one of"),
        ("Resize", 19, [X, None, [1, 1]], {TRANSFORM: "tf_crop_and_resize"}, "roi must hold 4 numbers"),
    ],
)
def test_an_invalid_node(op, opset, inputs, attributes, message):
    with pytest.raises(OpgapError, match=re.escape(message)) as caught:
        run(op, *inputs, opset=opset, **attributes)
    assert caught.type is OpgapError


def test_a_valid_node_with_no_kernel():
    with pytest.raises(UnsupportedError, match="Abs is unsupported"):
        run("Abs", X, opset=19)


def test_the_table_decides_what_runs(monkeypatch):
    monkeypatch.setattr(
        selection, "registrations", lambda: [kernel for kernel in registrations() if kernel.since != 25]
    )
    assert run("Squeeze", X, opset=24).shape == (2,)
    with pytest.raises(UnsupportedError, match="Squeeze-25"):
        run("Squeeze", X, opset=25)


def test_a_dlpack_array_is_read_in_place():
    foreign = SimpleNamespace(__dlpack__=lambda: X, __dlpack_device__=X.__dlpack_device__)
    assert run("Squeeze", foreign, opset=25).data.ptr == X.data.ptr


def test_an_array_on_another_gpu(monkeypatch):
    monkeypatch.setattr(host_cupy.cuda.runtime, "getDevice", lambda: 1)
    with pytest.raises(OpgapError, match="on GPU 0, but the current GPU is 1"):
        run("Round", X, opset=22)


def test_no_cupy(no_cupy):
    assert not backend.supports_device("CUDA")
    with pytest.raises(UnavailableError, match="need CuPy, but it is not installed"):
        run("Round", X, opset=22)


def failing(*_arguments, **_options):
    raise RuntimeError("the cause")


def test_no_gpu(monkeypatch):
    monkeypatch.setattr(host_cupy.cuda.runtime, "getDeviceCount", failing)
    with pytest.raises(UnavailableError, match=r"need an NVIDIA GPU.*the cause"):
        run("Round", X, opset=22)


def test_no_nvrtc(monkeypatch):
    monkeypatch.setattr(host_cupy, "RawModule", failing, raising=False)
    with pytest.raises(UnavailableError, match=r"cannot compile.*the cause"):
        run("Round", X, opset=22)
