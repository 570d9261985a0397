"""The releases that ship with opgap."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from compiled import CHECKOUT
from model_text import placed, unary

from opgap import api
from opgap.errors import OpgapError
from opgap.registry import gpu_wheel, release, shipped, snapshot
from opgap.registry.model import ONNX, CpuMemory, major_and_minor

REGISTRY = Path(__file__).parents[1] / "registry"


def test_every_minor_release_ships():
    minors = [major_and_minor(one)[1] for one in shipped.releases()]
    assert minors == list(range(16, minors[-1] + 1))


@pytest.mark.parametrize("name", shipped.releases())
def test_a_release_says_what_its_cuda_kernels_keep_in_cpu_memory(name):
    found = api.registry(shipped.minor(name), providers=["cpu", "cuda"])
    assert (found.source, found.release, found.notes) == (f"onnxruntime {name}", name, ())
    assert all(kernel.cpu_memory for kernel in found.kernels if kernel.provider == "cuda")
    assert {kernel.cpu_memory for kernel in found.of("cuda", ONNX, "Shape")} == {CpuMemory(outputs=frozenset([0]))}
    assert len(set(found.kernels)) == len(found.kernels)


@pytest.mark.parametrize(("name", "opset", "ranges"), [("1.16", 19, set()), ("1.21", 22, {"16+"})])
def test_an_earlier_release_has_its_own_kernels_and_ceiling(name, opset, ranges):
    found = api.registry(name)
    assert (found.opsets[ONNX], {one.versions for one in found.of("cuda", ONNX, "GridSample")}) == (opset, ranges)


@pytest.mark.parametrize(("name", "placement"), [("1.27", "none"), ("1.30", "none"), ("1.32", "gpu")])
def test_some_releases_have_opset_27_and_do_not_load_it(name, placement):
    if onnx.defs.onnx_opset_version() < 27:
        pytest.skip("needs an onnx that has opset 27")
    assert placed(unary("Relu", opset=27), api.registry(name)) == f"Relu:{placement}"


def test_a_patch_release_takes_its_minors_and_says_so():
    minor, patch = api.registry("1.24"), api.registry("1.24.3")
    assert patch == replace(minor, notes=patch.notes)
    assert "1.24.3" in patch.notes[0]
    assert "webgpu" in api.registry("1.32.7").providers


@pytest.mark.parametrize("name", ["1.15", "1.99.0", "1.24.3.1", "2.24"])
def test_a_release_that_does_not_ship_is_refused(name):
    with pytest.raises(OpgapError, match=f"no snapshot of release {name} ships with opgap; it has 1.16 to"):
        api.registry(name)


def test_a_folder_does_not_shadow_a_release(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT, tmp_path / "1.24")
    monkeypatch.chdir(tmp_path)
    assert (api.registry("1.24").tree, bool(api.registry("./1.24", providers=["cpu"]).tree)) == (None, True)


def test_recording_a_release_keeps_the_earlier_ones(tmp_path):
    newest = shipped.read(shipped.releases()[-1])
    for folder in ("snapshots", shipped.FOLDER):
        (tmp_path / folder).mkdir()
    (replaced := tmp_path / "snapshots" / f"{newest.release}.json").touch()
    release.record_releases([replace(newest, release="9.0.0", kernels=newest.kernels[1:])], tmp_path)
    for file in (REGISTRY / shipped.FOLDER).iterdir():
        assert (tmp_path / shipped.FOLDER / file.name).read_text() == file.read_text()
    differences = json.loads((tmp_path / shipped.FOLDER / replaced.name).read_text())
    assert (differences["lacks"], differences["has"]) == ([], ["cpu ai.onnx Abs 6-12; T=float"])
    assert [file.name for file in (tmp_path / "snapshots").iterdir()] == ["9.0.0.json"]


@pytest.mark.skipif(not os.environ.get("OPGAP_GPU_WHEEL"), reason="needs OPGAP_GPU_WHEEL, an onnxruntime-gpu file")
def test_a_gpu_wheel_reads_as_it_was_recorded():
    found = gpu_wheel.read(Path(os.environ["OPGAP_GPU_WHEEL"]))
    recorded = shipped.read(shipped.release_for(found.release))
    assert {(one, one.cpu_memory) for one in found.kernels} == {(one, one.cpu_memory) for one in recorded.kernels}


def test_a_note_on_another_provider_is_left_out(tmp_path):
    (file := tmp_path / "all.json").write_text(json.dumps(snapshot.document(api.registry(CHECKOUT))))
    assert any("dml" in note for note in api.audit(file, provider="dml", ops=["Relu"]).notes)
    assert not any("dml" in note for note in api.audit(file, ops=["Relu"]).notes)
    assert not any("dml is read" in note for note in api.diff(file, "1.24").notes)
