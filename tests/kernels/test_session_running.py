"""How the native operators behave while a session runs."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host_runtime
import numpy as np
import pytest
from session_models import ATAN, assert_right, floats, parse

from opgap import runtime
from opgap.kernels import device, use_folder
from opgap.runtime import cuda
from opgap.runtime.native import nodes

onnxruntime = pytest.importorskip("onnxruntime")

PLANS_KEPT = 256
CHAIN = parse("""g (float[N, M] x) => (float[N, M] y, uint8[N, M] q) {
    a = Atan(x)  n = Neg(a)  y = Sinh(n)  q, scale, zero = DynamicQuantizeLinear(x) }""")


@pytest.fixture
def planned(monkeypatch):
    """Lists the keys for which C has called Python."""
    keys, plan = [], nodes.plan
    monkeypatch.setattr(nodes, "plan", lambda description, key: keys.append(key) or plan(description, key))
    return keys


def test_python_runs_only_when_a_plan_is_new(anywhere, planned):
    session = runtime.session(ATAN)
    planned.clear()
    for length in (3, 0, 3, 1000, 0, 3, 1000):
        assert_right(session, ATAN, {"x": floats(length)})
    assert len(planned) == 3


def test_a_node_keeps_only_its_latest_plans(anywhere, planned):
    session, x = runtime.session(ATAN), floats(PLANS_KEPT + 1)
    for length in (*range(PLANS_KEPT), 0, PLANS_KEPT):
        session.run(None, {"x": x[:length]})
    planned.clear()
    session.run(None, {"x": x[:0]})
    assert not planned
    assert_right(session, ATAN, {"x": x[:1]})
    assert len(planned) == 1


def test_threads_and_sessions_with_changing_shapes(anywhere):
    shared = runtime.session(CHAIN)

    def work(seed):
        session = shared if seed % 2 else runtime.session(CHAIN)
        for rows, columns in np.random.default_rng(seed).integers(1, 24, (30, 2)):
            x = floats(rows, columns, seed=seed)
            np.testing.assert_allclose(session.run(["y", "q"], {"x": x})[0], np.sinh(-np.arctan(x)), atol=1e-6)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_the_runtimes_own_threads(anywhere):
    options = onnxruntime.SessionOptions()
    options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    assert_right(runtime.session(CHAIN, options), CHAIN, {"x": floats(9, 9)})


def test_many_inputs_and_axes(anywhere):
    names = [f"x{number}" for number in range(70)]
    shape = (2, *[1] * 10, 3)
    declared = ", ".join(f"float{list(shape)} {name}" for name in names)
    model = parse(f"g ({declared}) => (float{list(shape)} y) {{ y = Mean({', '.join(names)}) }}")
    assert_right(runtime.session(model), model, {name: floats(*shape, seed=n) for n, name in enumerate(names)})


@pytest.mark.parametrize(("source", "target"), [(0, 64), (1, 64), (0, 65), (0, 0), (4, 0), (0, 4)])
def test_io_binding_takes_any_address(anywhere, source, target):
    model = parse('g (float[40] x) => (float[40] y) <int64[2] p = {3, -3}> { y = Pad <mode = "edge"> (x, p) }')
    session, before = runtime.session(model, replace=["Pad"]), floats(128)
    memory, binding = device.upload(before), session.io_binding()
    binding.bind_input("x", cuda.DEVICE, 0, np.float32, [40], memory.data.ptr + 4 * source)
    binding.bind_output("y", cuda.DEVICE, 0, np.float32, [40], memory.data.ptr + 4 * target)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    wanted = before.copy()
    wanted[target : target + 40] = np.pad(before[source : source + 37], (3, 0), "edge")
    np.testing.assert_array_equal(device.download(memory), wanted)


def test_a_view_copies_nothing_within_a_model(on_host):
    model = parse("g (float[2, 1] x) => (float[2] y) { a = Neg(x)  s = Squeeze(a)  y = Abs(s) }")
    session = runtime.session(model, replace=["Squeeze"])
    copies = host_runtime.counted("copies")
    assert_right(session, model, {"x": floats(2, 1)})
    assert ([one.kind for one in session.gaps.closed], host_runtime.counted("copies")) == (["kernel"], copies)


def test_each_run_of_dropout_has_a_new_mask(anywhere):
    model = parse("""g (float[256] x) => (float[256] y) <float r = {0.5}, bool t = {1}> { y = Dropout(x, r, t) }""")
    session, x = runtime.session(model, replace=["Dropout"]), np.ones(256, np.float32)
    first, second = (session.run(None, {"x": x})[0] for _ in range(2))
    assert set(first) == set(second) == {0, 2}
    assert not np.array_equal(first, second)


def test_an_invalid_node_is_an_exception_after_which_the_session_works(anywhere):
    model = parse("g (float[2, 3] x, int64 axis) => (float[2, 3] y) { y = CumProd(x, axis) }", opset=26)
    session = runtime.session(model)
    with pytest.raises(Exception, match=r"CumProd node.*opgap: axes \[5\] must lie in"):
        session.run(None, {"x": floats(2, 3), "axis": np.array(5)})
    assert_right(session, model, {"x": floats(2, 3), "axis": np.array(1)})


def test_an_interrupted_planner_is_an_exception(anywhere, monkeypatch):
    session = runtime.session(ATAN)

    def interrupt(description, key):
        raise KeyboardInterrupt

    monkeypatch.setattr(nodes, "plan", interrupt)
    with pytest.raises(Exception, match="KeyboardInterrupt"):
        session.run(None, {"x": floats(3)})


def test_one_sessionoptions_serves_many_sessions_and_leaves_stock_ones_alone(on_host):
    options = onnxruntime.SessionOptions()
    first, second = runtime.session(ATAN, options), runtime.session(CHAIN, options)
    stock = onnxruntime.InferenceSession(ATAN.SerializeToString(), options)
    copied = runtime.session(ATAN, first.get_session_options())
    del options
    gc.collect()
    for session, wanted in ((first, 1), (stock, 0), (copied, 1)):
        launches = host_runtime.counted("launches")
        assert_right(session, ATAN, {"x": floats(4)})
        assert host_runtime.counted("launches") == launches + wanted
    assert_right(second, CHAIN, {"x": floats(4, 4)})


def test_new_providers_keep_the_gaps_closed(on_host):
    session = runtime.session(ATAN)
    session.set_providers([cuda.PROVIDER], [{}])
    launches = host_runtime.counted("launches")
    assert_right(session, ATAN, {"x": floats(4)})
    assert host_runtime.counted("launches") == launches + 1


def test_a_users_own_kernel_runs_in_a_model(anywhere, tmp_path):
    runtime.session(ATAN)  # The default domain is then made without the new operator.
    (tmp_path / "Softsign.cuh").write_text(
        "// Softsign, up to schema version 22.\n"
        "struct SoftsignFunction { template <class T> __device__ T operator()(T x) const { return x + 7; } };"
    )
    model = parse("g (float[N] x) => (float[N] y) { y = Softsign(x) }")
    use_folder(tmp_path)
    try:
        (y,) = runtime.session(model, replace=["Softsign"]).run(None, {"x": floats(3)})
    finally:
        use_folder(None)
    np.testing.assert_allclose(y, floats(3) + 7)


EXITING = """
import sys, numpy
if sys.argv[1] == "cpu":
    import host_cupy, host_runtime
    sys.modules["cupy"] = host_cupy
    host_runtime.install()
from session_models import ATAN
from opgap import runtime
session = runtime.session(ATAN)
session.itself = session
print(session.run(None, {"x": numpy.zeros(2, "f")})[0])
"""


def test_the_process_exits_cleanly_with_a_session_alive(anywhere):
    folders = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    done = subprocess.run([sys.executable, "-c", EXITING, cuda.DEVICE], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["[0. 0.]"]), done.stderr


@pytest.mark.parametrize("has_graph", [False, True])
def test_a_users_stream_and_a_cuda_graph(on_cuda, gpu, planned, has_graph):
    stream = gpu.cuda.Stream(non_blocking=True)
    provider = (cuda.PROVIDER, {"user_compute_stream": str(stream.ptr), "enable_cuda_graph": str(int(has_graph))})
    session = runtime.session(CHAIN, providers=[provider])
    x, y, q = gpu.empty((50, 40), np.float32), gpu.empty((50, 40), np.float32), gpu.empty((50, 40), np.uint8)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data.ptr)
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data.ptr)
    binding.bind_output("q", "cuda", 0, np.uint8, q.shape, q.data.ptr)
    planned.clear()
    for seed in range(6):
        x.set(given := floats(50, 40, seed=seed), stream)
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(y.get(stream), np.sinh(-np.arctan(given)), atol=1e-6)
    assert len(planned) == 3


def test_with_nhwc_on_cuda(on_cuda):
    model = parse("""g (float[1, 2, H, W] x) => (float[1, 2, ?, ?] y) <float[2, 2, 1, 1] w = {1, 2, 3, 4}> {
        c = Conv(x, w)  y = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (c) }""")
    session = runtime.session(model, providers=[(cuda.PROVIDER, {"prefer_nhwc": "1", "use_tf32": "0"})])
    assert_right(session, model, {"x": floats(1, 2, 2, 4)})
