"""Provider options choose among a source's kernels."""

import json
from pathlib import Path

import pytest

from opgap import api
from opgap.cli.options import provider_options
from opgap.errors import OpgapError
from opgap.registry import snapshot
from opgap.registry.model import Registry
from opgap.registry.options import alternatives


def _add(*types: str, **needs: str) -> dict[str, object]:
    listed = {"T": [f"tensor({name})" for name in types]}
    return {
        "provider": "webgpu",
        "domain": "",
        "op": "Add",
        "since": 14,
        "until": None,
        "types": listed,
        "needs": needs,
    }


@pytest.fixture
def source(tmp_path: Path) -> Path:
    switch = {"provider": "webgpu", "values": ["0", "1"], "value": "0"}
    document = {
        "format_version": 1,
        "options": [
            {**switch, "key": "enableGraphCapture", "implies": ["enableInt64"]},
            {**switch, "key": "enableInt64"},
            {"provider": "webgpu", "key": "deviceId"},
        ],
        "kernels": [_add("float", enableInt64="0")],
        "inactive": [_add("float", "int64", enableInt64="1")],
    }
    (tmp_path / "options.json").write_text(json.dumps(document))
    return tmp_path / "options.json"


def _has_int64(registry: Registry) -> bool:
    (kernel,) = registry.kernels
    return "tensor(int64)" in kernel.types["T"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, False),
        ({"deviceId": "3"}, False),
        ({"enableInt64": "0"}, False),
        ({"enableInt64": "1"}, True),
        ({"ENABLEINT64": "1"}, True),
        ({"ep.webgpuexecutionprovider.enableInt64": "1"}, True),
        ({"enableGraphCapture": "1", "enableInt64": "0"}, True),
    ],
)
def test_options_choose_the_kernels(source: Path, options: dict[str, str], expected: bool) -> None:
    assert _has_int64(api.registry(source, options=options)) is expected


def test_a_snapshot_keeps_its_options_and_can_be_set_again(source: Path) -> None:
    source.write_text(json.dumps(snapshot.document(api.registry(source, options={"enableInt64": "1"}))))
    assert _has_int64(api.registry(source))
    assert not _has_int64(api.registry(source, options={"enableInt64": "0"}))


def test_only_the_narrowest_alternative_is_offered(source: Path) -> None:
    assert [name for name, _ in alternatives(api.registry(source), "webgpu", "Add")] == ["enableInt64=1"]


@pytest.mark.parametrize(
    ("options", "message"), [({"enableInt32": "1"}, "did you mean enableInt64"), ({"enableInt64": "on"}, "is 0 or 1")]
)
def test_an_unknown_option_or_value_is_an_error(source: Path, options: dict[str, str], message: str) -> None:
    with pytest.raises(OpgapError, match=message):
        api.audit(source, provider="webgpu", options=options)


def test_a_provider_without_options_refuses_any() -> None:
    with pytest.raises(OpgapError, match="no option of cuda"):
        api.registry(providers=["cuda"], options={"enableInt64": "1"})


def test_an_option_needs_a_value() -> None:
    with pytest.raises(OpgapError, match="KEY=VALUE"):
        provider_options(["enableInt64"])
