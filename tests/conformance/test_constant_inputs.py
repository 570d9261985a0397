"""Cases whose model stores some inputs, as real models store their weights."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from opgap.conformance import conform, folders
from opgap.conformance.cases import cases_of
from opgap.conformance.causes import upstream
from opgap.conformance.targets.ort import request_for
from opgap.errors import OpgapError
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration

pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")


def fed_and_twins(op, version):
    kernel = Registration("test", ONNX, op, 1, 99, {"T": frozenset(["tensor(float)"])})
    cases = list(cases_of([schemas.schema_at(ONNX, op, version)], [kernel], lambda name: "_hard" in name))
    fed = {case.name: case for case in cases if not case.sample.constants}
    return fed, [case for case in cases if case.sample.constants]


def test_every_draw_of_an_operator_with_weights_has_a_twin_with_the_same_values():
    fed, twins = fed_and_twins("Gemm", 13)
    assert [twin.name.replace("_constant", "") for twin in twins] == list(fed)
    for twin, plain in zip(twins, fed.values(), strict=True):
        stored = {one.name: onnx.numpy_helper.to_array(one) for one in twin.model.graph.initializer}
        assert [one.name for one in twin.model.graph.input] == list(twin.sample.feeds) != []
        np.testing.assert_equal(stored | twin.sample.feeds, plain.sample.inputs)
    assert {"x0" in twin.sample.constants for twin in twins} == {True, False}


def test_other_operators_have_fewer_twins_and_those_of_one_input_none():
    fed, twins = fed_and_twins("Sub", 14)
    assert 0 < len(twins) < len(fed) / 3
    assert not fed_and_twins("Neg", 13)[1]


def test_twins_that_share_a_session_keep_their_own_constants():
    request = request_for(fed_and_twins("Gemm", 13)[1][:8])
    model = onnx.load_from_string(request["model"])
    model.graph.name = "shared"
    onnx.checker.check_model(model, full_check=True)
    assert list(request["feeds"]) == [one.name for one in model.graph.input]


@pytest.fixture(scope="module")
def cause(tmp_path_factory):
    """The faulty provider gets Gemm wrong only where the model stores an input."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty")))
        patch.setattr("opgap.conformance.targets.ort_device.DeviceTarget.shares_sessions", False)
        names = ["sweep_gemm_hard?-v13-float", "sweep_gemm_hard?_constant-v13-float"]
        report = conform(["Gemm"], target="ort-cuda", names=names, save=tmp_path_factory.mktemp("failures"), jobs=1)
    assert all("_constant" in name for one in report.causes for name in one.cases)
    return report.causes[0]


def test_a_fault_in_the_path_for_weights_is_found_and_named(cause):
    assert cause.confirmed and "is a constant" in cause.title
    assert ": constant float" in cause.example.node


def test_a_saved_twin_keeps_its_constants(cause):
    folder = Path(cause.example.saved)
    (case,) = folders.load(folder)
    assert case.sample.constants and list(case.sample.inputs) == list(filter(None, case.sample.node.input))
    assert (folder / upstream.TEST).read_text().count("/*is_initializer=*/true") == len(case.sample.constants)
    assert [one.status for one in conform(target="ort-cpu", replay=folder).cases] == ["pass"]


def test_the_script_of_a_twin_feeds_only_the_other_inputs(cause, monkeypatch):
    monkeypatch.chdir(cause.example.saved)
    script = re.search(r"```python\n(.*?)\n```", Path(upstream.ISSUE).read_text(), re.DOTALL)[1]
    scope = {}
    exec(re.sub(r"\[\(?\"CUDAExecutionProvider.*\]", '["CPUExecutionProvider"]', script), scope)
    assert scope["model"].graph.initializer
    assert list(scope["inputs"]) == [one.name for one in scope["model"].graph.input]


def test_a_saved_model_whose_constant_lies_in_another_file_is_refused(tmp_path):
    (twin, *_) = fed_and_twins("Gemm", 13)[1]
    model = twin.sample.model(13)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "elsewhere.bin")
    (tmp_path / folders.MODEL).write_bytes(model.SerializeToString())
    with pytest.raises(OpgapError, match="keeps its data in another file"):
        folders.load(tmp_path)
