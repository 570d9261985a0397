"""`opgap conform` on the provider itself. Its child processes take the host harness for CuPy, or the real one."""

import json
import re
import shutil
from pathlib import Path

import pytest
from kernel_samples import DISTINCT_OPS, INTEGERS_ONLY, ONE_TYPING, conformance_cases

from opgap.conformance import Status, conform
from opgap.kernels import sources
from opgap.kernels.catalog import operators

HARNESS = Path(__file__).with_name("host") / "path"
AS_WRITTEN_OR_IN_FLOAT = re.compile(r"^[^-]*$|^sweep_.*-v\d+-float(-float|-int32|-int64)?$")


@pytest.fixture
def harness(host, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(HARNESS))
    monkeypatch.chdir(tmp_path)


def assert_right(report):
    for case in report.cases:
        is_excused = "string" in case.name or (case.status is Status.DISPUTED and "onnx 1.24" in case.reason)
        is_excused |= case.op in INTEGERS_ONLY and case.status is Status.UNSUPPORTED and "int" not in case.name
        assert case.status is Status.PASS or is_excused, case


@pytest.mark.parametrize("part", range(4))
def test_some_cases_pass_on_the_host(harness, part):
    """Each further typing is a compile, so those wait for a GPU. The operators of a part share a process."""
    ops = [op for op in DISTINCT_OPS if op not in ONE_TYPING][part::4]
    names = [case.name for op in ops for case in conformance_cases(op, AS_WRITTEN_OR_IN_FLOAT.search)]
    report = conform(ops, target="cupy", names=names, jobs=1)
    assert_right(report)
    assert {case.op for case in report.cases} == set(ops)


def test_every_case_passes_on_the_gpu(gpu):
    report = conform(target="cupy")
    assert_right(report)
    assert {case.op for case in report.cases} == set(operators())
    # Before version 29, ONNX's checker takes this operator only in float, as its function body has float constants.
    assert {one.op for one in report.untested} <= {"MeanVarianceNormalization"}


def test_the_best_target_is_named_and_strings_are_unsupported(harness, opgap):
    status, out, err = opgap("conform", "equal", "--case", "test_equal_string", "--format", "json")
    document = json.loads(out)
    assert (status, document["format_version"], document["target"]) == (1, 1, "cupy")  # No case has passed.
    assert "The best target here is cupy" in err
    expected = {"name": "test_equal_string", "op": "Equal", "opset": 19, "status": "unsupported"}
    assert expected.items() <= document["cases"][0].items()


@pytest.mark.parametrize(
    ("op", "file", "right", "wrong", "case", "status"),
    [
        ("Round", "unary.cu", "rint(", "round(", "test_round", "fail"),
        (
            "QuantizeLinear",
            "numbers.cuh",
            "(quotient + kRounder) + zero",
            "quotient + zero + kRounder",
            "*_then_adds",
            "fail",
        ),
        ("Equal", "layout.cuh", "(base.offset + ", "(base.offset - 4 + ", "test_equal_bcast", "crash"),
    ],
)
def test_a_planted_fault_exits_1(harness, opgap, monkeypatch, tmp_path, op, file, right, wrong, case, status):
    copied = shutil.copytree(sources.ROOT, tmp_path / "kernels")
    (path,) = copied.rglob(file)
    path.write_text(path.read_text().replace(right, wrong))
    monkeypatch.setenv("KERNEL_SOURCES", str(copied))
    outcome = opgap("conform", op, "--case", case, "--format", "json", "--no-save")
    assert (outcome.status, json.loads(outcome.out)["cases"][0]["status"]) == (1, status)


def test_without_cupy(opgap, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError(name='cupy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, out, err = opgap("conform", "--target", "cupy")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert "the kernels need CuPy" in err
