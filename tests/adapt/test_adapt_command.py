"""`opgap adapt` and its files: the input and the weights stay as they are."""

import json

import numpy as np
import onnx
import pytest
from adapting import assert_same_results, parse

from opgap import api

WEIGHT = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


def save(path, **options):
    model = parse("(float[N,64] x) => (float[N,64] y) { m = MatMul(x, w) e = Elu(m) y = Atan(e) }", 22)
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    model.metadata_props.add(key="licence", value="MIT")
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **options)
    return path


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def external(tmp_path):
    return save(tmp_path / "my models/m.onnx", save_as_external_data=True, location="m.data")


def test_the_report_lists_each_change_and_each_gap_that_remains(opgap, tmp_path):
    old, new = save(tmp_path / "m.onnx"), tmp_path / "new.onnx"
    done = opgap("adapt", old, "--output", new)
    assert done.status == 0
    assert "The opset is lowered from 22 to 21." in done.out
    assert "On the CPU: cuda has no kernel for Atan" in done.out
    report = json.loads(opgap("adapt", old, "-o", new, "--format", "json").out)
    assert [change["kind"] for change in report["changes"]] == ["opset"]
    assert [[cause["op"] for cause in report[when]["causes"]] for when in ("before", "after")][1] == ["Atan"]
    written, original = onnx.load(new), onnx.load(old)
    assert (written.graph, written.metadata_props) == (original.graph, original.metadata_props)


@pytest.mark.parametrize("place", ["my models/new.onnx", "new.onnx"])
def test_external_weights_are_found_beside_the_new_model(external, tmp_path, place):
    before = contents(external.parent)
    for _ in range(2):
        api.adapt(external, tmp_path / place)
    assert contents(external.parent).items() >= before.items()
    onnx.checker.check_model(tmp_path / place, full_check=True)
    assert_same_results(str(external), str(tmp_path / place), x=WEIGHT)


@pytest.mark.parametrize("name", ["m.onnx", "m.data"])
def test_neither_the_input_nor_its_weights_are_overwritten(opgap, external, name):
    before = contents(external.parent)
    assert opgap("adapt", external, "-o", external.with_name(name)).status == 2
    with pytest.raises(api.OpgapError):
        api.adapt(external, external.with_name(name))
    assert contents(external.parent) == before


def test_another_models_weights_are_not_overwritten(opgap, external, tmp_path):
    (tmp_path / "m.data").write_text("another model's")
    done = opgap("adapt", external, "-o", tmp_path / "new.onnx")
    assert (done.status, "another file has that name" in done.err) == (2, True)
    assert ((tmp_path / "m.data").read_text(), (tmp_path / "new.onnx").exists()) == ("another model's", False)


def test_a_file_outside_the_models_folder_is_never_copied(opgap, external, tmp_path):
    (tmp_path / "secret").write_text("secret")
    external.with_name("m.data").unlink()
    external.with_name("m.data").symlink_to(tmp_path / "secret")
    (tmp_path / "out").mkdir()
    assert opgap("adapt", external, "-o", tmp_path / "out/new.onnx").status == 2
    assert contents(tmp_path / "out") == {}


def test_a_model_without_its_weights_is_still_adapted(external, tmp_path):
    external.with_name("m.data").unlink()
    result = api.adapt(external, tmp_path / "new.onnx")
    assert result.changes
    assert "m.data was not found" in result.notes[-1]


def test_a_file_that_is_no_model_is_named(opgap, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"PK\x03\x04")
    done = opgap("adapt", tmp_path / "m.onnx", "-o", tmp_path / "new.onnx")
    assert (done.status, "m.onnx: it is a zip archive" in done.err) == (2, True)
