"""The record of known faults, and what verdicts and remedies make of it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import onnx.parser
import pytest
from compiled import CHECKOUT
from trees import kernel, registry

from opgap import api
from opgap.audit import run
from opgap.audit.faults import known, manual, record
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.models.predict import predict
from opgap.audit.models.runtime import Runtime
from opgap.conformance import recording
from opgap.conformance.cases import cases_of
from opgap.conformance.results import Report, Result, Status, document
from opgap.registry import ceiling, schemas
from opgap.remedies import Invocation, advise

PROJECT = Path(__file__).parent.parent
FEBRUARY = "1.25.0.dev"
needs_opset_28 = pytest.mark.skipif(schemas.newest_opsets()["ai.onnx"] < 28, reason="the installed onnx lacks opset 28")


def verdict(op, own, on_cpu, release="1.32.0", provider="cuda", evidence=(), **types):
    kernels = [kernel(provider, op, own, **types), *(kernel("cpu", op, versions) for versions in on_cpu)]
    found = replace(registry(*kernels, providers=("cpu", provider)), release=release)
    audit = run.audit(found, ceiling.choose(found.opsets, None), provider, "cpu", [op], evidence)
    return next(gap.verdict for gap in audit.gaps if gap.verdict)


def shipped(op, **options):
    return next(gap.verdict for gap in api.audit(ops=[op], **options).gaps if gap.verdict)


@pytest.mark.parametrize(
    ("op", "words"),
    [
        pytest.param("ReduceLogSumExp", "got inf, expected 11.09; today its function body runs", marks=needs_opset_28),
        pytest.param("ReduceLogSum", "got 0.0, expected -inf", marks=needs_opset_28),
        pytest.param("QuantizeLinear", "precision=10", marks=needs_opset_28),
        ("EyeLike", "of shape [0, 4]): CUDA error"),
        ("InstanceNormalization", "`edge_instancenormalization_constant_plane-v6`"),
    ],
)
def test_a_recorded_fault_makes_a_gap_one_for_review(op, words):
    found = shipped(op)
    assert not found.safe
    assert words in " ".join(found.reasons)


@pytest.mark.parametrize("op", ["Elu", "Selu", "ThresholdedRelu"])
def test_a_kernel_without_a_fault_stays_safe(op):
    assert shipped(op).safe


def test_a_fault_that_the_cpu_shares_changes_nothing():
    assert any(fault.case.op == "Squeeze" for fault in record.shipped_run("cuda", "1.24.4").faults)
    safe = {gap.op for gap in api.audit(CHECKOUT).gaps if gap.verdict and gap.verdict.safe}
    assert {"Round", "Equal", "Squeeze"} <= safe


@needs_opset_28
def test_an_error_where_the_model_is_refused_today_changes_nothing():
    assert any(fault.case.op == "DequantizeLinear" for fault in record.shipped_run("cuda", "1.32.0").faults)
    assert shipped("DequantizeLinear").safe


def test_a_fault_counts_only_for_the_types_that_the_kernel_takes():
    on_cpu = ["13-18", "19-20", "21-22", "23", "24", "25+"]
    crashing = verdict("Size", "13+", on_cpu, FEBRUARY, T="float string", T1="int64")
    assert "crashes on `edge_size_strings`" in crashing.reasons[0]
    assert verdict("Size", "13+", on_cpu, FEBRUARY, T="float", T1="int64").safe


def test_a_fault_counts_only_for_the_releases_that_have_it():
    reasons = [
        verdict("ReduceMax", "18+", ["20+"], release, T="float").reasons for release in (FEBRUARY, "1.32.0", None)
    ]
    assert ["test_reduce_max_empty_set" in " ".join(one) for one in reasons] == [True, False, True]


@pytest.mark.parametrize(
    ("release", "speaking"),
    [("1.27.1", "1.27.0"), ("1.27.0.dev", "1.24.4 1.27.0"), ("1.28.0", "1.27.0 1.32.0"), ("1.9.0", "1.24.4")],
)
def test_a_release_without_a_run_takes_those_of_its_neighbours(release, speaking):
    assert known.nearest(["1.24.4", "1.27.0", "1.32.0"], release) == speaking.split()


def test_a_fault_read_from_source_says_so():
    (reason,) = verdict("ConvTranspose", "11+", ["22+"], provider="js", T="float").reasons
    assert "model-labelled" in reason
    assert "test_convtranspose_3d" in reason


@pytest.mark.parametrize(
    "fault", [one for faults in record.labelled().values() for one in faults], ids=lambda f: f.case.op
)
def test_a_fault_read_from_source_names_a_case_that_can_clear_it(fault):
    case = fault.case
    history = schemas.history("ai.onnx", case.op)
    assert any(cases_of(history, [kernel("cuda", case.op, "1-99")], lambda name: name.split("-v")[0] == case.family))


def test_a_provider_without_a_run_is_named(opgap):
    assert "No conformance run of acme is recorded" in opgap("audit", CHECKOUT, "-p", "acme").out
    assert "No conformance run of acme is recorded" in opgap("register", CHECKOUT, "--all", "-p", "acme").err


def test_register_all_leaves_a_faulty_kernel_alone():
    patch = api.register(CHECKOUT, tests=False)
    assert "ReduceMax" not in [plan.op for plan in patch.plans]
    assert any(note.startswith("ReduceMax is left for review") and "known fault" in note for note in patch.notes)


def test_the_pull_request_shows_the_fault(opgap, tmp_path):
    opgap("register", CHECKOUT, "ReduceMax", "--accept-review", "--description", tmp_path / "pr.md")
    assert "`test_reduce_max_empty_set" in (tmp_path / "pr.md").read_text()


def passing(op, release="1.24.4", runtime="onnxruntime 1.25.0", target="ort-cuda", **changes):
    """The report of a build that passes every recorded failure of an operator."""
    runs = record.shipped_run("cuda", release), record.with_own_cases_only("cuda", "1.32.0")
    cases = dict.fromkeys(fault.case for one in runs for fault in one.faults_of(op))
    results = tuple(Result(one.name, op, one.version, Status.PASS, None, dict(one.types)) for one in cases)
    return Report(target, results, runtime, **changes)


def saved(report, tmp_path):
    (file := tmp_path / "report.json").write_text(json.dumps(document(report)))
    return file


def test_a_build_that_passes_clears_the_fault(opgap, tmp_path):
    file = saved(passing("ReduceMax"), tmp_path)
    assert opgap("register", CHECKOUT, "ReduceMax").status == 1
    assert opgap("register", CHECKOUT, "ReduceMax", "--evidence", file).status == 0
    assert "Verdict: safe" in opgap("explain", "ReduceMax", CHECKOUT, "--evidence", file).out
    assert "1 safe" in opgap("audit", CHECKOUT, "--op", "ReduceMax", "--evidence", file).out


@pytest.mark.parametrize(
    "spoil",
    [
        lambda report: replace(report, target="ort-cpu"),
        lambda report: replace(report, target="cupy"),
        lambda report: replace(report, runtime="onnxruntime 1.32.0"),
        lambda report: replace(report, seed=None),
        lambda report: replace(report, cases=tuple(one for one in report.cases if "empty" not in one.name)),
        lambda report: replace(report, cases=tuple(replace(one, status=Status.FALLBACK) for one in report.cases)),
        lambda report: replace(report, cases=tuple(replace(one, claimed=False) for one in report.cases)),
    ],
)
def test_a_run_that_did_not_try_the_fault_in_this_kernel_clears_nothing(spoil):
    evidence = [recording.run_of(spoil(passing("ReduceMax")))]
    assert not verdict("ReduceMax", "18+", ["20+"], FEBRUARY, evidence=evidence, T="float").safe


@pytest.mark.parametrize(("seed", "is_safe"), [(0, True), (1, False)])
def test_a_sweep_is_cleared_only_with_its_own_data(seed, is_safe):
    evidence = [recording.run_of(passing("EyeLike", "1.32.0", "onnxruntime 1.32.0", seed=seed))]
    assert verdict("EyeLike", "9+", ["22+"], evidence=evidence, T1="double", T2="uint64").safe == is_safe


@pytest.mark.parametrize(
    ("reason", "outcome", "is_safe"),
    [
        ("1 of 1 differ (the CPU provider passes)", None, False),
        ("error: no (the CPU provider fails too)", None, True),
        ("1 of 1 differ", Outcome.LAST_DIGIT, True),
    ],
)
def test_a_failure_in_the_evidence_is_a_fault_too(reason, outcome, is_safe):
    case = Result("test_round-v11", "Round", 11, Status.FAIL, reason, {"T": "tensor(float)"}, outcome=outcome)
    evidence = [recording.run_of(Report("ort-cuda", (case,)))]
    assert verdict("Round", "11+", ["22+"], evidence=evidence, T="float").safe == is_safe


def remedies(graph, opset, found):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    runtime = Runtime(found, "cuda", ceiling.choose(found.opsets, None))
    causes = advise(model, predict(model, runtime), runtime, Invocation()).causes
    return {remedy.kind: remedy.text for group in causes for remedy in group.remedies}


@needs_opset_28
def test_no_remedy_trades_a_right_function_body_for_a_faulty_kernel():
    assert remedies("(float16[N] x) => (float16[1] y) { y = ReduceLogSumExp(x) }", 28, api.registry()) == {}


def test_no_remedy_leads_to_a_kernel_that_always_fails():
    on_cpu = [kernel("cpu", "Size", versions) for versions in ("1-12", "13-18", "19-20", "21-22")]
    own = [kernel("cuda", "Size", versions, T="string float") for versions in ("1-12", "13+")]
    found = replace(registry(*own, *on_cpu, opset=21), release=FEBRUARY)
    assert list(remedies("(string[N] x) => (int64 y) { y = Size(x) }", 21, found)) == ["kernel"]
    assert list(remedies("(float[N] x) => (int64 y) { y = Size(x) }", 21, found)) == [
        "adapt",
        "runtime",
        "upgrade",
        "opset",
    ]


def test_a_remedy_names_the_fault_that_it_may_expose():
    found = remedies("(float[N,M] x) => (float[N,M] y) { y = EyeLike(x) }", 22, api.registry())
    assert "edge_eyelike_no_rows" in found["opset"]
    assert "edge_eyelike_no_rows" in found["register"]


def test_a_recorded_run_reads_back_without_the_machines_name(tmp_path):
    shutil.copytree(PROJECT / "audit/faults/runs", folder := tmp_path / "audit/faults/runs")
    error = "error: CUDNN failure 3000 ; GPU=0 ; hostname=secret (the CPU provider passes)"
    failed = Result("edge_a", "Abs", 13, Status.FAIL, error, {"T": "tensor(float)"}, node="X: float [1.0]")
    cases = replace(failed, on_cpu=Outcome.RIGHT), Result("edge_b", "Neg", 13, Status.PASS, None)
    recording.add(tmp_path, [saved(Report("ort-cuda", cases, "onnxruntime 2.0.0"), tmp_path)], "a GPU")
    found = record.read_run("cuda-2.0.0.json", (folder / "cuda-2.0.0.json").read_bytes())
    (fault,) = found.faults
    assert (found.tried, found.hardware) == ({"Abs": (13,), "Neg": (13,)}, "a GPU")
    assert (fault.outcome, fault.on_cpu, fault.always, fault.detail) == ("error", "right", True, "CUDNN failure 3000")


def test_the_manual_shows_the_record():
    text = (PROJECT / "docs/faults.md").read_text()
    runs = [record.shipped_run(name, release) for name, releases in record.recorded().items() for release in releases]
    assert manual.updated(text, runs) == text


def test_a_fault_that_only_newer_cases_found_counts_for_an_older_release():
    older = api.registry("1.24", providers=["cpu", "cuda"])
    base, new = (step.schema for step in api.explain("TopK").steps if step.schema.version in (11, 24))
    faults = [harm.fault for harm in known.KnownFaults(older, "cuda").harms(base, new)]
    assert {fault.release for fault in faults if "hard" in fault.case.name} == {"1.32.0"}
    assert not [fault for fault in faults if fault.release == "1.32.0" and fault.case.name.startswith("test_")]
