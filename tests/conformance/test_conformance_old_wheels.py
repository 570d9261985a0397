"""An old wheel runs, or is refused. An error of the harness is never a kernel's failure."""

import ast
from pathlib import Path

import pytest

from opgap.conformance import Status, conform, load
from opgap.conformance.isolation import child

pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")


@pytest.fixture
def pose_as(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("old")))
    return lambda release: monkeypatch.setenv("POSE_AS", release)


@pytest.mark.parametrize(("release", "narrow"), [("1.19.2", Status.PASS), ("1.10.0", Status.UNSUPPORTED)])
def test_an_old_api_runs_the_opsets_that_it_loads(pose_as, release, narrow):
    pose_as(release)
    report = conform(["Identity"], target="ort-cpu", names=["test_identity-v*-*float16"], jobs=1)
    cases = report.cases
    assert "unreleased" in report.notes[0]
    assert max(case.opset for case in cases) == 14
    fared = {(case.name.rpartition("-")[2], case.status) for case in cases}
    assert fared == {("float16", Status.PASS), ("bfloat16", narrow)}
    assert not any(case.harness_error for case in cases)


def test_a_harness_error_exits_2_and_costs_no_other_result(pose_as, opgap, tmp_path):
    pose_as("1.19.2")
    arguments = "Cos", "Sin", "--target", "ort-cpu", "--case", "test_???-v7", "-j", "1"
    status, _, err = opgap("conform", *arguments, "--format", "json", "-o", str(tmp_path / "run.json"))
    report = load(tmp_path / "run.json")
    assert (status, report.failed) == (2, True)
    assert [(case.status, case.harness_error) for case in report.cases] == [("unsupported", True), ("pass", False)]
    assert "incompatible function arguments" in err


def test_a_device_is_refused_where_a_fallback_would_look_like_a_pass(pose_as, opgap):
    pose_as("1.15.1")
    status, _, err = opgap("conform", "Sin", "--target", "ort-cuda")
    assert status == 2
    assert "cannot show that a node stays off the CPU" in err


def test_the_child_is_written_for_the_python_of_the_oldest_wheels():
    assert ast.parse(Path(child.__file__).read_text(), feature_version=(3, 8))
