"""Each format that a user can store opens whole, as its first release wrote it and as people resave it."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from compiled import CHECKOUT

from opgap import api, bench, conformance, stored
from opgap.bench import saved
from opgap.errors import OpgapError
from opgap.registry import snapshot

SHIPPED = Path(snapshot.__file__).with_name("snapshots")
STORED = Path(__file__).with_name("fixtures") / "stored"
READERS = {
    STORED / "snapshot-1.json": lambda file: api.registry(file).kernels,
    STORED / "conform-1.json": conformance.load,
    STORED / "bench-1.json": bench.load,
    CHECKOUT / "docs/OperatorKernels.md": lambda file: api.registry(file).kernels,
}
RESAVES = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: data + b"\n\n \r\n",
}


def test_a_conformance_report_of_format_1():
    written = json.loads((STORED / "conform-1.json").read_bytes())
    report = conformance.load(STORED / "conform-1.json")
    assert report.target == written["target"]
    for case, item in zip(report.cases, written["cases"], strict=True):
        assert item.items() <= asdict(case).items()


def test_a_benchmark_report_of_format_1():
    written = json.loads((STORED / "bench-1.json").read_bytes())
    assert json.loads(json.dumps(saved.document(bench.load(STORED / "bench-1.json")))) == written


@pytest.mark.parametrize("resave", RESAVES)
@pytest.mark.parametrize("file", READERS, ids=lambda file: file.name)
def test_resaving_changes_nothing(tmp_path, file, resave):
    copy = tmp_path / f"A COPY{file.suffix.upper()}"
    copy.write_bytes(RESAVES[resave](file.read_bytes()))
    assert READERS[file](copy) == READERS[file](file)


@pytest.mark.parametrize("file", sorted(SHIPPED.rglob("*.json")), ids=lambda file: file.stem)
def test_a_shipped_snapshot_is_valid(file):
    assert api.registry(file) == snapshot.read_shipped(file.relative_to(SHIPPED).with_suffix("").as_posix())


def test_one_format_can_change_without_the_others(monkeypatch):
    monkeypatch.setattr(stored, "CONFORMANCE", replace(stored.CONFORMANCE, version=2))
    with pytest.raises(OpgapError, match="has format version 1"):
        conformance.load(STORED / "conform-1.json")
    assert api.registry(STORED / "snapshot-1.json").kernels


def test_a_name_that_is_not_unicode_survives(tmp_path):
    written = json.loads((STORED / "snapshot-1.json").read_bytes()) | {"source": "caf\udce9", "a later field": 1}
    (tmp_path / "snapshot.json").write_text(json.dumps(written))
    assert api.registry(tmp_path / "snapshot.json").source == "caf\udce9"
