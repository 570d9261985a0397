"""Contrib operators in `audit` and `explain`."""

import json
from dataclasses import replace

import pytest
from compiled import CHECKOUT
from trees import kernel, registry

from opgap import api
from opgap.audit import run
from opgap.registry import ceiling, runtime_schemas

MICROSOFT = "com.microsoft"


@pytest.mark.parametrize(
    ("name", "domain", "op"),
    [
        ("fastgelu", MICROSOFT, "FastGelu"),
        ("Gelu", "ai.onnx", "Gelu"),
        ("com.microsoft.Gelu", MICROSOFT, "Gelu"),
        ("COM.MICROSOFT::gelu", MICROSOFT, "Gelu"),
        ("ai.onnx.ml.Scaler", "ai.onnx.ml", "Scaler"),
        ("SimplifiedLayerNormalization", "ai.onnx", "SimplifiedLayerNormalization"),
    ],
)
def test_a_bare_name_means_the_standard_operator_if_there_is_one(name, domain, op):
    assert runtime_schemas.find_operator(name) == (domain, op)


def gaps(*kernels, contrib):
    found = registry(*(replace(one, domain=MICROSOFT) for one in kernels))
    audit = run.audit(found, ceiling.choose(found.opsets, None), "cuda", "cpu", ["FastGelu"], contrib=contrib)
    return [(gap.kind, gap.effect, gap.types) for gap in audit.gaps]


def test_types_are_held_against_the_cpu_or_on_request_against_the_schema():
    kernels = kernel("cuda", "FastGelu", "1+", T="float float16 bfloat16"), kernel("cpu", "FastGelu", "1+", T="float")
    assert gaps(*kernels, contrib="named") == []
    assert gaps(*kernels, contrib="all") == [("type", "expanded", {"T": {"tensor(double)"}})]
    assert gaps(kernels[1], contrib="named") == [("operator", "cpu", {})]


def test_a_kernel_that_does_not_fit_the_recorded_schema_is_unknown():
    assert gaps(kernel("cuda", "FastGelu", "1+", Other="float"), contrib="all") == [("type", "unknown", {})]


def test_the_option_adds_contrib_gaps_and_changes_no_other(opgap, tmp_path):
    plain, extended = api.audit(provider="webgpu").gaps, api.audit(provider="webgpu", contrib=True).gaps
    added = [gap for gap in extended if runtime_schemas.is_contrib(gap.domain, gap.op)]
    assert [gap for gap in extended if gap not in added] == list(plain)
    assert {(gap.kind, gap.priority) for gap in added} == {("operator", "P3"), ("type", "P3")}
    opgap("audit", "--contrib", "--format", "json", "--output", baseline := tmp_path / "gaps.json")
    assert "0 gaps not in the baseline" in opgap("audit", "--contrib", "--baseline", baseline).out


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_a_report_tells_two_operators_of_one_name_apart(opgap, form):
    done = opgap("audit", "--op", "Attention", "--op", "com.microsoft.Attention", "-p", "webgpu", "--format", form)
    assert (done.status, "com.microsoft.Attention" in done.out) == (0, True)


def test_explain_shows_who_serves_a_contrib_operator(opgap):
    document = json.loads(opgap("explain", "MatMulNBits", "-p", "webgpu", "--format", "json").out)
    (version,) = document["versions"]
    assert (document["domain"], {one["provider"] for one in version["kernels"]}) == (MICROSOFT, {"cpu", "webgpu"})


def test_another_source_is_told_whose_schemas_these_are_and_register_takes_none(opgap):
    assert runtime_schemas.release() in " ".join(api.audit(CHECKOUT, ops=["FastGelu"]).notes)
    assert opgap("register", CHECKOUT, "FastGelu").status == 2
