"""Predictions against real sessions."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import onnx
import pytest
from model_text import RandomModel, external, parse, save, shipped, unary
from optimizable import OptimizableModel

from opgap import api
from opgap.audit.models import stand_in
from opgap.audit.models.runtime import Runtime
from opgap.audit.models.verify import verify
from opgap.registry import ceiling

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def runtime_of(registry):
    return Runtime(registry, "cuda", ceiling.choose(registry.opsets, None))


def session_nodes(providers, optimize, data):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = onnxruntime.InferenceSession(data, options, providers, enable_fallback=False)
    except RuntimeError as error:
        return str(error)
    parts = session.get_provider_graph_assignment_info()
    return [(node.name, node.op_type, node.domain, part.ep_name) for part in parts for node in part.get_nodes()]


@pytest.fixture(params=[[CPU], [CUDA, CPU]], ids=["cpu", "gpu"])
def check(request):
    """Verifies a model with the wheel that the shipped snapshot describes. Without CUDA, it has no CUDA kernels."""
    onnxruntime = pytest.importorskip("onnxruntime")
    if f"onnxruntime {onnxruntime.__version__}" != shipped().source:
        pytest.skip(f"needs {shipped().source}")
    if request.param[0] not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu and a GPU")
    kernels = tuple(one for one in shipped().kernels if CUDA in request.param or one.provider == "cpu")
    runtime = runtime_of(replace(shipped(), kernels=kernels))

    def check(model, optimize=False):
        return verify(partial(session_nodes, request.param, optimize), model, replace(runtime, optimizes=optimize))

    return check


@pytest.mark.parametrize(
    ("maker", "optimize", "count"), [(RandomModel, False, 30), (RandomModel, True, 15), (OptimizableModel, True, 80)]
)
def test_random_models_agree_with_a_real_session(check, maker, optimize, count):
    results = {seed: check(maker(seed).proto, optimize) for seed in range(count)}
    # The runtime's optimizer breaks a few valid models.
    loaded = {seed: found for seed, found in results.items() if found.error is None}
    assert len(loaded) >= 0.95 * count if optimize else len(loaded) == count
    assert {seed: found.disagreements for seed, found in loaded.items() if found.disagreements} == {}


def test_missing_weights_stay_constants_in_a_default_session(check):
    model = parse("(float[N] x) => (float[?] y) { a = Relu(x) c = Neg(w) m = Mul(a, scale) y = Add(m, c) }")
    model.graph.initializer.extend(external(name, onnx.TensorProto.FLOAT, [1]) for name in ("w", "scale"))
    found = check(model, optimize=True)
    assert (found.observed[1], found.disagreements) == ("removed", ())


@pytest.mark.parametrize("room", [2**30, 100])
def test_a_model_without_its_weights_can_be_verified(check, monkeypatch, room):
    monkeypatch.setattr(stand_in, "_MAX_ZEROS", room)
    model = parse("(float[N] x) => (float[?] y) { s = Shape(x) a = Gather(w, s) y = Slice(a, s, s, axis, step) }")
    model.graph.initializer.append(external("w", onnx.TensorProto.FLOAT, [1000]))
    model.graph.initializer.extend(external(name, onnx.TensorProto.INT64, [1]) for name in ("axis", "step"))
    found = check(model)
    assert (found.compared, found.disagreements) == (3, ())


def test_a_disagreement_is_reported_by_the_nodes_own_name(opgap, monkeypatch, tmp_path):
    def everything_on_the_cpu(data, target, options, optimize):
        return [(node.name, node.op_type, "", CPU) for node in onnx.ModelProto.FromString(data).graph.node]

    monkeypatch.setattr("opgap.conformance.placement.observe", everything_on_the_cpu)
    file = save(parse("(float[N] x) => (float[N] y) { [twin] a = Relu(x) [twin] y = Acos(a) }"), tmp_path / "m.onnx")
    (wrong,) = api.model(file, verify=True).models[0].verification.disagreements
    assert (wrong.name, wrong.op, wrong.predicted, wrong.observed) == ("twin", "Relu", "gpu", "cpu")
    done = opgap("model", file, "--verify")
    assert (done.status, "1 of 2 placements agree" in done.out) == (1, True)


@pytest.mark.parametrize(("opset", "disagreements"), [(18, 1), (99, 0)])
def test_a_session_that_fails_agrees_only_with_a_model_that_will_not_load(opset, disagreements):
    found = verify(lambda data: "no", unary("Relu", opset=opset), runtime_of(shipped()))
    assert (len(found.disagreements), found.error) == (disagreements, "no")


def test_verifying_without_a_gpu_is_an_error(opgap, tmp_path):
    if find_spec("onnxruntime") and CUDA in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("onnxruntime-gpu is installed")
    done = opgap("model", save(unary("Relu"), tmp_path / "m.onnx"), "--verify")
    assert (done.status, done.out, "onnxruntime-gpu" in done.err) == (2, "", True)
