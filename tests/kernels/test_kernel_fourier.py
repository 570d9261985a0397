"""DFT and STFT beyond their conformance cases: how few passes they make, and what becomes of cuFFT's handles."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import host_cupy
import host_runtime
import numpy as np
import pytest
from session_models import assert_right, floats, parse

from opgap import runtime
from opgap.errors import OpgapError
from opgap.kernels import device, dispatch, run
from opgap.kernels.selection import make_plan
from opgap.registry import dtypes
from opgap.runtime import cuda
from opgap.runtime.native import nodes
from opgap.runtime.native.encoding import device_input

PLANS_KEPT = 256
SPECTRUM = parse("g (float[B, N, 1] x) => (float[B, ?, 2] y) { y = DFT <onesided = 1> (x) }")
SPECTROGRAM = parse("""g (float[B, 90, 1] x, int64 n) => (float[B, ?, ?, 2] y) <int64 step = {7}, float[?] w> {
    w = HannWindow(n)  y = STFT(x, step, w) }""")


def open_handles():
    gc.collect()
    return host_cupy.load_library("cufft").open_handles()


def spectrum(x):
    bins = np.fft.rfft(x[..., 0])
    return np.stack([bins.real, bins.imag], -1)


@pytest.mark.parametrize(
    ("element", "shape", "attributes", "steps"),
    [
        ("float", (5, 16, 2), {}, "Fft"),
        ("double", (5, 16, 1), {"onesided": 1}, "Fft"),
        ("float", (1, 16, 9, 2), {}, "Fft"),
        ("float", (5, 16, 1), {}, "Fft Launch"),
        ("float", (5, 16, 2), {"inverse": 1}, "Launch Fft"),
        ("float", (5, 16, 2), {"inverse": 1, "onesided": 1}, "Launch Fft"),
        ("float16", (5, 16, 9, 1), {"inverse": 1}, "Launch Fft Launch"),
    ],
)
def test_cufft_uses_the_tensors_themselves_where_it_can(element, shape, attributes, steps):
    plan = make_plan("DFT", 17, [device_input(0, dtypes.BY_NAME[element], shape)], attributes)
    assert " ".join(type(step).__name__ for step in plan.steps) == steps


@pytest.mark.parametrize(
    ("op", "shape", "others", "attributes", "message"),
    [
        ("DFT", (4, 3), [], {}, "a last one of 1 or 2"),
        ("DFT", (4, 2), [None, -1], {}, "axis -1 is not one of"),
        ("DFT", (4, 2), [0], {}, "dft_length must be at least 1"),
        ("DFT", (4, 1), [], {"inverse": 1, "onesided": 1}, "needs a complex input"),
        ("STFT", (1, 8, 1), [0], {}, "frame_step must be at least 1"),
        ("STFT", (1, 8, 1), [1, None, 9], {}, "longer than the signal"),
    ],
)
def test_an_invalid_node_is_refused(host, op, shape, others, attributes, message):
    with pytest.raises(OpgapError, match=message):
        run(op, device.upload(floats(*shape)), *others, opset=20, **attributes)


def test_a_signal_of_two_axes_is_real_and_an_inverse_leaves_its_input_alone(either_index):
    x = floats(2, 12)
    y = run("STFT", device.upload(x), 12, opset=17)
    np.testing.assert_allclose(run("DFT", y, opset=20, inverse=1, onesided=1).get().reshape(x.shape), x, atol=1e-6)
    np.testing.assert_allclose(y.get()[:, 0], spectrum(x[..., None]), atol=1e-5)


def test_a_handle_is_closed_with_its_plan(host):
    before = open_handles()
    for _ in range(2):
        run("DFT", device.upload(floats(3, 8, 2)), opset=20)
    assert open_handles() == before + 1
    dispatch._prepare.cache_clear()
    assert open_handles() == before


def test_a_warm_session_calls_cufft_without_python(anywhere, monkeypatch):
    session, feeds = runtime.session(SPECTROGRAM), {"x": floats(2, 90, 1), "n": np.array(16)}
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"] * 2, ())
    assert_right(session, SPECTROGRAM, feeds)
    monkeypatch.setattr(nodes, "plan", None)
    assert_right(session, SPECTROGRAM, feeds)


def test_the_power_of_a_spectrum_runs_on_a_kernel_and_other_sums_do_not(anywhere):
    model = parse("""g (float[B, 8, 1] x) => (float[B] y) <int64[1] last = {-1}> {
        s = DFT(x)  squares = Mul(s, s)  [power] p = ReduceSum <keepdims = 0> (squares, last)
        [energy] y = ReduceSum <keepdims = 0> (p, last) }""")
    session = runtime.session(model)
    assert {"power", "energy"} & {name for one in session.gaps.closed for name in one.nodes} == {"power"}
    assert_right(session, model, {"x": floats(3, 8, 1)})


def test_threads_share_a_handle(anywhere):
    session = runtime.session(SPECTRUM)

    def work(seed):
        x = floats(4, 64, 1, seed=seed)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], spectrum(x), atol=1e-5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))


def test_a_session_closes_the_handles_that_no_graph_has_captured(on_host, monkeypatch):
    before, session = open_handles(), runtime.session(SPECTRUM)
    with monkeypatch.context() as capturing:
        capturing.setattr(ctypes.c_int.in_dll(host_runtime.driver(), "is_capturing"), "value", 1)
        session.run(None, {"x": floats(1, 4, 1)})
    for batch in range(2, PLANS_KEPT + 9):
        session.run(None, {"x": floats(batch, 4, 1)})
    assert open_handles() == before + PLANS_KEPT + 1
    del session
    assert open_handles() == before


def test_a_cuda_graph_holds_a_transform(on_cuda, gpu):
    session = runtime.session(SPECTRUM, providers=[(cuda.PROVIDER, {"enable_cuda_graph": "1"})])
    x, y, binding = gpu.empty((3, 4099, 1), "f"), gpu.empty((3, 2050, 2), "f"), session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data.ptr)
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data.ptr)
    for seed in range(6):
        x.set(given := floats(*x.shape, seed=seed))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(y.get(), spectrum(given), atol=1e-3)
