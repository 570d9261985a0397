"""`opgap conform` on ONNX Runtime's CPU wheel, and on a stand-in for a CUDA build."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

from opgap.conformance import Status, conform, load, targets

pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")

CPU = ("--target", "ort-cpu")
TRUNCATION = "edge_resize_linear_rounds_integers"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty")))


def statuses(*arguments, **options):
    return {case.name: case for case in conform(*arguments, **options).cases}


def test_round_passes_at_each_version_and_type():
    report = conform(["round"], target="ort-cpu")
    assert {case.status for case in report.cases} == {Status.PASS}
    tried = {(case.opset, case.types["T"]) for case in report.cases}
    assert tried >= {(11, "tensor(float16)"), (11, "tensor(double)"), (11, "tensor(float)")}
    assert (report.failed, report.untested) == (False, ())


def test_narrow_types_strings_and_sequences_are_fed_and_compared():
    names = ["test_quantizelinear_int4-v21", "test_dequantizelinear_e4m3fn-v19", "test_equal_string"]
    names += ["test_identity_sequence-v16", "test_identity_opt", "test_cast_FLOAT_to_BFLOAT16-v21"]
    found = statuses(["QuantizeLinear", "DequantizeLinear", "Equal", "Identity", "Cast"], target="ort-cpu", names=names)
    assert {name: case.status for name, case in found.items()} == dict.fromkeys(names, Status.PASS)


def test_a_fault_costs_one_case(faulty):
    ops = ["Acos", "Acosh", "Asin", "Atan", "Cos", "Sin", "Tan"]
    names = [f"test_{op.lower()}-v{9 if op == 'Acosh' else 7}" for op in ops]
    found = conform(ops, target="ort-cuda", names=names, jobs=1, timeout=3).cases
    assert [case.status for case in found] == ["crash", "crash", "crash", "fallback", "fail", "pass", "fallback"]
    for case, words in zip(found, ["process ended", "no answer", "nothing after", "Atan went", "CPU provider passes"]):  # noqa: B905
        assert words in case.reason


def test_cases_that_share_a_session_fare_as_they_do_alone(faulty):
    names = ["test_resize_upsample*-v18-*int8", "test_resize_upsample*-v18", "test_atan*-v7*", "edge_squeeze*"]
    names += ["test_squeeze-v13-*int*", "test_cos*-v7"]
    ops = ["Resize", "Squeeze", "Atan", "Cos"]
    together, alone = (statuses(ops, target=target, names=names) for target in ("ort-cuda", "ort-cpu"))
    assert {case.status for case in together.values()} >= {Status.PASS, Status.FAIL, Status.FALLBACK, Status.DISPUTED}
    for name, case in ((name, case) for name, case in alone.items() if name in together):
        assert together[name].status is {"Atan": Status.FALLBACK, "Cos": Status.FAIL}.get(case.op, case.status), name


def test_a_fallback_fails_only_on_request(faulty, opgap):
    arguments = "conform", "Atan", "Sin", "--case", "test_atan-v7", "--case", "test_sin-v7"
    status, out, _ = opgap(*arguments)
    assert status == 0
    assert "The best target here is ort-cuda" in out
    assert opgap(*arguments, "--fail-on", "fallback").status == 1


def test_a_run_in_which_nothing_passes_fails_even_against_its_own_report(faulty, opgap):
    arguments = "conform", "Atan", "--target", "ort-cuda", "--case", "test_atan-v7"
    status, _, err = opgap(*arguments, "--format", "json", "-o", "own.json")
    assert (status, load("own.json").failed) == (1, True)
    assert "no case passed on ort-cuda" in err
    assert opgap(*arguments, "--expected-failures", "own.json").status == 1


def test_a_failure_says_what_ran_and_what_the_cpu_does(faulty):
    found = statuses(["Cos", "Acos", "Sin"], target="ort-cuda", names=["test_*s_example-v7", "test_sin-v7"])
    wrong, crash = found["test_cos_example-v7"], found["test_acos_example-v7"]
    assert (wrong.outcome, wrong.on_cpu, wrong.node) == ("wrong", "right", "input: float [-1.0, 0.0, 1.0]")
    assert (crash.outcome, found["test_sin-v7"].outcome) == ("crash", None)


@pytest.mark.parametrize(("earlier", "status"), [("fallback", 1), ("fail", 1), ("pass", 1), ("crash", 0)])
def test_an_expected_failure_must_match_its_status(faulty, opgap, earlier, status):
    case = {"name": "test_acos-v7", "op": "Acos", "opset": 7, "status": earlier, "reason": None}
    Path("old.json").write_text(json.dumps({"format_version": 1, "target": "ort-cuda", "cases": [case]}))
    Path("old.txt").write_text(f"test_acos-* {earlier.upper()}  # why")
    arguments = "conform", "Acos", "Sin", "--case", "test_acos-v7", "--case", "test_sin-v7", "--no-save"
    assert [opgap(*arguments, "--expected-failures", file).status for file in ("old.json", "old.txt")] == [status] * 2


@pytest.mark.parametrize(
    ("op", "pattern", "status"), [("Squeeze", "edge_*empty*", "disputed"), ("QuantizeLinear", "test_*", "unsupported")]
)
def test_a_run_passes_against_its_own_report(opgap, op, pattern, status):
    arguments = "conform", op, *CPU, "--case", pattern, "--fail-on", status, "--no-save"
    assert opgap(*arguments, "--format", "json", "-o", "own.json").status == 1
    assert status in {case.status for case in load("own.json").cases}
    assert opgap(*arguments, "--expected-failures", "own.json").status == 0


def test_a_failure_is_shrunk_saved_and_replayed(opgap):
    name = "test_resize_upsample_scales_linear-v19-uint8"
    status, out, _ = opgap("conform", "Resize", *CPU, "--case", name, "--save", "my cases", "--format", "json")
    (case,) = json.loads(out)["cases"]
    assert (status, case["status"], Path(case["saved"])) == (1, "fail", Path("my cases", name))
    onnx.checker.check_model(Path(case["saved"], "model.onnx"), full_check=True)
    assert onnx.load_tensor(Path(case["saved"], "test_data_set_0", "input_0.pb")).dims == [1, 1, 1, 2]
    (command,) = (line for line in Path(case["saved"], "README.txt").read_text().splitlines() if "--replay" in line)
    status, out, _ = opgap(*shlex.split(command)[1:])
    assert status == 1
    assert "1 fail" in out


def test_a_folder_that_cannot_be_written_costs_no_result():
    Path("file").touch()
    report = conform(["Resize"], target="ort-cpu", names=[TRUNCATION], save="file/below")
    assert (report.failed, report.cases[0].saved) == (True, None)
    assert "could not be saved" in report.notes[0]


@pytest.mark.parametrize("text", [f"{TRUNCATION}\n", "\ufeff# why\r\nEDGE_resize_*  # truncates\r\n\r\n"])
def test_expected_failures(opgap, text):
    Path("known.txt").write_bytes(text.encode())
    arguments = "conform", "Resize", *CPU, "--case", TRUNCATION, "--case", "edge_resize_nearest_copies_infinity"
    status, out, _ = opgap(*arguments, "--expected-failures", "known.txt")
    assert status == 0
    assert ("Expected to fail, but passed" in out) == ("*" in text)
    assert not Path("opgap-failures").exists()


def test_a_report_serves_as_expected_failures_and_loads(opgap):
    arguments = "conform", "Resize", *CPU, "--case", TRUNCATION, "--no-save"
    assert opgap(*arguments, "--format", "json", "-o", "old.json").status == 1
    assert load("old.json") == conform(["Resize"], target="ort-cpu", names=[TRUNCATION])
    assert opgap(*arguments, "--expected-failures", "old.json").status == 0


def test_junit(opgap):
    names = "--case", "edge_squeeze_*_axes", "--case", "test_squeeze-v11"
    status, out, _ = opgap("conform", "Squeeze", *CPU, *names, "--format", "junit", "--no-save")
    root = ElementTree.fromstring(out)
    assert (status, root.get("tests"), root.get("failures"), root.get("skipped")) == (1, "3", "1", "1")
    assert root.find(".//failure/..").get("name") == "edge_squeeze_omitted_axes"


def test_shards_divide_the_cases():
    parts = [list(statuses(["Floor"], target="ort-cpu", shard=shard)) for shard in ("1/1", "1/2", "2/2")]
    assert all(parts)
    assert sorted(parts[0]) == sorted(parts[1] + parts[2])


def test_another_python_needs_only_onnxruntime(tmp_path):
    python = tmp_path / "other python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    for absent in ("opgap", "onnx", "ml_dtypes"):
        (tmp_path / f"{absent}.py").write_text("raise ImportError")
    (case,) = conform(["Floor"], python=f"./{python.name}", names=["test_floor"]).cases
    assert case.status is Status.PASS


def test_one_new_module_adds_a_target(tmp_path, monkeypatch):
    (tmp_path / "library.py").write_text(
        "from opgap.conformance.targets.ort_cpu import CpuTarget\n"
        "class TARGET(CpuTarget):\n"
        "    name, order = 'library', 9\n"
        "    accepts = classmethod(lambda cls, name: name.endswith('.so'))\n"
    )
    monkeypatch.setattr(targets, "__path__", [*targets.__path__, str(tmp_path)])
    report = conform(["Floor"], target="build/Mine.so", names=["test_floor"])
    assert (report.target, [case.status for case in report.cases]) == ("build/Mine.so", [Status.PASS])


def test_as_pytest_tests():
    Path("known.txt").write_text("edge_squeeze_omitted_axes-*")
    Path("test_mine.py").write_text(
        "from opgap.conformance.testing import as_tests\n"
        "test_cpu = as_tests(['Squeeze'], target='ort-cpu', expected_failures='known.txt')\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "edge_"], capture_output=True, text=True)
    assert "FAILED test_mine.py::test_cpu[edge_squeeze_omitted_axes]" in done.stdout
    assert all(word in done.stdout.splitlines()[-1] for word in ("1 failed", "skipped", "xfailed"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Rund"], "did you mean Round"),
        (["Abs", "--target", "cupy"], "the cupy target has no Abs"),
        (["--target", "tpu"], "unknown target 'tpu'"),
        (["--target", "cupy", "--python", "python"], "goes with ort-cuda or ort-cpu"),
        (["--python", "absent"], "cannot run absent"),
        (["--shard", "3/2"], "a shard is I/N"),
        (["--jobs", "0"], "jobs positive"),
        (["--expected-failures", "absent.txt"], "no such file"),
        (["--expected-failures", "broken.json"], "is not a report of"),
        (["--replay", "."], "holds no saved case"),
        (["--replay", "broken/deep"], "is not a case"),
        (["--save", "broken.json"], "not a folder"),
        (["Abs", *CPU, "--case", "absent"], "no case of that name for Abs"),
        (["Abs", *CPU, "--case", "absent", "--shard", "1/2"], "no case of that name for Abs: absent"),
        (["Abs", *CPU, "--case", "test_abs", "--case", "absent"], "no case of that name for Abs: absent"),
        (["Abs", *CPU, "--case", "test_abs", "--shard", "1/999"], "no case in shard 1/999"),
        (["Abs", "ZipMap", *CPU], "no case for ZipMap"),
    ],
)
def test_unusable_input_exits_2_with_one_message(opgap, arguments, message):
    Path("broken.json").write_text('{"format_version": 1, "target": "cupy", "cases": [{"name": 3}]}')
    Path("broken/deep").mkdir(parents=True)
    Path("broken/deep/model.onnx").write_bytes(b"\xff" * 9)
    status, out, err = opgap("conform", *arguments, "--output", "report")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not Path("report").exists()
