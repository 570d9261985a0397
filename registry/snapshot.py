"""A registry as JSON. docs/formats.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from typing import Any, TypeVar

from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.registry.model import (
    INT_MAX,
    ONNX,
    ONNX_ML,
    CpuMemory,
    Registration,
    Registry,
    Unresolved,
    provider_name,
    served_versions,
    type_name,
    wheel_release,
)
from opgap.spans import Span
from opgap.stored import FORMAT_VERSION, parse_document

_SHIPPED = files("opgap.registry") / "snapshots"
T = TypeVar("T")


def shipped_releases() -> list[str]:
    """Oldest first."""
    names = (file.name.removesuffix(".json") for file in _SHIPPED.iterdir() if file.name.endswith(".json"))
    return sorted(names, key=lambda name: [int(part) for part in name.split(".")])


def read_shipped(release: str) -> Registry:
    return read(release, (_SHIPPED / f"{release}.json").read_bytes())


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
        **_place(kernel.span),
    }


def document(registry: Registry) -> dict[str, object]:
    return {
        "format_version": FORMAT_VERSION,
        "source": registry.source,
        "release": registry.release,
        "providers": list(registry.providers),
        "opsets": dict(registry.opsets),
        "notes": list(registry.notes),
        "unresolved": [unresolved_document(item) for item in registry.unresolved],
        "kernels": [kernel_document(kernel) for kernel in registry.kernels],
    }


def read(name: str, data: bytes) -> Registry:
    stored = parse_document(name, data, "a snapshot", "kernels")
    where = "its header"
    try:
        kernels = []
        for index, item in enumerate(_field(stored, "kernels", list)):
            where = f"kernel {index + 1}"
            kernels.append(_kernel(item))
        where = "its header"
        notes = _strings(stored, "notes", [])
        opsets, note = ceiling.from_kernels(kernels)
        stated = _field(stored, "opsets", dict, {})
        opsets |= {domain: _field(stated, domain, int) for domain in (ONNX, ONNX_ML) if domain in stated}
        providers = [*map(provider_name, _strings(stored, "providers", [])), *(kernel.provider for kernel in kernels)]
        untyped = {(kernel.provider, kernel.op, kernel.span) for kernel in kernels if kernel.unresolved}
        unresolved = tuple(
            replace(item, only_types=(item.provider, item.op, item.span) in untyped)
            for item in map(_unresolved, _field(stored, "unresolved", list, []))
        )
        notes += [] if ONNX in stated else [note]
        source = _field(stored, "source", str, name)
        release = _optional(stored, "release", str) or wheel_release(source)
        names = tuple(dict.fromkeys(providers))
        return Registry(source, names, tuple(kernels), opsets, unresolved, tuple(notes), release=release)
    except ValueError as error:
        raise OpgapError(f"{name} is a broken snapshot: in {where}, {error}") from error


def _field(item: Any, name: str, kind: type[T], default: T | None = None) -> T:
    value = item.get(name, default) if isinstance(item, Mapping) else None
    if type(value) is not kind:
        raise ValueError(f"{json.dumps(name)} is missing or is not of type {kind.__name__}")
    return value


def _optional(item: Any, name: str, kind: type[T]) -> T | None:
    return None if item.get(name) is None else _field(item, name, kind)


def _strings(item: Any, name: str, default: list[str] | None = None) -> list[str]:
    return [_field({name: value}, name, str) for value in _field(item, name, list, default)]


def _span(item: Any) -> Span | None:
    if item.get("file") is None:
        return None
    match _field(item, "bytes", list, [0, 0]):
        case [int(start), int(end)]:
            return Span(_field(item, "file", str), _field(item, "line", int), start, end)
    raise ValueError('"bytes" is not a pair of offsets')


def _cpu_memory(item: Any) -> CpuMemory | None:
    names = "cpu_inputs", "cpu_outputs"
    if not any(name in item for name in names):
        return None
    return CpuMemory(*(frozenset(_field({name: one}, name, int) for one in _field(item, name, list)) for name in names))


def _kernel(item: Any) -> Registration:
    types = _field(item, "types", dict)
    kernel = Registration(
        provider=provider_name(_field(item, "provider", str)),
        domain=_field(item, "domain", str) or ONNX,
        op=_field(item, "op", str),
        since=_field(item, "since", int),
        until=None if item.get("until", 0) is None else _field(item, "until", int, None),
        types={name: frozenset(map(type_name, _strings(types, name))) for name in types},
        unresolved=frozenset(_strings(item, "unresolved", [])),
        span=_span(item),
        cpu_memory=_cpu_memory(item),
    )
    return replace(kernel, until=None) if kernel.until == INT_MAX else kernel


def _unresolved(item: Any) -> Unresolved:
    provider, message = _field(item, "provider", str), _field(item, "message", str)
    op = _optional(item, "op", str)
    ops = _strings(item, "ops", [op] if op else [])
    match _optional(item, "versions", list):
        case None:
            versions = None
        case [int(first), int(last)]:
            versions = served_versions(first, last)
        case _:
            raise ValueError('"versions" is not a pair of numbers')
    return Unresolved(provider, message, _span(item), tuple(ops), _optional(item, "domain", str), versions)
