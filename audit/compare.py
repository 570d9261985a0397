"""Coverage won and lost between two sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgap.audit import coverage
from opgap.audit.coverage import Box
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serves_version
from opgap.registry.model import Registration, Registry
from opgap.registry.table import MERGED_NOTE


@dataclass(frozen=True)
class Difference:
    provider: str
    domain: str
    op: str
    change: str
    """`won` or `lost`."""
    versions: tuple[int, ...]
    types: Box
    """The types concerned; empty when the versions were won or lost whole."""
    together: bool = False
    """Both sources serve each of these types, and only one serves them in one node."""


@dataclass(frozen=True)
class Comparison:
    old: Registry
    new: Registry
    providers: tuple[str, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]


def compare(old: Registry, new: Registry, ceiling: Ceiling) -> Comparison:
    """Only providers that both sources have are compared."""
    providers = tuple(name for name in new.providers if name in old.providers)
    keys = {(k.provider, k.domain, k.op) for k in (*old.kernels, *new.kernels) if k.provider in providers}
    differences = [found for key in sorted(keys) for found in _operator(key, old.of(*key), new.of(*key), ceiling)]
    if MERGED_NOTE not in (*old.notes, *new.notes):
        differences += [found for key in sorted(keys) for found in _pairings(key, old.of(*key), new.of(*key), ceiling)]
    differences.sort(key=lambda one: (one.change, one.provider, one.domain, one.op))
    notes = [*old.notes, *new.notes, *ceiling.notes]
    if apart := sorted({*old.providers, *new.providers} - set(providers)):
        notes.append(f"Not compared, as only one source has them: {', '.join(apart)}.")
    return Comparison(old, new, providers, tuple(differences), tuple(dict.fromkeys(notes)))


def _operator(
    key: tuple[str, str, str], old: Sequence[Registration], new: Sequence[Registration], ceiling: Ceiling
) -> Iterator[Difference]:
    before, after = (_coverage(key, kernels, [*old, *new], ceiling) for kernels in (old, new))
    unsure = {name for kernel in (*old, *new) for name in kernel.unresolved}
    for change, one, other in (("lost", before, after), ("won", after, before)):
        # Versions that changed in the same way share a line.
        grouped: dict[tuple[tuple[str, frozenset[str]], ...], list[int]] = {}
        for version, box in one.items():
            if version not in other:
                grouped.setdefault((), []).append(version)
            elif not unsure and (types := coverage.beyond(box, {**box, **other[version]})):
                grouped.setdefault(tuple(sorted(types.items())), []).append(version)
        yield from (Difference(*key, change, tuple(versions), dict(types)) for types, versions in grouped.items())


def _pairings(
    key: tuple[str, str, str], old: Sequence[Registration], new: Sequence[Registration], ceiling: Ceiling
) -> Iterator[Difference]:
    if old == new or any(kernel.unresolved for kernel in (*old, *new)):
        return
    for change, one, other in (("lost", old, new), ("won", new, old)):
        grouped: dict[tuple[tuple[str, frozenset[str]], ...], list[int]] = {}
        for schema in ceiling.history(*key[1:]):
            kept = coverage.served(other, schema)
            for box in coverage.within(coverage.subtract(coverage.served(one, schema), kept), coverage.union(kept)):
                grouped.setdefault(tuple(sorted(box.items())), []).append(schema.version)
        yield from (Difference(*key, change, tuple(sorted(set(at))), dict(box), True) for box, at in grouped.items())


def _coverage(
    key: tuple[str, str, str], kernels: Sequence[Registration], both: Sequence[Registration], ceiling: Ceiling
) -> dict[int, Box]:
    """The types served at each version. Where onnx has no schema, each start of a range counts as a version."""
    _, domain, op = key
    if history := ceiling.history(domain, op):
        return {s.version: coverage.union(boxes) for s in history if (boxes := coverage.served(kernels, s))}
    serving = {v: [k.types for k in kernels if serves_version(k, v)] for v in sorted({kernel.since for kernel in both})}
    return {version: coverage.union(boxes) for version, boxes in serving.items() if boxes}
