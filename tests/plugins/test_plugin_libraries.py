"""Plugin providers as sources and targets, on a tiny one that the tests compile."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import onnx.parser
import pytest
from compiled import CHECKOUT

from opgap import api
from opgap.conformance import conform, recording
from opgap.errors import OpgapError
from opgap.registry import installed, plugins
from opgap.registry.model import CpuMemory

onnxruntime = pytest.importorskip("onnxruntime", minversion="1.25", reason="needs the onnxruntime wheel")
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")

CASES = {"ops": ["Abs", "Neg", "Relu"], "names": ["test_abs", "test_neg", "test_relu"], "jobs": 1}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """`build("EMPTY")` gives the library with that macro defined, in a path with a space."""

    @cache
    def library(macro="KERNELS"):
        file = tmp_path_factory.mktemp("a plugin") / "libtiny.so"
        source = Path(__file__).with_name("tiny_plugin.c")
        subprocess.run(["gcc", "-std=gnu11", "-shared", "-fPIC", f"-D{macro}", source, "-o", file], check=True)
        return file

    return library


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """This file exists once the library has been loaded."""
    monkeypatch.setenv("TINY_PLUGIN_TRACE", str(tmp_path / "loaded"))
    return tmp_path / "loaded"


def statuses(report):
    return {case.op: case.status for case in report.cases}


def test_the_kernels_are_those_that_the_runtime_lists(build):
    found = api.registry(build())
    assert (found.providers, found.plugins) == (("tiny", "cpu"), {"tiny": "0.1.0"})
    (listed,) = installed.run_probe("plugin_probe.py", None, "cannot list", "list", str(build()), "tiny")
    own = {kernel.op: kernel for kernel in found.kernels if kernel.provider == "tiny"}
    assert own == {item["op"]: installed.registration("tiny", item) for item in listed["registries"][0]}
    assert (own["Abs"].cpu_memory, own["Neg"].cpu_memory) == (CpuMemory(inputs=frozenset([0])), CpuMemory())


def test_an_audit_takes_the_librarys_own_provider_and_its_options(build, opgap, monkeypatch):
    def kinds(*options):
        document = json.loads(opgap("audit", "libtiny.so", "--op", "Relu", "--format", "json", *options).out)
        return document["provider"], [gap["kind"] for gap in document["gaps"]]

    monkeypatch.chdir(build().parent)
    assert kinds() == ("tiny", ["operator"])
    assert kinds("--option", "withRelu=1") == ("tiny", ["type"])


def test_a_plugin_that_compiles_is_unknown_and_an_empty_one_lacks_everything(build, opgap):
    assert {gap.effect for gap in api.audit(build("COMPILES")).gaps} == {"unknown"}
    gate = opgap("audit", build("COMPILES"), "--fail-on", "operator")
    assert (gate.status, "0 missing operators" in gate.out, "compiles subgraphs" in gate.out) == (1, True, True)
    empty = api.audit(build("EMPTY"), ops=["Neg"])
    assert [(gap.kind, gap.effect) for gap in empty.gaps] == [("operator", "cpu")]
    assert "has no kernels and compiles no subgraphs" in empty.notes[0]


@pytest.mark.parametrize("command", [("audit",), ("conform", "Neg", "--target")])
@pytest.mark.parametrize(("macro", "words"), [("NO_DEVICE", "finds no device"), ("CRASHES", "crashed")])
def test_a_plugin_that_cannot_start_is_an_error(build, opgap, command, macro, words):
    done = opgap(*command, build(macro))
    assert (done.status, done.out, words in done.err) == (2, "", True)


def test_another_file_is_no_plugin(build, tmp_path):
    (text := tmp_path / "text.SO").write_text("no library")
    other = build("CreateEpFactories=Other")
    for file, words in (text, "cannot load"), (other, "is no plugin provider"), (tmp_path / "gone.so", "no such file"):
        with pytest.raises(OpgapError, match=words):
            api.registry(file)


def test_a_library_is_a_target(build, tmp_path):
    report = conform(**CASES, target=build(), save=tmp_path)
    assert statuses(report) == {"Abs": "fail", "Neg": "pass", "Relu": "fallback"}
    assert [case.predicted for case in report.cases] == ["gpu", "gpu", "cpu"]
    run = recording.run_of(report)
    assert (run.provider, run.release, [fault.on_cpu for fault in run.faults]) == ("tiny", "plugin-0.1.0", ["right"])
    assert statuses(conform(target=build(), replay=tmp_path)) == {"Abs": "fail"}


def test_a_cuda_plugin_counts_as_cuda(build):
    library = build('NAME="CUDAExecutionProvider"')
    report = conform(["Abs", "Neg"], target=library, names=["test_abs", "test_neg", "test_neg_example"], jobs=1)
    assert [case.status for case in report.cases] == ["fail", "pass", "pass"]
    assert recording.run_of(report).provider == "cuda"


def test_an_option_reaches_the_target_and_the_command_that_replays(build, tmp_path):
    report = conform(**CASES, target=build(), options={"withRelu": "1"}, save=tmp_path)
    assert statuses(report)["Relu"] == "pass"
    assert "--option withRelu=1" in next(tmp_path.glob("*/README.txt")).read_text()


@pytest.mark.parametrize("target", [(), ("--target", "ort-cpu"), ("--target", "cupy")])
def test_an_option_that_no_provider_would_get_is_an_error(opgap, target):
    done = opgap("conform", "Round", "--option", "a=1", *target)
    assert (done.status, "option" in done.err) == (2, True)


def test_a_plugin_that_compiles_is_not_blamed_for_the_cpus_errors(build):
    names = ["test_neg", "test_abs", "test_lstm_batchwise-v14"]
    report = conform(["Neg", "Abs", "LSTM"], target=build("COMPILES"), names=names, jobs=1)
    assert statuses(report) == {"Neg": "pass", "Abs": "fallback", "LSTM": "unsupported"}
    assert {case.predicted for case in report.cases} == {"unknown"}


def test_a_model_is_verified_on_the_library(build, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 14]> g (float[N] x) => (float[N] y) { a = Relu(x) y = Round(a) }'
    onnx.save(onnx.parser.parse_model(text), file := tmp_path / "m.onnx")
    (found,) = api.model(file, build(), verify=True, options={"withRelu": "1"}).models
    assert (found.verification.observed, found.verification.disagreements) == (("gpu", "cpu"), ())


def test_a_wheel_is_loaded_only_when_its_provider_is_named(build, tmp_path, monkeypatch, trace):
    (tmp_path / "onnxruntime_ep_tiny.py").write_text(f"def get_library_path():\n    return {str(build())!r}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "tiny" not in api.registry("installed").providers
    assert conform(["Neg"], names=["test_neg"], jobs=1).target != "ort-tiny"
    assert plugins.installed_library("other") is None
    assert not trace.exists()
    assert api.registry("installed", providers=["TinyExecutionProvider"]).of("tiny", "ai.onnx", "Neg")
    assert statuses(conform(**CASES, target="ORT-Tiny"))["Neg"] == "pass"
    assert trace.exists()


def test_no_library_is_loaded_for_a_checkout_or_a_report_that_holds_it(build, tmp_path, opgap, trace):
    checkout = shutil.copytree(CHECKOUT, tmp_path / "checkout.so")
    library = shutil.copy(build(), checkout / "onnxruntime/core/providers/cuda")
    report = {"format_version": 1, "target": str(library), "cases": []}
    (evidence := tmp_path / "report.json").write_text(json.dumps(report))
    assert opgap("audit", checkout, "--evidence", evidence).status == 0
    assert not trace.exists()
