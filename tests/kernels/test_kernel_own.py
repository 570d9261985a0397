"""A maintainer's own device function, from its starter to its patch."""

from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from opgap import bench
from opgap.conformance.cases import cases_of
from opgap.errors import OpgapError
from opgap.kernels import device, functions, run, use_folder
from opgap.kernels.registrations import registrations
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

MISH = "x * tanh(log1p(exp(x)))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("host") / "path"))
    # The harness has no clock.
    monkeypatch.setattr(bench, "bench", lambda ops, peers: bench.Report("host", {}, 1, 0, (), {}, (), {}))
    yield
    use_folder(None)


def written(opgap, op, formula):
    file = Path("my kernels", f"{op}.cuh")
    assert opgap("kernel", file).status == 0
    head, _, tail = file.read_text().partition("return ")
    file.write_text(f"{head}return {formula}{tail[1:]}")
    return file


def test_the_starter_fails_and_the_formula_passes(host, opgap):
    file = written(opgap, "Mish", "x")
    status, out, err = opgap("kernel", file)
    assert (status, "Wrong results" in out, "not ready" in err) == (1, True, True)
    file.write_bytes(
        b"\xef\xbb\xbf" + file.read_bytes().replace(b"return x", f"return {MISH}".encode()).replace(b"\n", b"\r\n")
    )
    status, out, err = opgap("kernel", file)
    assert (status, "add an ONNX Runtime checkout" in err) == (0, True)
    assert opgap("conform", "--kernels", file.parent, "--replay", file.parent / "failures").status == 0


@pytest.mark.parametrize("op", ["Mish", "Atan"])
def test_only_a_search_gives_a_user_s_function_hard_values(opgap, op):
    use_folder(written(opgap, op, "x").parent)
    kernels = [kernel for kernel in registrations() if kernel.op == op]
    hard = [any(cases_of(history(ONNX, op), kernels, lambda name: "_hard" in name, search=n)) for n in (0, 1)]
    assert hard == [False, True]


def test_the_user_s_files_beside_the_function_are_left_alone(host, opgap, checkout):
    file = written(opgap, "Mish", MISH)

    def beside():
        return {one.name: one.read_text() for one in file.parent.glob("Mish.*") if one != file}

    file.with_suffix(".md").write_text("my notes")
    file.with_suffix(".json").write_text("my data")
    for _ in range(2):
        status, _, err = opgap("kernel", file, checkout)
        assert (status, "Mish.2.json' --accept-review" in err) == (0, True)
        assert set(beside()) == {"Mish.md", "Mish.json", "Mish.2.md", "Mish.2.json", "Mish.diff"}
    file.with_suffix(".diff").write_text("edited")
    assert opgap("kernel", file).status == 0
    assert beside() == {"Mish.md": "my notes", "Mish.json": "my data", "Mish.diff": "edited", "Mish.2.json": ANY}


def test_attributes_integers_and_two_inputs(xp, opgap):
    written(opgap, "Shrink", "x < -lambd ? x + bias : x > lambd ? x - bias : 0")
    use_folder(written(opgap, "BitwiseAnd", "a & b").parent)
    x = device.upload(np.array([[-3, 0, 6]], np.int16))
    assert run("Shrink", x, opset=9, bias=1, lambd=2).get().tolist() == [[-2, 0, 5]]
    assert run("BitwiseAnd", x, device.upload(np.int16([[5], [2]])), opset=18).get().tolist() == [[5, 0, 4], [0, 0, 2]]


def test_a_compile_error_is_given_once(host, opgap):
    status, out, err = opgap("kernel", written(opgap, "Mish", "absent(x)"))
    assert (status, out, err.count("does not compile")) == (2, "", 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Mihs.cuh", "did you mean Mish"),
        ("Mish.cu", "end in .cuh"),
        ("Gelu.cuh", "`approximate` is not one number"),
        ("Where.cuh", "one or two inputs"),
        ("IsNaN.cuh", "not numbers of one type"),
    ],
)
def test_what_cannot_be_started(opgap, name, message):
    status, _, err = opgap("kernel", name)
    assert (status, message in err, Path(name).exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("up to schema version", "", "needs a comment such as"),
        ("SeluFunction", "Selu", "must define `struct SeluFunction`"),
        ("alpha, gamma", "alpha", "`float alpha;` `float gamma;`"),
        ("float alpha", "double alpha", "must be the operator's attributes"),
        ("struct", "#include <math.h>\nstruct", "must include nothing"),
    ],
)
def test_a_file_that_breaks_the_rules_is_refused(old, new, message):
    Path("selu.CUH").write_text((functions.SHIPPED / "Selu.cuh").read_text().replace(old, new))
    with pytest.raises(OpgapError, match=message):
        use_folder(".")
