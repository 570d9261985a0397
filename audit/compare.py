"""Coverage won and lost between two sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from opgap.audit import coverage
from opgap.audit.coverage import Box
from opgap.registry import schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serves_version
from opgap.registry.model import ANY_CONSTRAINT, Registration, Registry
from opgap.registry.table import MERGED_NOTE


@dataclass(frozen=True)
class Difference:
    provider: str
    domain: str
    op: str
    change: str
    """This is `won`, `lost` or `unknown`."""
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
    ceiling: Ceiling
    differences: tuple[Difference, ...]
    """These differences hold whatever the unresolved code does."""
    unknown: tuple[Difference, ...]
    """The versions at which unresolved code may hide a loss."""
    notes: tuple[str, ...]


_Key = tuple[str, str, str]
"""A provider, a domain and an operator."""


def compare(old: Registry, new: Registry, ceiling: Ceiling) -> Comparison:
    """Only providers that both sources have are compared."""
    providers = tuple(name for name in new.providers if name in old.providers)
    keys = {(k.provider, k.domain, k.op) for k in (*old.kernels, *new.kernels) if k.provider in providers}
    doubted = {item.provider for item in (*old.unresolved, *new.unresolved)}
    doubted |= {kernel.provider for kernel in (*old.kernels, *new.kernels) if kernel.unresolved}
    doubted &= set(providers)
    keys |= {(provider, *operator) for provider in doubted for operator in schemas.operators()}
    differences: list[Difference] = []
    for key, (change, one, other) in product(sorted(keys), (("lost", old, new), ("won", new, old))):
        differences += _only_in(key, change, one, other, ceiling)
        if MERGED_NOTE not in (*old.notes, *new.notes):
            differences += _only_together_in(key, change, one, other, ceiling)
    differences.sort(key=lambda one: (one.change, one.provider, one.domain, one.op))
    unknown = [
        Difference(*key, "unknown", versions, {})
        for key in sorted(keys)
        if key[0] in doubted and (versions := _doubtful_versions(key, old, new, ceiling))
    ]
    notes = [*old.notes_on(providers), *new.notes_on(providers), *ceiling.notes]
    if apart := sorted({*old.providers, *new.providers} - set(providers)):
        notes.append(f"Not compared, as only one source has them: {', '.join(apart)}.")
    return Comparison(old, new, providers, ceiling, tuple(differences), tuple(unknown), tuple(dict.fromkeys(notes)))


def _only_in(key: _Key, change: str, one: Registry, other: Registry, ceiling: Ceiling) -> Iterator[Difference]:
    """The versions and types that `one` surely serves, and `other` cannot."""
    both = [*one.of(*key), *other.of(*key)]
    present = _coverage(key, [k for k in one.of(*key) if ANY_CONSTRAINT not in k.unresolved], both, ceiling)
    sure = _coverage(key, [kernel for kernel in one.of(*key) if not kernel.unresolved], both, ceiling)
    possible = _coverage(key, other.of(*key), both, ceiling)
    has_schemas = bool(ceiling.history(*key[1:]))
    # Versions that changed in the same way share a line.
    grouped: dict[tuple[tuple[str, frozenset[str]], ...], list[int]] = {}
    for version in present:
        if other.may_hide(*key, version):
            continue
        box = sure.get(version, {})
        if version not in possible:
            grouped.setdefault((), []).append(version)
        elif (has_schemas or not _is_doubtful(other, key, version)) and (
            types := coverage.beyond(box, {**box, **possible[version]})
        ):
            grouped.setdefault(tuple(sorted(types.items())), []).append(version)
    yield from (Difference(*key, change, tuple(versions), dict(types)) for types, versions in grouped.items())


def _only_together_in(key: _Key, change: str, one: Registry, other: Registry, ceiling: Ceiling) -> Iterator[Difference]:
    """The combinations that `one` surely serves, and of which `other` has each type only in other combinations."""
    if one.of(*key) == other.of(*key):
        return
    grouped: dict[tuple[tuple[str, frozenset[str]], ...], list[int]] = {}
    for schema in ceiling.history(*key[1:]):
        if not other.may_hide(*key, schema.version):
            kept = coverage.served(other.of(*key), schema)
            gone = coverage.subtract(coverage.surely_served(one.of(*key), schema), kept)
            for box in coverage.within(gone, coverage.union(kept)):
                grouped.setdefault(tuple(sorted(box.items())), []).append(schema.version)
    yield from (Difference(*key, change, tuple(sorted(set(at))), dict(box), True) for box, at in grouped.items())


def _doubtful_versions(key: _Key, old: Registry, new: Registry, ceiling: Ceiling) -> tuple[int, ...]:
    """The versions at which either source is not known in full, and the old one may have served something."""
    starts = {kernel.since for kernel in (*old.of(*key), *new.of(*key))}
    versions = [schema.version for schema in ceiling.history(*key[1:])] or sorted(starts)
    return tuple(
        version
        for version in versions
        if _is_doubtful(old, key, version)
        or (_is_doubtful(new, key, version) and any(serves_version(kernel, version) for kernel in old.of(*key)))
    )


def _is_doubtful(registry: Registry, key: _Key, version: int) -> bool:
    kernels = (kernel for kernel in registry.of(*key) if serves_version(kernel, version))
    return registry.may_hide(*key, version) or any(kernel.unresolved for kernel in kernels)


def _coverage(
    key: _Key, kernels: Sequence[Registration], both: Sequence[Registration], ceiling: Ceiling
) -> dict[int, Box]:
    """The types served at each version. Where onnx has no schema, each start of a range counts as a version."""
    _, domain, op = key
    if history := ceiling.history(domain, op):
        return {s.version: coverage.union(boxes) for s in history if (boxes := coverage.served(kernels, s))}
    serving = {v: [k.types for k in kernels if serves_version(k, v)] for v in sorted({kernel.since for kernel in both})}
    return {version: coverage.union(boxes) for version, boxes in serving.items() if boxes}
