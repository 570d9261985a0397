"""How a session takes its model, and when it refuses to start."""

import os
import re
import shutil
from pathlib import Path

import onnx
import pytest
from session_models import ATAN, assert_right, floats, parse

from opgap import runtime
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.runtime.native import c_api, library, operators

onnxruntime = pytest.importorskip("onnxruntime")


def with_weights(seed=0):
    """Elu makes the session lower the opset, so the runtime cannot be given the model's own file."""
    model = parse("g (float[2000] x) => (float[2000] y) { e = Elu(x)  a = Atan(e)  y = Add(a, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(2000, seed=seed), "w"))
    return model


def saved(folder, seed=0):
    folder.mkdir()
    onnx.save(with_weights(seed), folder / "m.onnx", save_as_external_data=True, location="w.bin")
    return folder / "m.onnx"


@pytest.mark.parametrize("form", ["proto", "bytes", "path", "text"])
def test_each_form_of_model_is_left_as_it_was(anywhere, tmp_path, monkeypatch, form):
    model, file = with_weights(), saved(tmp_path / "my modèl")
    before = file.read_bytes()
    monkeypatch.chdir(tmp_path)
    given = {"proto": model, "bytes": model.SerializeToString(), "path": file, "text": "my modèl/m.onnx"}[form]
    session = runtime.session(given)
    assert [one.kind for one in session.gaps.closed] == ["opset", "kernel"]
    assert_right(session, model, {"x": floats(2000)})
    assert (model, file.read_bytes(), len(list(file.parent.iterdir()))) == (with_weights(), before, 2)


@pytest.mark.parametrize("is_copy", [False, True])
def test_the_next_model_of_the_same_options_gets_its_own_weights(anywhere, tmp_path, is_copy):
    options = onnxruntime.SessionOptions()
    first = runtime.session(saved(tmp_path / "a", 1), options)
    if is_copy:
        options = first.get_session_options()
    feeds, other = {"x": floats(2000)}, saved(tmp_path / "b", 2)
    assert_right(runtime.session(other, options), with_weights(2), feeds)
    stock = onnxruntime.InferenceSession(saved(tmp_path / "c", 3), options, ["CPUExecutionProvider"])
    assert_right(stock, with_weights(3), feeds)


def test_a_model_in_a_download_cache(anywhere, tmp_path):
    blobs, snapshot = saved(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for name, blob in (("m.onnx", "0a"), ("w.bin", "1b")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    assert_right(runtime.session(snapshot / "m.onnx"), with_weights(), {"x": floats(2000)})


def test_a_proto_beyond_the_size_of_one_message(anywhere, monkeypatch):
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 4000)
    model = with_weights()
    assert_right(runtime.session(model), with_weights(), {"x": floats(2000)})
    assert model == with_weights()


@pytest.mark.parametrize(
    ("given", "message"),
    [(b"", "it has no graph"), (b"\x08\xff", "the model: it is"), ("absent.onnx", "absent.onnx"), (7, "not int")],
)
def test_what_is_no_model_is_one_clear_error(on_host, given, message):
    with pytest.raises(OpgapError, match=message):
        runtime.session(given)


def test_a_wheel_without_cuda_is_refused():
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("the installed onnxruntime has the CUDA provider")
    with pytest.raises(UnavailableError, match="install onnxruntime-gpu"):
        runtime.session(ATAN)


def test_an_old_wheel_is_refused(on_host, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.20.1")
    with pytest.raises(UnavailableError, match=r"1\.21 or later"):
        runtime.session(ATAN)


def test_a_wheel_in_which_a_claim_replaces_the_schema_is_refused(on_host, monkeypatch):
    from opgap.runtime import wheel

    monkeypatch.setattr(operators, "_DECOY_VERSION", 12)
    fresh = operators.Operators(onnxruntime)
    monkeypatch.setattr(wheel, "operators", lambda: fresh)
    monkeypatch.setattr(wheel, "prove_operators", wheel.prove_operators.__wrapped__)
    with pytest.raises(UnavailableError, match="opgap's kernels do not work in onnxruntime"):
        runtime.session(ATAN)


def test_rewrites_alone_need_no_compiler_and_no_cupy(on_host, monkeypatch):
    from opgap.runtime import wheel

    monkeypatch.delattr(wheel, "operators")
    model = parse("g (float[N] x) => (float[N] y) { y = Elu(x) }")
    assert_right(runtime.session(model), model, {"x": floats(3)})


def test_pip_alone_gives_a_compiler(monkeypatch, tmp_path):
    pytest.importorskip("ziglang")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert library.Library().exports.RegisterCustomOps
    assert not list(tmp_path.iterdir())


def test_cc_names_the_compiler_and_finds_no_warning(monkeypatch):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    monkeypatch.setenv("CC", "gcc -std=c11 -Wall -Wextra -Werror")
    assert library.Library().exports.RegisterCustomOps


@pytest.mark.parametrize(
    ("compiler", "message"), [("no-such-cc", "cannot run"), ("false", "failed"), ("", "`runtime`")]
)
def test_a_missing_or_failing_compiler_is_named(monkeypatch, compiler, message):
    monkeypatch.setenv("CC", compiler)
    if not compiler:
        monkeypatch.setenv("PATH", "")
        monkeypatch.setattr(library, "find_spec", lambda name: None)
    with pytest.raises(UnavailableError, match=message):
        library.Library()


def test_the_functions_have_their_positions_in_a_real_header():
    if not os.environ.get("OPGAP_CHECKOUT"):
        pytest.skip("set OPGAP_CHECKOUT to an ONNX Runtime checkout")
    header = Path(os.environ["OPGAP_CHECKOUT"], "include/onnxruntime/core/session/onnxruntime_c_api.h").read_text(
        "utf-8"
    )
    table = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.split("struct OrtApi {")[1].split("\n};")[0], flags=re.DOTALL)
    table = table.replace("ORT_CLASS_RELEASE(", "ORT_API2_STATUS(Release")
    names = re.findall(r"(?:ORT_API2_STATUS\(|ORT_API_CALL\s*\*|ORT_API_T\([^,]+,)\s*(\w+)", table)
    known = {name: position for name, position in c_api.POSITIONS.items() if name in names}
    assert len(known) >= len(c_api.POSITIONS) - 1
    assert known == {name: names.index(name) for name in known}
