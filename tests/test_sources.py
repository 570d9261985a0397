"""Snapshots, OperatorKernels.md and the installed wheel."""

import json
import re
from dataclasses import replace

import pytest
from compiled import CHECKOUT, FIXTURES
from trees import add_kernel, constrained, kernel, tensors

from opgap import api
from opgap.errors import OpgapError
from opgap.registry import installed, snapshot, table
from opgap.registry.model import ONNX, ONNX_ML

KERNEL = {"provider": "cuda", "domain": "ai.onnx", "op": "Abs", "since": 6, "until": None, "types": {}}
HEAD = "## Operators implemented by CUDAExecutionProvider\n|**Operator Domain:** *ai.onnx*||||\n"


def read_snapshot(**fields):
    return snapshot.read("s.json", json.dumps({"format_version": 1, "kernels": [KERNEL]} | fields).encode())


def test_a_snapshot_keeps_everything(checkout):
    add_kernel(checkout, "Abs", "13", constrained("Magic()"))
    original = api.registry(checkout)
    restored = snapshot.read("s.json", json.dumps(snapshot.document(original)).encode())
    assert original.unresolved
    assert restored == original
    assert [one.span for one in restored.kernels] == [one.span for one in original.kernels]


def test_a_stored_format_1_snapshot_still_opens():
    stored = api.registry(FIXTURES / "stored/snapshot-1.json")
    assert (stored.providers, stored.opsets) == (("acme", "webgpu"), {ONNX: 25, ONNX_ML: 5})
    assert stored.kernels == api.registry(CHECKOUT, providers=stored.providers).kernels


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_snapshot_opens_as_powershell_redirects_it(tmp_path, encoding):
    stored = FIXTURES / "stored/snapshot-1.json"
    (tmp_path / "A B.JSON").write_text(stored.read_text(), encoding, newline="\r\n")
    assert api.registry(tmp_path / "A B.JSON") == api.registry(stored)


def test_a_bare_snapshot_gets_its_providers_and_ceiling_from_its_kernels():
    read = read_snapshot(kernels=[KERNEL | {"provider": "CUDAExecutionProvider", "domain": "", "until": 2**31 - 1}])
    assert (read.kernels, read.providers, read.opsets[ONNX]) == ((kernel("cuda", "Abs", "6+"),), ("cuda",), 6)
    assert "inferred" in read.notes[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format_version": 2}, "has format version 2"),
        ({"format_version": "1"}, 'the number "format_version"'),
        ({"kernels": {}}, "kernels: Input should be a valid list"),
        ({"kernels": [KERNEL, 3]}, "kernels.1: "),
        ({"kernels": [KERNEL | {"since": "six"}]}, "kernels.0.since: "),
        ({"kernels": [KERNEL | {"since": 6.5}]}, "kernels.0.since: "),
        ({"kernels": [{name: value for name, value in KERNEL.items() if name != "until"}]}, "kernels.0.until: "),
        ({"kernels": [KERNEL | {"types": {"T": "tensor(float)"}}]}, "kernels.0.types.T: "),
        ({"kernels": [KERNEL | {"file": "a.cc", "line": 1, "bytes": [1]}]}, "kernels.0.bytes"),
        ({"opsets": {"ai.onnx": None}}, "opsets.ai.onnx: "),
        ({"unresolved": [{"provider": "cuda", "message": "", "op": []}]}, "unresolved.0.op: "),
    ],
)
def test_a_broken_snapshot_is_told_where_it_is_broken(fields, message):
    with pytest.raises(OpgapError, match=f"^s.json .*{re.escape(message)}"):
        read_snapshot(**fields)


def test_the_default_source_is_the_newest_shipped_release():
    shipped = api.registry()
    assert shipped == api.registry(snapshot.shipped_releases()[-1])
    assert all(shipped.of(provider, ONNX, "Conv") for provider in ("cpu", "cuda"))


def test_table_rows():
    text = HEAD + (
        "|Abs|*in* X:**T**|13+|**T** = tensor(float), tensor(int8)<br/> **U** = tensor(bool)|\n"
        "|||12|**T** = tensor(float)|\n| | | [6, 11] | **T** = tensor(float) |\n| |\n"
        "|**Operator Domain:** *ai.onnx.ml*||||\n"
        "|ZipMap|x|1+|**T** = map(int64,tensor(float)), seq(map(string,tensor(float)))|\n"
    )
    *rows, zipmap = table.rows("t.md", text)
    assert rows == [
        kernel("cuda", "Abs", "13+", T="float int8", U="bool"),
        kernel("cuda", "Abs", "12", T="float"),
        kernel("cuda", "Abs", "6-11", T="float"),
    ]
    assert (zipmap.domain, zipmap.types) == (ONNX_ML, {"T": {"map(int64, float)", "seq(map(string, float))"}})
    assert (rows[1].span.line, text[rows[1].span.start : rows[1].span.end]) == (4, "|||12|**T** = tensor(float)|")


@pytest.mark.parametrize(
    "row", ["|Abs|x|13|", "|Abs|x|new|**T** = tensor(float)|", "|||13|**T** = tensor(float)|", "|Abs|x|13|float|"]
)
def test_a_row_that_is_not_understood_is_an_error(row):
    with pytest.raises(OpgapError, match=r"t\.md:3: this is not a row"):
        table.read("t.md", HEAD + row)


def test_rows_merge_only_within_a_range():
    kernels = [kernel("cuda", "Abs", at, T=one) for at, one in (("6-12", "int8"), ("13+", "float"), ("13+", "bool"))]
    assert table.merge(kernels) == [replace(kernels[1], types={"T": tensors("float bool")}), kernels[0]]


WHEEL = """
__version__ = "0.0.1"
def get_available_providers(): return ["CUDAExecutionProvider", "AzureExecutionProvider", "CPUExecutionProvider"]
"""
STATE = """
import os, signal
from types import SimpleNamespace as Item
print("a warning on standard output")
def relu(provider):
    return Item(provider=provider, domain="", op_name="Relu", version_range=(14, 2**31 - 1),
                type_constraints={"T": ["tensor(float)"]})
"""
OLD_WHEEL = "def get_all_opkernel_def(): return [relu('CPUExecutionProvider'), relu('CUDAExecutionProvider')]"
NEW_WHEEL = """
def get_all_operator_schema(): return [Item(domain="", since_version=21), Item(domain="com.acme", since_version=99)]
def get_registered_ep_kernel_defs(provider): return [relu(provider)]
import onnxruntime
onnxruntime.preload_dlls = lambda: os._exit(139)
"""


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """Installs a stand-in for onnxruntime."""

    def install(state):
        (tmp_path / "onnxruntime/capi").mkdir(parents=True)
        (tmp_path / "onnxruntime/__init__.py").write_text(WHEEL)
        (tmp_path / "onnxruntime/capi/onnxruntime_pybind11_state.py").write_text(STATE + state)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


def test_an_old_wheel(wheel):
    wheel(OLD_WHEEL)
    read = api.registry("Installed")
    assert read.kernels == tuple(kernel(name, "Relu", "14+", T="float") for name in ("cuda", "cpu"))
    assert (read.source, read.opsets[ONNX]) == ("onnxruntime 0.0.1", 14)


def test_a_provider_that_lists_no_kernels_is_unknown(wheel):
    wheel("def get_all_opkernel_def(): return [relu('CPUExecutionProvider')]")
    assert [gap.effect for gap in api.audit("installed", ops=["Relu"]).gaps] == ["unknown"]


def test_a_wheel_that_crashes_on_one_provider(wheel):
    wheel(NEW_WHEEL)
    read = api.registry("installed")
    assert (read.providers, read.opsets[ONNX], read.notes) == (("cpu",), 21, ())
    assert "crashed with status 139" in read.unresolved[0].message
    with pytest.raises(OpgapError, match="cannot read the cuda kernels"):
        api.audit("installed")


def test_a_wheel_that_cannot_be_imported(wheel):
    wheel("raise ImportError('libcudnn is missing')")
    with pytest.raises(OpgapError, match="cannot import onnxruntime: ImportError: libcudnn is missing"):
        api.registry("installed")


def test_a_wheel_that_hangs(wheel, monkeypatch):
    wheel("import time; time.sleep(60)")
    monkeypatch.setattr(installed, "_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(OpgapError, match="no answer"):
        api.registry("installed")


def test_no_wheel(monkeypatch):
    monkeypatch.setattr(installed, "find_spec", lambda name: None)
    with pytest.raises(OpgapError, match="onnxruntime is not installed"):
        api.registry("installed")
