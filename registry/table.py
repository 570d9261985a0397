"""Reads docs/OperatorKernels.md, the table that ONNX Runtime generates from a compiled build."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from opgap.cpp.source import Source
from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.registry.model import Registration, Registry, provider_name, type_name

_PROVIDER = re.compile(r"#\s*Operators implemented by (\w+)")
_DOMAIN = re.compile(r"\*\*Operator Domain:\*\*\s*[*_]([\w.-]+?)[*_](?!\w)")
_VERSIONS = re.compile(r"(\d{1,10})(\+)?|\[(\d{1,10}),\s*(\d{1,10})\]")
_CONSTRAINT = re.compile(r"\*\*([^*]+)\*\*\s*=\s*(.*)")

MERGED_NOTE = "The table merges the types of kernels that share a range, and omits kernels without constraints."


def rows(path: str, text: str) -> Iterator[Registration]:
    """One registration for each row. Its span is the row, without the line end."""
    source = Source(path, text)
    provider = domain = op = ""
    for line in re.finditer(r"[^\r\n]+", text):
        if heading := _PROVIDER.search(line[0]):
            provider, domain = provider_name(heading[1]), ""
        elif heading := _DOMAIN.search(line[0]):
            domain, op = heading[1], ""
        elif provider and domain and line[0].lstrip().startswith("|") and line[0].strip("| \t"):
            cells = [cell.strip() for cell in line[0].strip().split("|")[1:-1]]
            versions = _VERSIONS.fullmatch(cells[2]) if len(cells) == 4 else None
            if not versions or not (op := cells[0] or op) or (types := _types(cells[3])) is None:
                raise source.error(line.start(), "this is not a row of the kernel table")
            since = int(versions[1] or versions[3])
            until = None if versions[2] else int(versions[4] or since)
            yield Registration(provider, domain, op, since, until, types, span=source.span(*line.span()))


def _types(cell: str) -> dict[str, frozenset[str]] | None:
    """A cell that is not understood gives None, because an empty result would admit every type."""
    types = {}
    for part in filter(str.strip, re.split(r"<br ?/?>", cell)):
        if not (constraint := _CONSTRAINT.fullmatch(part.strip())):
            return None
        listed = re.split(r"(?<=\)),|, (?=\w+\()", constraint[2])
        types[constraint[1]] = frozenset(type_name(name.strip()) for name in listed if name.strip())
    return types


def read(path: str, text: str) -> Registry:
    kernels = tuple(rows(path, text))
    if not kernels:
        raise OpgapError(f"{path} is not an OperatorKernels.md: it has no rows under 'Operators implemented by'")
    opsets, note = ceiling.from_kernels(kernels)
    providers = tuple(dict.fromkeys(kernel.provider for kernel in kernels))
    return Registry(path, providers, kernels, opsets, notes=(note, MERGED_NOTE))


def merge(kernels: Iterable[Registration]) -> list[Registration]:
    """The rows that the generator would print for these kernels: one for each range, the newest first."""
    grouped = defaultdict(list)
    for kernel in kernels:
        grouped[kernel.provider, kernel.domain, kernel.op, kernel.since, kernel.until].append(kernel)
    merged = []
    for identity, members in grouped.items():
        names = sorted({name for kernel in members for name in kernel.types})
        types = {name: frozenset[str]().union(*(kernel.types.get(name, ()) for kernel in members)) for name in names}
        unresolved = frozenset[str]().union(*(kernel.unresolved for kernel in members))
        merged.append(Registration(*identity, types, unresolved, members[0].span))
    return sorted(merged, key=lambda row: (row.provider, row.domain, row.op, -row.since, -(row.until or 2**31)))
