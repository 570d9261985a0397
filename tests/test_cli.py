"""Bad input gets one message that names the cause, and exit status 2."""

import subprocess
import sys

import pytest
from compiled import CHECKOUT
from trees import ACME_KERNELS, PROVIDERS, edit

FILES = {
    "binary.json": b"\x89PNG\x00\xff\xfe",
    "binary.md": b"\x89PNG\x00\xff\xfe",
    "empty.json": b"",
    "deep.json": b"[" * 100_000,
    "notes.txt": b"",
    "utf16.md": "# a".encode("utf-16"),
    "snapshot.json": b'{"format_version": 1, "kernels": []}',
    "gaps.json": b'{"format_version": 1, "gaps": [{"op": "Abs"}], "findings": [3]}',
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit absent", "absent: no such file or folder"),
        ("audit ", "the name of the source is empty"),
        ("audit folder", "folder is not an ONNX Runtime checkout"),
        ("audit 0.0.1", "no snapshot of release 0.0.1"),
        ("audit notes.txt", "notes.txt is not a source"),
        ("audit binary.json", "binary.json is not a snapshot"),
        ("audit empty.json", "empty.json is not a snapshot"),
        ("audit deep.json", "deep.json is not a snapshot"),
        ("audit gaps.json", "gaps.json is not a snapshot"),
        ("audit snapshot.json", "snapshot.json has no cuda provider"),
        ("audit binary.md", "binary.md is not an OperatorKernels.md"),
        ("audit utf16.md", "utf16.md is UTF-16"),
        ("audit TREE --op Rund", "unknown operator 'Rund'; did you mean Round"),
        ("explain Rund TREE", "did you mean Round"),
        ("audit TREE -p cuad", "unknown provider 'cuad'; did you mean cuda?"),
        ("audit TREE -p js", "has no js provider; it has acme, cpu, cuda, webgpu, dml"),
        ("audit TREE --against xyz", "unknown provider 'xyz'; choose from"),
        ("audit TREE --opset 0", "must be a positive number"),
        ("audit TREE --opset 999", "opset 999 is unknown"),
        ("audit TREE --fail-on P4", "unknown --fail-on condition 'P4'"),
        ("audit TREE -D 1X", "'1X' is not the name of a build flag"),
        ("audit 1.32.0 -D X", "build flags apply to a checkout"),
        ("audit TREE --link-base javascript:x", "must be an http or https address"),
        ("audit TREE --baseline absent", "absent: no such file"),
        ("audit TREE --baseline folder", "folder is not a file"),
        ("audit TREE --baseline binary.json", "is not the JSON of an audit"),
        ("audit TREE --baseline snapshot.json", "is not the JSON of an audit"),
        ("audit TREE --baseline gaps.json", "gaps.json is not the JSON of an audit: gaps.0.provider"),
        ("lint TREE --baseline gaps.json", "gaps.json is not the JSON of a lint: findings.0"),
        ("lint snapshot.json", "it is not a folder"),
        ("lint TREE -p dml", "has no dml provider"),
        ("registry TREE -o folder", "cannot write folder"),
        ("registry TREE -o absent/out.json", "a folder that exists"),
        ("diff TREE snapshot.json", "no provider in common"),
    ],
)
def test_bad_input(opgap, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    status, out, err = opgap(*(CHECKOUT if word == "TREE" else word for word in command.split(" ")))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {file.name for file in tmp_path.rglob("*")} == {"folder", *FILES}


@pytest.mark.parametrize("command", ["audit", "lint", "registry"])
def test_an_unbalanced_if_is_an_error_and_never_an_empty_registry(opgap, checkout, command):
    edit(checkout, ACME_KERNELS, "#include", "#if 1\n#include")
    message = f"opgap: {PROVIDERS}/{ACME_KERNELS}:1: #if without #endif\n"
    assert opgap(command, checkout, "-p", "acme") == (2, "", message)


def test_names_take_any_letter_case_and_the_long_form(opgap):
    expected = opgap("audit", CHECKOUT, "-p", "webgpu", "--op", "Sin")
    assert "P1" in expected.out
    assert opgap("audit", CHECKOUT, "-p", "WebGpuExecutionProvider", "--against", "CPU", "--op", "SIN") == expected


def test_flags_reach_the_reader(opgap):
    assert "float8" in opgap("registry", CHECKOUT, "-p", "cuda").out
    assert "float8" not in opgap("registry", CHECKOUT, "-p", "cuda", "-DDISABLE_FLOAT8_TYPES").out
    assert "nhwc" not in opgap("registry", CHECKOUT, "-p", "cuda", "-U", "ENABLE_CUDA_NHWC_OPS").out


def test_a_real_process_exits_the_same_way(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "opgap", "audit", "absent"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (2, "", "opgap: absent: no such file or folder\n")
