"""`opgap run` and `opgap conform --target runtime`. Their child processes use the host harness, or the real GPU."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from session_models import floats, parse

from opgap.conformance import Status, conform
from opgap.conformance.recording import run_of
from opgap.kernels import use_folder
from opgap.runtime import cuda

pytest.importorskip("onnxruntime")

HARNESS = Path(__file__).with_name("host")
WRONG_ATAN = "// Atan, up to schema version 22.\n"
WRONG_ATAN += "struct AtanFunction { template <class T> __device__ T operator()(T x) const { return x; } };"


@pytest.fixture
def children(anywhere, monkeypatch, tmp_path):
    if cuda.DEVICE == "cpu":
        folders = [HARNESS / "session_path", HARNESS / "path"]
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    monkeypatch.chdir(tmp_path)


def saved(text, name="my model.onnx", opset=22):
    onnx.save(parse(text, opset), name)
    return name


def test_run_compares_and_times_both_sessions(children, opgap):
    model = saved("g (float[batch, 8] x) => (float[batch, 8] y) { a = Atan(x)  n = Neg(a)  y = Atan(n) }")
    status, out, _ = opgap("run", model, "--dim", "batch=5", "--seconds", "0", "--format", "json")
    result = json.loads(out)
    assert (status, result["format_version"], result["inputs"]) == (0, 1, {"x": "float[5, 8]"})
    assert [(one["name"], one["agreement"]) for one in result["outputs"]] == [("y", "same")]
    assert [len(one["nodes"]) for one in result["gaps"]["closed"]] == [2]
    assert (result["stock"]["runs"], result["closed"]["runs"]) == (3, 3)
    nodes = {one["op"]: (one["nodes"], one["on_cpu"]) for one in result["closed"]["operators"]}
    assert nodes == {"Atan": (2, False), "Neg": (1, False)}


def test_run_exits_1_when_a_kernel_is_wrong(children, opgap, tmp_path, request):
    request.addfinalizer(lambda: use_folder(None))
    (tmp_path / "Atan.cuh").write_text(WRONG_ATAN)
    np.savez("in.npz", x=floats(6))
    model = saved("g (float[N] x) => (float[N] y) { y = Atan(x) }", str(tmp_path / "m.onnx"))
    status, out, _ = opgap(
        "run", model, "--inputs", "in.npz", "--kernels", ".", "--seconds", "0", "--format", "markdown"
    )
    assert (status, out.splitlines()[0]) == (1, "## `m.onnx`: the outputs differ")
    assert "| `y` | different |" in out
    assert str(tmp_path) not in out


def test_run_shows_a_model_that_only_loads_closed(children, opgap):
    model = saved("g (bfloat16[3] x) => (bfloat16[3] y) { y = Atan(x) }")
    status, out, _ = opgap("run", model, "--seconds", "0")
    assert (status, "it runs only with its gaps closed" in out, "not compared" in out) == (0, True, True)


def test_run_exits_2_if_the_model_does_not_run_at_all(children, opgap):
    model = saved("g (float[2] x, int64 axis) => (float[2] y) { y = CumProd(x, axis) }", opset=26)
    status, out, err = opgap("run", model)
    assert (status, out) == (2, "")
    assert "does not run, even with its gaps closed: opgap: axes [1] must lie in" in err


def test_some_cases_pass_through_a_session(children):
    names = ["test_atan", "test_col2im_pads", "test_resize_*_antialias", "test_bitcast_float32_to_int32"]
    ops = ["Atan", "Col2Im", "Resize", "BitCast"]
    report = conform(ops, target="runtime", names=names, jobs=1)
    assert {(case.op, case.status) for case in report.cases} == {(op, Status.PASS) for op in ops}
    assert run_of(report).provider != "cuda"  # Such a run is no evidence about the provider's own kernels.


def test_every_case_passes_through_a_session_on_the_gpu(on_cuda):
    assert not conform(target="runtime").failed
