"""What opgap knows of WebGPU on install. These tests need no plugin and no device."""

from dataclasses import replace

import pytest
from compiled import CHECKOUT
from model_text import parse, save, unary

from opgap import api
from opgap.audit.faults import known, triggers
from opgap.audit.faults.outcomes import Outcome
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.values import ones

INT64, NCHW = {"enableInt64": "1"}, {"preferredLayout": "NCHW"}


def placed(model, options=None):
    found = api.registry(providers=["webgpu", "cpu"], options=options)
    return " ".join(node.placement for node in api.place(model, found, provider="webgpu"))


def test_int64_kernels_need_their_option():
    model = parse("(int64[N] x) => (int64[N] y) { y = Clip(x) }")
    assert [placed(model, options) for options in (None, INT64, {"enableGraphCapture": "1"})] == ["cpu", "gpu", "gpu"]


def test_a_model_below_opset_7_stays_on_the_cpu_unless_the_layout_is_kept(tmp_path):
    model = unary("Relu", opset=6)
    assert (placed(model), placed(model, NCHW), placed(unary("Relu", opset=7))) == ("cpu", "gpu", "gpu")
    (cause,) = api.model(save(model, tmp_path / "m.onnx"), provider="webgpu").models[0].causes
    assert (cause.cause.kind, [remedy.kind for remedy in cause.remedies]) == ("layout", ["option", "opset"])


def test_shape_arithmetic_is_taken_once_the_layout_has_changed():
    model = parse("(float[N] x) => (int64[1] y) { s = Shape(x) y = Add(s, s) }")
    assert (placed(model, INT64), placed(model, INT64 | NCHW)) == ("gpu gpu", "gpu cpu-preferred")


def test_a_recorded_fault_makes_a_gap_one_for_review():
    gaps = api.audit(provider="webgpu", ops=["GlobalMaxPool", "Sin"]).gaps
    verdicts = {gap.op: gap.verdict for gap in gaps if gap.kind == "version"}
    assert (verdicts["Sin"].safe, verdicts["GlobalMaxPool"].safe) == (True, False)
    assert "In the plugin 0.4.0, the kernel raises an error" in verdicts["GlobalMaxPool"].reasons[0]
    assert not any("No conformance run" in note for note in api.audit(CHECKOUT, provider="webgpu").notes)


@pytest.mark.parametrize(("outputs", "remedies"), [("y", ["adapt", "opset", "register"]), ("y, indices", ["kernel"])])
def test_a_fault_of_an_optional_output_withholds_no_remedy_from_a_node_without_it(tmp_path, outputs, remedies):
    model = parse(f"(float[1, 1, 4] x) => (float[1, 1, 3] y) {{ {outputs} = MaxPool <kernel_shape = [2]> (x) }}", 22)
    (cause,) = api.model(save(model, tmp_path / "m.onnx"), provider="webgpu").models[0].causes
    assert [remedy.kind for remedy in cause.remedies] == remedies


def test_an_overflow_that_wgsl_excuses_is_not_safe():
    (gap,) = (gap for gap in api.audit(provider="webgpu", ops=["Asinh"]).gaps if gap.kind == "version")
    assert "gives a wrong result" in gap.verdict.reasons[0]


@pytest.mark.parametrize(
    ("release", "speaking"),
    [("plugin-0.4.1", "plugin-0.4.0"), ("plugin-1.24.0", "plugin-0.5.0"), ("1.30.0.dev", "plugin-0.4.0 plugin-0.5.0")],
)
def test_a_plugins_version_is_not_compared_with_a_wheels(release, speaking):
    assert known.nearest(["plugin-0.4.0", "plugin-0.5.0"], release) == speaking.split()


def test_a_cuda_plugin_is_not_judged_by_the_wheel_that_loads_it():
    wheel = api.registry(providers=["cpu", "cuda"])
    history = api.explain("ReduceMax").steps
    base, new = history[-2].schema, history[-1].schema

    def families(found):
        return {harm.fault.case.family for harm in known.KnownFaults(found, "cuda").harms(base, new)}

    assert families(replace(wheel, plugins={"cuda": "0.1.0"})) > families(wheel)


def test_a_trigger_of_one_provider_excuses_no_fault_of_another():
    node = make_sample("Tile", "plain", 13, [ones(2), ones(1)]).facts
    assert not triggers.may_trigger(node, "webgpu", "plugin-0.4.0", Outcome.ERROR)
    assert triggers.may_trigger(node, "cuda", "1.32.0", Outcome.ERROR)
