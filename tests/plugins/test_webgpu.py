"""The released WebGPU plugin, on a GPU or on software Vulkan. docs/plugins.md has the recipe."""

import sys
from contextlib import closing

import pytest
from model_text import RandomModel, parse, save, unary
from optimizable import OptimizableModel

from opgap import api
from opgap.audit.faults import record
from opgap.audit.models.runtime import Runtime
from opgap.audit.models.verify import verify
from opgap.conformance import conform
from opgap.conformance.targets import open_target
from opgap.kernels import UnavailableError
from opgap.registry import ceiling

wheel = pytest.importorskip("onnxruntime_ep_webgpu", reason="needs opgap's extra `webgpu`")

INT64 = {"enableInt64": "1"}


@pytest.fixture(scope="module", autouse=True)
def target():
    try:
        opened = open_target("ort-webgpu", [], None, 60)
    except UnavailableError as error:
        pytest.skip(str(error))
    with closing(opened):
        yield opened


@pytest.fixture
def shipped(target):
    found = api.registry(providers=["webgpu", "cpu"])
    if (target.registry.plugins, target.registry.release) != (found.plugins, found.release):
        pytest.skip(f"needs {found.source} and the plugin {found.plugins['webgpu']}")
    return found


def run(ops, names, **options):
    return {case.name: case for case in conform(ops, target="ort-webgpu", names=names, jobs=1, **options).cases}


def test_the_shipped_snapshot_is_the_librarys(shipped):
    def contents(found):
        kernels = (*found.kernels, *found.inactive)
        return found.options, {(one, one.cpu_memory) for one in kernels if one.provider == "webgpu"}

    assert contents(api.registry(wheel.get_library_path())) == contents(shipped)


def test_an_old_version_runs_at_an_opset_that_the_provider_gets():
    found = run(["Elu", "Conv"], ["test_elu-v6", "test_basic_conv_with_padding-v1"])
    assert [(case.status, case.predicted) for case in found.values()] == [("pass", "gpu")] * 2


def test_an_option_turns_kernels_on(opgap):
    assert run(["Add"], ["test_add-v14-int64"], options=INT64)["test_add-v14-int64"].status == "pass"
    done = opgap("conform", "Add", "--target", "ort-webgpu", "--option", "enableInt46=1")
    assert (done.status, "did you mean enableInt64" in done.err) == (2, True)


def test_the_recorded_faults_still_fail(shipped):
    faults = record.shipped_run("webgpu", record.plugin_release(shipped.plugins["webgpu"])).faults
    some = {
        fault.case.op: fault for fault in faults if fault.case.op in ("Conv", "GRU", "Pad") and not fault.case.is_sweep
    }
    found = run(some, [fault.case.name for fault in some.values()])
    outcomes = {case.op: case.outcome for case in found.values() if "this device has no" not in case.reason}
    assert outcomes
    assert outcomes.items() <= {op: fault.outcome for op, fault in some.items()}.items()


def test_predictions_agree_with_a_real_session(target):
    runtime = Runtime(target.registry, "webgpu", ceiling.choose(target.registry.opsets, None))
    pooled = parse("(float[1,2,4,4] x) => (int64[4] y) { a = GlobalMaxPool(x) b = Transpose(a) y = Shape(b) }")
    for model in (pooled, unary("Relu", opset=6), *(RandomModel(seed).proto for seed in range(30))):
        found = verify(lambda data: target.ask({"model": data})["nodes"], model, runtime)
        assert (found.compared > 0, found.disagreements) == (True, ())


def test_predictions_agree_with_a_default_session(target):
    runtime = Runtime(target.registry, "webgpu", ceiling.choose(target.registry.opsets, None), optimizes=True)
    for seed in range(40):
        model = (RandomModel if seed < 10 else OptimizableModel)(seed).proto
        found = verify(lambda data: target.ask({"model": data, "optimize": True})["nodes"], model, runtime)
        assert (found.compared > 0, found.disagreements) == (True, ()), seed


def test_verify_passes_its_options_to_the_session(opgap, tmp_path):
    file = save(parse("(int64[N] x) => (int64[N] y) { y = Add(x, x) }"), tmp_path / "m.onnx")
    for options, place in ({}, "cpu"), (INT64, "gpu"):
        (found,) = api.model(file, "installed", provider="webgpu", verify=True, options=options).models
        assert (found.verification.observed, found.verification.disagreements) == ((place,), ())


def test_a_machine_with_no_driver_gets_one_clear_error(opgap, monkeypatch, tmp_path):
    if sys.platform != "linux":
        pytest.skip("only Linux's adapters come from Vulkan alone")
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    done = opgap("audit", wheel.get_library_path())
    assert (done.status, done.out, "software Vulkan" in done.err) == (2, "", True)
