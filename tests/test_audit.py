"""Gaps, what they do to a model, their priorities, and the ceiling up to which they count."""

from dataclasses import replace

import onnx
import pytest
from compiled import CHECKOUT
from trees import kernel, registry, tensors

from opgap import api
from opgap.audit import compare, run
from opgap.registry import ceiling, schemas
from opgap.registry.model import ONNX, ONNX_ML

NEWEST = schemas.newest_opsets()[ONNX]


def gaps(op, *kernels, against="cpu", **options):
    found = registry(*kernels, **options)
    return run.audit(found, ceiling.choose(found.opsets, None), "cuda", against, [op]).gaps


def outline(found):
    return [(gap.kind, gap.versions, gap.effect, gap.priority) for gap in found]


def version_gaps(audit):
    return {gap.op: gap.versions for gap in audit.gaps if gap.kind == "version"}


def test_the_version_gaps_of_the_fixture():
    assert version_gaps(api.audit(CHECKOUT)) == {
        "Equal": [19],
        "GlobalAveragePool": [22],
        "If": [21, 23, 24, 25],
        "MaxPool": [22],
        "QuantizeLinear": [23, 24, 25],
        "ReduceMax": [20],
        "Resize": [19],
        "Round": [22],
        "Sin": [22],
        "Squeeze": [24, 25],
        "Unsqueeze": [24, 25],
    }
    assert version_gaps(api.audit(CHECKOUT, provider="cpu")) == {"Softplus": [22]}
    assert version_gaps(api.audit(CHECKOUT, provider="acme")) == {"Relu": [14]}


def test_a_version_gap_has_a_verdict_and_a_place():
    by_op = {gap.op: gap for gap in api.audit(CHECKOUT).gaps if gap.kind == "version"}
    assert (by_op["Round"].verdict.safe, by_op["Round"].registered) == (True, "11+")
    assert by_op["Round"].span.file.endswith("unary_elementwise_ops.cc")
    assert not by_op["Resize"].verdict.safe
    assert "half_pixel_symmetric" in " ".join(by_op["Resize"].verdict.reasons)


@pytest.mark.parametrize(
    ("op", "own", "cpu", "expected"),
    [
        ("Round", ["11+"], ["11-21", "22+"], [("version", [22], "cpu", "P1")]),
        ("Round", ["11+"], ["11+"], [("version", [22], "fails", "P1")]),
        ("HardSwish", ["14+"], [], [("version", [22], "expanded", "P2")]),
        ("HardSwish", ["14+"], ["22+"], [("version", [22], "cpu", "P1")]),
        ("Round", ["11-21", "22+"], ["11-21", "22+"], []),
        ("Round", ["11-99"], [], []),
        ("Abs", ["1+", "13+"], ["6+"], [("version", [6], "cpu", "P3")]),
        ("Abs", ["13+"], [], []),
        ("Abs", ["13+"], ["6-12"], [("type", [6], "cpu", "P3")]),
        ("Round", ["14+"], ["22+"], [("version", [22], "cpu", "P1")]),
        ("Round", [], ["11-21", "22+"], [("operator", [11, 22], "cpu", "P2")]),
        ("Round", [], [], [("operator", [11, 22], "fails", "P2")]),
        ("HardSwish", [], [], [("operator", [14, 22], "expanded", "P3")]),
        ("StringConcat", [], [], [("operator", [20], "fails", "P3")]),
        ("Scatter", ["9+"], [], [("version", [11], "fails", "P3")]),
        ("Constant", [], [], []),
    ],
)
def test_kind_effect_and_priority(op, own, cpu, expected):
    kernels = [kernel(name, op, one) for name, ranges in (("cuda", own), ("cpu", cpu)) for one in ranges]
    assert outline(gaps(op, *kernels)) == expected


COMMON = "float float16 bfloat16 int32 int64"


@pytest.mark.parametrize(("missing", "priority"), [("int64", "P2"), ("uint16", "P3")])
def test_a_type_gap_is_pressing_for_common_types(missing, priority):
    own = kernel("cuda", "Abs", "13+", T=COMMON.replace(missing, ""))
    (gap,) = gaps("Abs", own, kernel("cpu", "Abs", "13+", T=f"float {missing}"))
    assert (gap.kind, gap.types, gap.priority) == ("type", {"T": tensors(missing)}, priority)


@pytest.mark.parametrize(
    ("op", "versions", "own", "missing", "effect", "priority"),
    [
        ("Log", "13+", "float float16", "bfloat16", "fails", "P1"),
        ("Log", "13+", "float bfloat16", "float16", "cpu", "P2"),
        ("Gelu", "20+", "float float16", "bfloat16", "expanded", "P3"),
    ],
)
def test_a_common_type_that_nobody_serves_is_ranked_by_its_effect(op, versions, own, missing, effect, priority):
    (gap,) = gaps(op, kernel("cuda", op, versions, T=own), kernel("cpu", op, versions, T="float"))
    assert (gap.kind, gap.effect, gap.priority) == ("type", effect, priority)
    assert gap.types == gap.missing[-1].unserved == {"T": tensors(missing)}


def test_the_shipped_release_has_no_bfloat16_log():
    (gap,) = api.audit(ops=["Log"]).gaps
    assert (gap.types, gap.effect, gap.priority) == ({"T": tensors("bfloat16")}, "fails", "P1")


def test_a_type_that_the_schema_forbids_is_no_gap():
    assert gaps("Abs", kernel("cuda", "Abs", "13+", T=COMMON), kernel("cpu", "Abs", "13+", T="float string")) == ()


def test_unresolved_types_make_an_unknown_gap():
    own = kernel("cuda", "Abs", "13+", T="", unresolved=["T"])
    (gap,) = gaps("Abs", own, kernel("cpu", "Abs", "13+", T="int8"))
    assert (gap.effect, gap.is_certain) == ("unknown", False)


def test_unresolved_types_on_the_cpu_leave_the_effect_unknown():
    on_cpu = kernel("cpu", "Log", "13+", T="", unresolved=["T"])
    (gap,) = gaps("Log", kernel("cuda", "Log", "13+", T="float float16"), on_cpu)
    assert (gap.types, gap.effect, gap.is_certain) == ({"T": tensors("bfloat16")}, "unknown", True)


def powers(provider, *pairs):
    return [kernel(provider, "Pow", "15+", T=base, T1=exponent) for base, exponent in pairs]


def test_types_that_are_served_apart_but_not_together():
    own = powers("cuda", ("float", "float"), ("double", "double"))
    (gap,) = gaps("Pow", *own, *powers("cpu", ("float", "float double")))
    assert gap.types == gap.missing[0].unserved
    assert gap.missing[0].combinations == ({"T": tensors("float"), "T1": tensors("double")},)


@pytest.mark.parametrize(("own", "effect"), [("float double", "cpu"), ("float", "fails")])
def test_against_the_schemas_the_cpu_serves_float16_through_casts(own, effect):
    kernels = kernel("cuda", "Round", "11+", T=own), kernel("cpu", "Round", "11+", T="float")
    (gap,) = gaps("Round", *kernels, against="onnx", opset=21)
    assert (gap.kind, gap.effect) == ("type", effect)


def test_without_a_cpu_provider_the_effect_is_unknown():
    assert outline(gaps("Round", kernel("cuda", "Round", "11+"), providers=("cuda",))) == [
        ("version", [22], "unknown", "P1")
    ]


def test_ml_operators_are_audited_last():
    (gap,) = api.audit(CHECKOUT, ops=["scaler"]).gaps
    assert (gap.domain, gap.kind, gap.effect, gap.priority) == (ONNX_ML, "operator", "cpu", "P3")


def test_against_another_provider_only_its_operators_are_missing():
    audit = api.audit(CHECKOUT, against="webgpu")
    assert [gap.op for gap in audit.gaps if gap.kind == "operator"] == ["Cast"]


@pytest.mark.parametrize(
    ("address", "opsets"),
    [
        ("archive/refs/tags/v1.20.1.zip", {ONNX: 25, ONNX_ML: 5}),
        ("archive/refs/heads/rel-1.16.0.zip", {ONNX: 21, ONNX_ML: 5}),
        ("archive/refs/tags/v1.17.0rc1.zip", {ONNX: 22, ONNX_ML: 5}),
        ("archive/refs/tags/v1.99.0.zip", None),
        (f"archive/{'1' * 40}.zip", None),
    ],
)
def test_the_pin_gives_the_ceiling(address, opsets):
    assert (
        ceiling.from_pin(f"onnx_x;https://example.invalid/v1.5.zip;0\nonnx;https://example.invalid/{address};0")
        == opsets
    )


def test_without_a_pin_the_ceiling_is_that_of_the_cpu_kernels(checkout):
    assert api.audit(checkout).notes == ()
    (checkout / "cmake/deps.txt").unlink()
    audit = api.audit(checkout, provider="acme")
    assert audit.ceiling.opsets[ONNX] == 25
    assert "is inferred" in audit.notes[0]


def test_an_onnx_older_than_the_ceiling_is_named():
    chosen = ceiling.choose({ONNX: NEWEST + 1, ONNX_ML: 5}, None)
    assert chosen.opsets[ONNX] == NEWEST
    assert f"onnx {onnx.__version__} knows opsets up to {NEWEST}" in chosen.notes[0]


def test_opset_overrides_the_ceiling():
    assert version_gaps(api.audit(CHECKOUT, opset=19)) == {"Equal": [19], "Resize": [19]}
    assert api.audit(CHECKOUT, ops=["BitCast"]).gaps == ()
    assert api.audit(CHECKOUT, ops=["BitCast"], opset="Latest").gaps[0].versions[0] == 26


def test_a_schema_added_late_counts_only_for_releases_that_have_it(monkeypatch):
    history = schemas.history(ONNX, "Attention")[:2]
    monkeypatch.setattr(schemas, "history", lambda domain, op: (*history, replace(history[-1], version=25)))
    for built_for, versions in ((25, [23, 24]), (26, [23, 24]), (28, [23, 24, 25])):
        chosen = ceiling.choose({ONNX: built_for, ONNX_ML: 5}, 25)
        assert [schema.version for schema in chosen.history(ONNX, "Attention")] == versions


def changes(old, new):
    found = compare.compare(registry(*old), registry(*new), ceiling.choose(registry().opsets, None)).differences
    return [(one.change, one.versions, one.types, one.together) for one in found]


def test_diff_sees_coverage_and_not_how_it_is_written():
    old = [kernel("cuda", "Abs", "6-13", T="float double")]
    new = [kernel("cuda", "Abs", versions, T=one) for versions in ("6-12", "13+") for one in ("float", "double")]
    assert changes(old, new) == []


def test_diff_finds_versions_and_types():
    old = [kernel("cuda", "Round", "11+", T="float double")]
    new = [kernel("cuda", "Round", versions, T="float") for versions in ("11-21", "22+")]
    assert changes(old, new) == [("lost", (11,), {"T": tensors("double")}, False), ("won", (22,), {}, False)]


def test_diff_finds_a_lost_combination():
    kept = powers("cuda", ("float", "float"), ("double", "double"))
    lost = {"T": tensors("float"), "T1": tensors("double")}
    assert changes([*kept, *powers("cuda", ("float", "double"))], kept) == [("lost", (15,), lost, True)]


def test_diff_covers_operators_without_a_schema():
    old, new = ([kernel("cuda", "FastGelu", "1+", "com.microsoft", T=types)] for types in ("float", "float float16"))
    assert changes(old, new) == [("won", (1,), {"T": tensors("float16")}, False)]


def test_a_checkout_does_not_differ_from_its_own_table():
    comparison = api.diff(CHECKOUT / "docs/OperatorKernels.md", CHECKOUT)
    assert (comparison.providers, comparison.differences) == (("cpu", "cuda", "dml"), ())
    assert "Not compared, as only one source has them: acme, webgpu." in comparison.notes


def test_explain_says_what_changed_and_who_serves_it():
    steps = api.explain("round", CHECKOUT).steps
    served = [{name: {k.versions for k in kernels} for name, kernels in step.kernels.items()} for step in steps]
    assert served == [{"cuda": {"11+"}, "cpu": {"11-21"}}, {"cuda": set(), "cpu": {"22+"}}]
    assert steps[0].changes == ()
    assert "bfloat16" in steps[1].changes[0].text
