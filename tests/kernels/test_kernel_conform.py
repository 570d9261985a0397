"""`opgap conform` on the provider itself."""

import json
import shutil
import sys

import pytest

from opgap.cli import main
from opgap.conformance import Status, conform
from opgap.kernels import device


@pytest.fixture
def opgap_conform(monkeypatch, capsys):
    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["opgap", "conform", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return invoke


def test_every_node_case_passes_but_strings_and_interpolation(xp):
    report = conform()
    assert {case.op for case in report.cases} == {"Equal", "Resize", "Round", "Squeeze", "Unsqueeze"}
    for case in report.cases:
        has_kernel = "nearest" in case.name if case.op == "Resize" else "string" not in case.name
        assert case.status == (Status.PASS if has_kernel else Status.UNSUPPORTED), case
        assert (case.reason is None) == has_kernel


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
        ("Resize", "nearest.cu", "+ carry)", "+ carry + 1)", "fail `test_resize_upsample_scales_nearest`"),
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
        (["Abs"], "the cupy target has no Abs; choose from Equal, Resize"),
        (["--target", "ort-cpu"], "cannot run the target ort-cpu"),
        (["--target", "tpu"], "unknown target 'tpu'"),
    ],
)
def test_unusable_input_exits_2_with_one_message(no_cupy, opgap_conform, tmp_path, arguments, message):
    status, out, err = opgap_conform(*arguments, "--output", tmp_path / "report")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "report").exists()
