"""`opgap conform` on the provider itself. Its child processes take the host harness for CuPy, or the real one."""

import json
import shutil
from pathlib import Path

import pytest

from opgap.conformance import Status, conform
from opgap.kernels import device
from opgap.kernels.catalog import operators
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.node_cases import node_cases

HARNESS = Path(__file__).with_name("host") / "path"


@pytest.fixture
def harness(host, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(HARNESS))
    monkeypatch.chdir(tmp_path)


def assert_right(report):
    for case in report.cases:
        is_excused = "string" in case.name or (case.status is Status.DISPUTED and "onnx 1.24" in case.reason)
        assert case.status is Status.PASS or is_excused, case


@pytest.mark.parametrize("op", operators())
def test_some_cases_pass_on_the_host(harness, op):
    """Each further typing is a compile, so those wait for a GPU."""
    names = [sample.name for sample in (*node_cases(op), *opinfo_of(op).edge_cases)]
    assert_right(conform([op], target="cupy", names=[*names, "sweep_*-float", "sweep_*-float-float"], jobs=1))


def test_every_case_passes_on_the_gpu(gpu):
    report = conform(target="cupy")
    assert_right(report)
    assert ({case.op for case in report.cases}, report.untested) == (set(operators()), ())


def test_the_best_target_is_named_and_strings_are_unsupported(harness, opgap):
    status, out, err = opgap("conform", "equal", "--case", "test_equal_string", "--format", "json")
    document = json.loads(out)
    assert (status, document["format_version"], document["target"]) == (0, 1, "cupy")
    assert "The best target here is cupy" in err
    expected = {"name": "test_equal_string", "op": "Equal", "opset": 19, "status": "unsupported"}
    assert expected.items() <= document["cases"][0].items()


@pytest.mark.parametrize(
    ("op", "file", "right", "wrong", "case", "status"),
    [
        ("Round", "round.cu", "rint(", "round(", "test_round", "fail"),
        (
            "QuantizeLinear",
            "numbers.cuh",
            "(quotient + WHOLE) + zero",
            "quotient + zero + WHOLE",
            "*_then_adds",
            "fail",
        ),
        ("Equal", "elementwise.cuh", "(base.offset + ", "(base.offset - 4 + ", "test_equal", "crash"),
    ],
)
def test_a_planted_fault_exits_1(harness, opgap, monkeypatch, tmp_path, op, file, right, wrong, case, status):
    sources = shutil.copytree(device.SOURCES, tmp_path / "cuda")
    (sources / file).write_text((sources / file).read_text().replace(right, wrong))
    monkeypatch.setenv("KERNEL_SOURCES", str(sources))
    outcome = opgap("conform", op, "--case", case, "--format", "json", "--no-save")
    assert (outcome.status, json.loads(outcome.out)["cases"][0]["status"]) == (1, status)


def test_without_cupy(opgap, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError(name='cupy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, out, err = opgap("conform", "--target", "cupy")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert "the kernels need CuPy" in err
