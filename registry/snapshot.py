"""A registry as JSON. docs/formats.md describes the format."""

import json
from dataclasses import asdict, replace
from importlib.resources import files
from typing import NotRequired, Required

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from opgap import stored
from opgap.registry import ceiling
from opgap.registry.model import (
    INT_MAX,
    ONNX,
    ONNX_ML,
    CpuMemory,
    Option,
    Registration,
    Registry,
    Unresolved,
    major_and_minor,
    provider_name,
    served_versions,
    type_name,
    wheel_release,
)
from opgap.registry.options import with_kernels
from opgap.spans import Span

_SHIPPED = files("opgap.registry") / "snapshots"

_Pair = tuple[int, int]


class _Place(TypedDict, total=False):
    file: str | None
    line: int | None
    bytes: _Pair


class _Kernel(_Place):
    provider: str
    domain: str
    op: str
    since: int
    until: int | None
    types: dict[str, list[str]]
    unresolved: NotRequired[list[str]]
    cpu_inputs: NotRequired[list[int]]
    cpu_outputs: NotRequired[list[int]]
    needs: NotRequired[dict[str, str]]


class _Option(TypedDict, total=False):
    provider: Required[str]
    key: Required[str]
    values: list[str]
    value: str | None
    implies: list[str]


class _Unresolved(_Place, total=False):
    provider: Required[str]
    message: Required[str]
    op: str | None
    ops: list[str]
    domain: str | None
    versions: _Pair | None


class _Snapshot(TypedDict, total=False):
    kernels: Required[list[_Kernel]]
    source: str
    release: str | None
    plugins: dict[str, str]
    providers: list[str]
    opsets: dict[str, int]
    notes: list[str]
    unresolved: list[_Unresolved]
    options: list[_Option]
    inactive: list[_Kernel]


def shipped_releases() -> list[str]:
    """The releases whose snapshots ship with opgap, oldest first."""
    names = (file.name.removesuffix(".json") for file in _SHIPPED.iterdir() if file.name.endswith(".json"))
    return sorted(names, key=major_and_minor)


def read_shipped(release: str) -> Registry:
    """A shipped snapshot is not validated here, since a test does that."""
    return _registry(release, json.loads((_SHIPPED / f"{release}.json").read_bytes()))


def location(span: Span | None) -> dict[str, object]:
    return {"file": span.file, "line": span.line} if span else {}


def _place(span: Span | None) -> dict[str, object]:
    return location(span) | {"bytes": [span.start, span.end]} if span else {}


def unresolved_document(item: Unresolved) -> dict[str, object]:
    return {
        "provider": item.provider,
        "op": item.op,
        "ops": list(item.ops),
        "domain": item.domain,
        "versions": None if item.versions is None else [item.versions.start, item.versions.stop - 1],
        "message": item.message,
        **_place(item.span),
    }


def kernel_document(kernel: Registration) -> dict[str, object]:
    memory = kernel.cpu_memory
    return {
        "provider": kernel.provider,
        "domain": kernel.domain,
        "op": kernel.op,
        "since": kernel.since,
        "until": kernel.until,
        "types": {name: sorted(types) for name, types in sorted(kernel.types.items())},
        **({"unresolved": sorted(kernel.unresolved)} if kernel.unresolved else {}),
        **({"cpu_inputs": sorted(memory.inputs), "cpu_outputs": sorted(memory.outputs)} if memory else {}),
        **({"needs": dict(sorted(kernel.needs))} if kernel.needs else {}),
        **_place(kernel.span),
    }


def _options_document(registry: Registry) -> dict[str, object]:
    """Inactive kernels have a list of their own, so that a reader who knows no options does not count on them."""
    options = [
        {**asdict(option), "values": list(option.values), "implies": list(option.implies)}
        for option in registry.options
    ]
    return {"options": options, "inactive": list(map(kernel_document, registry.inactive))} if options else {}


def document(registry: Registry) -> dict[str, object]:
    return stored.SNAPSHOT.document(
        {
            "source": registry.source,
            "release": registry.release,
            **({"plugins": dict(registry.plugins)} if registry.plugins else {}),
            "providers": list(registry.providers),
            "opsets": dict(registry.opsets),
            "notes": list(registry.notes),
            "unresolved": [unresolved_document(item) for item in registry.unresolved],
            **_options_document(registry),
            "kernels": [kernel_document(kernel) for kernel in registry.kernels],
        }
    )


def read(name: str, data: bytes) -> Registry:
    return _registry(name, stored.SNAPSHOT.read(name, data, _Snapshot))


def _registry(name: str, snapshot: _Snapshot) -> Registry:
    """A snapshot needs only its kernels. The rest can be inferred from them."""
    kernels = tuple(map(_kernel, [*snapshot["kernels"], *snapshot.get("inactive", [])]))
    opsets, inferred_note = ceiling.from_kernels(kernels)
    stated, notes = snapshot.get("opsets", {}), snapshot.get("notes", [])
    opsets |= {domain: stated[domain] for domain in (ONNX, ONNX_ML) if domain in stated}
    providers = [*map(provider_name, snapshot.get("providers", [])), *(kernel.provider for kernel in kernels)]
    untyped = {(kernel.provider, kernel.op, kernel.span) for kernel in kernels if kernel.unresolved}
    unresolved = map(_unresolved, snapshot.get("unresolved", []))
    source = snapshot.get("source", name)
    registry = Registry(
        source,
        tuple(dict.fromkeys(providers)),
        kernels,
        opsets,
        tuple(replace(item, only_types=(item.provider, item.op, item.span) in untyped) for item in unresolved),
        tuple(notes if ONNX in stated else [*notes, inferred_note]),
        release=wheel_release(f"onnxruntime {snapshot.get('release')}") or wheel_release(source),
        plugins=snapshot.get("plugins", {}),
        options=tuple(map(_option, snapshot.get("options", []))),
    )
    return with_kernels(registry, kernels)


def _option(item: _Option) -> Option:
    values, implies = tuple(item.get("values", ())), tuple(item.get("implies", ()))
    return Option(provider_name(item["provider"]), item["key"], values, item.get("value"), implies)


def _span(item: _Place) -> Span | None:
    file = item.get("file")
    return None if file is None else Span(file, item.get("line") or 0, *item.get("bytes", (0, 0)))


def _kernel(item: _Kernel) -> Registration:
    memory = CpuMemory(frozenset(item.get("cpu_inputs", ())), frozenset(item.get("cpu_outputs", ())))
    return Registration(
        provider=provider_name(item["provider"]),
        domain=item["domain"] or ONNX,
        op=item["op"],
        since=item["since"],
        until=None if item["until"] == INT_MAX else item["until"],
        types={name: frozenset(map(type_name, types)) for name, types in item["types"].items()},
        unresolved=frozenset(item.get("unresolved", ())),
        span=_span(item),
        cpu_memory=memory if "cpu_inputs" in item and "cpu_outputs" in item else None,
        needs=frozenset(item.get("needs", {}).items()),
    )


def _unresolved(item: _Unresolved) -> Unresolved:
    op, versions = item.get("op"), item.get("versions")
    ops = tuple(item.get("ops", [op] if op else []))
    served = served_versions(*versions) if versions else None
    return Unresolved(item["provider"], item["message"], _span(item), ops, item.get("domain"), served)
