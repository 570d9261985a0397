"""`opgap conform` on the provider itself."""

import json
import shutil
import sys

import onnx
import pytest

from opgap.cli import main
from opgap.conformance import Status, conform
from opgap.kernels import device
from opgap.kernels.ops import OPERATORS, views


@pytest.fixture
def opgap_conform(monkeypatch, capsys):
    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["opgap", "conform", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return invoke


def test_every_case_passes_but_strings(xp):
    report = conform()
    assert {case.op for case in report.cases} == set(OPERATORS)
    is_old = not hasattr(onnx.TensorProto, "FLOAT6E2M3")  # before 1.24
    for case in report.cases:
        if is_old and case.status is Status.DISPUTED:
            assert case.name.endswith("_align_corners")
        else:
            assert case.status == (Status.UNSUPPORTED if "string" in case.name else Status.PASS), case
        assert (case.reason is None) == (case.status is Status.PASS)


def test_another_answer_is_only_disputed_where_the_specification_is_silent(host, opgap_conform, monkeypatch):
    given_axes = views._given_axes
    monkeypatch.setattr(views, "_given_axes", lambda call: given_axes(call) or None)
    status, out, _ = opgap_conform("Squeeze")
    assert status == 0
    assert "1 disputed" in out
    assert "edge_squeeze_empty_axes" in out


def test_json(host, opgap_conform, tmp_path):
    assert opgap_conform("round", "--format", "json", "--output", tmp_path / "r.json") == (0, "", "")
    document = json.loads((tmp_path / "r.json").read_text())
    assert (document["format_version"], document["target"]) == (1, "cupy")
    assert {"name": "test_round", "op": "Round", "opset": 22, "status": "pass", "reason": None} in document["cases"]


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_the_page_says_why_a_case_is_unsupported(host, opgap_conform, form):
    status, out, _ = opgap_conform("Equal", "--format", form)
    assert status == 0
    assert "tensor(string) is unsupported" in out


@pytest.mark.parametrize(
    ("op", "file", "right", "wrong", "line"),
    [
        ("Round", "round.cu", "rint(", "round(", "fail `test_round`"),
        ("QuantizeLinear", "numbers.cuh", "(quotient + WHOLE) + zero", "quotient + zero + WHOLE", "fail `edge_quant"),
        ("Equal", "elementwise.cuh", "(base.offset + ", "(base.offset - 4 + ", "crash `test_equal`"),
    ],
)
def test_a_planted_fault_exits_1(host, opgap_conform, monkeypatch, tmp_path, op, file, right, wrong, line):
    sources = shutil.copytree(device.SOURCES, tmp_path / "cuda")
    (sources / file).write_text((sources / file).read_text().replace(right, wrong))
    monkeypatch.setattr(device, "SOURCES", sources)
    status, out, _ = opgap_conform(op)
    assert status == 1
    assert line in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "the kernels need CuPy"),
        (["Rund"], "unknown operator 'Rund'; did you mean Round"),
        (["Abs"], "the cupy target has no Abs; choose from DequantizeLinear, Equal"),
        (["--target", "ort-cpu"], "cannot run the target ort-cpu"),
        (["--target", "tpu"], "unknown target 'tpu'"),
    ],
)
def test_unusable_input_exits_2_with_one_message(no_cupy, opgap_conform, tmp_path, arguments, message):
    status, out, err = opgap_conform(*arguments, "--output", tmp_path / "report")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "report").exists()
