"""The JSON of an earlier audit or lint, and what is new against it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, Required

from typing_extensions import TypedDict

from opgap import stored
from opgap.audit import coverage
from opgap.audit.gaps import Gap, Kind
from opgap.audit.lint import Finding
from opgap.tree import read_file


class _Missing(TypedDict, total=False):
    version: Required[int]
    types: dict[str, list[str]]
    combinations: list[dict[str, list[str]]]
    unresolved: bool


class _Gap(TypedDict):
    provider: str
    domain: str
    op: str
    versions: list[int]
    missing: NotRequired[list[_Missing]]


class _Audit(TypedDict, total=False):
    gaps: Required[list[_Gap]]
    opsets: dict[str, int]
    common_types: list[str]


class _Finding(TypedDict):
    fingerprint: str
    severity: str


class _Lint(TypedDict):
    findings: list[_Finding]


@dataclass(frozen=True)
class Baseline:
    """The gaps of an earlier audit."""

    parts: frozenset[tuple[object, ...]]
    """Each version that was missing whole, and each type that was missing at a version."""
    opsets: Mapping[str, int]
    has_common_types: bool
    """An audit of release 0.1.0 did not report the common types that the CPU lacks too."""

    def new(self, gaps: Sequence[Gap]) -> list[Gap]:
        """The gaps with a version or a type that the baseline does not have."""
        return [gap for gap in gaps if not all(map(self._has, self._parts(gap)))]

    def lost(self, gap: Gap) -> bool:
        """Whether the gap is a missing operator that had a kernel, so that it lost versions and types as well."""
        ceiling = self.opsets.get(gap.domain, gap.versions[-1])
        then = [(gap.provider, gap.domain, gap.op, version) for version in gap.versions if version <= ceiling]
        return gap.kind is Kind.OPERATOR and not all(map(self._has, then))

    def _parts(self, gap: Gap) -> Iterator[tuple[object, ...]]:
        for missing in gap.missing:
            where = gap.provider, gap.domain, gap.op, missing.version
            types = missing.types if self.has_common_types else coverage.beyond(missing.types, missing.unserved)
            if gap.kind is not Kind.TYPE:
                yield where
            yield from _typed(where, [types, *missing.combinations])

    def _has(self, part: tuple[object, ...]) -> bool:
        # A version that was missing whole has no type left to lose.
        return part in self.parts or part[:4] in self.parts


def read_baseline(file: Path) -> Baseline:
    audit = stored.AUDIT.read(str(file), read_file(file), _Audit)
    parts: set[tuple[object, ...]] = set()
    for gap in audit["gaps"]:
        for missing in gap.get("missing") or [_Missing(version=version) for version in gap["versions"]]:
            where = gap["provider"], gap["domain"], gap["op"], missing["version"]
            # What was only unknown then does not excuse what is missing now.
            if not missing.get("unresolved"):
                parts.update(_typed(where, [missing.get("types", {}), *missing.get("combinations", [])]) or [where])
    return Baseline(frozenset(parts), audit.get("opsets", {}), "common_types" in audit)


def _typed(where: tuple[object, ...], boxes: Iterable[Mapping[str, Iterable[str]]]) -> list[tuple[object, ...]]:
    return [(*where, name, one) for box in boxes for name, listed in box.items() for one in listed]


def new_findings(findings: Sequence[Finding], baseline: Path) -> list[Finding]:
    """The findings that the baseline, an earlier lint's JSON, does not have at the same severity."""
    lint = stored.LINT.read(str(baseline), read_file(baseline), _Lint)
    known = {(item["fingerprint"], item["severity"]) for item in lint["findings"]}
    return [finding for finding in findings if (finding.fingerprint, finding.severity) not in known]
