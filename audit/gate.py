"""The CI gate: what is new against a baseline, and whether that fails the run."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opgap.audit import coverage
from opgap.audit.compare import Comparison
from opgap.audit.gaps import SCHEMAS, Gap, Kind
from opgap.audit.lint import Finding
from opgap.audit.models.results import Placement, Prediction
from opgap.audit.run import Audit
from opgap.errors import OpgapError, choose
from opgap.page import count
from opgap.registry.model import CPU, Registry
from opgap.stored import parse_document
from opgap.tree import read_file

GAP_CONDITIONS = ("any", *Kind, "P1", "P2", "P3")
_NAMES_SHOWN = 10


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
    stored = _stored(file, "an audit", "gaps")
    try:
        parts = frozenset(part for item in stored["gaps"] for part in _stored_parts(item))
        opsets = {domain: int(version) for domain, version in stored.get("opsets", {}).items()}
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise OpgapError(f"{file} is a broken baseline: a gap lacks a field or has the wrong type ({error})") from error
    return Baseline(parts, opsets, "common_types" in stored)


def _stored_parts(item: Any) -> Iterator[tuple[object, ...]]:
    for missing in item.get("missing") or [{"version": version} for version in item["versions"]]:
        where = item["provider"], item["domain"], item["op"], missing["version"]
        # What was only unknown then does not excuse what is missing now.
        if not missing.get("unresolved"):
            yield from _typed(where, [missing.get("types", {}), *missing.get("combinations", [])]) or [where]


def _typed(where: tuple[object, ...], boxes: Iterable[Mapping[str, Iterable[str]]]) -> list[tuple[object, ...]]:
    return [(*where, name, one) for box in boxes for name, listed in box.items() for one in listed]


def new_findings(findings: Sequence[Finding], baseline: Path) -> list[Finding]:
    """The findings that the baseline, an earlier lint's JSON, does not have at the same severity."""
    stored = _stored(baseline, "a lint", "findings")
    try:
        known = {(item["fingerprint"], item["severity"]) for item in stored["findings"]}
    except (KeyError, TypeError) as error:
        raise OpgapError(
            f"{baseline} is a broken baseline: a finding lacks a field or has the wrong type ({error})"
        ) from error
    return [finding for finding in findings if (finding.fingerprint, finding.severity) not in known]


def _stored(baseline: Path, report: str, key: str) -> Any:
    return parse_document(str(baseline), read_file(baseline), f"the JSON of {report}", key)


def failing_gaps(gaps: Iterable[Gap], conditions: Iterable[str], baseline: Baseline | None = None) -> list[Gap]:
    """The gaps that meet any condition: `any`, a kind, or a priority, which includes those above it."""
    chosen = _chosen(conditions)

    def meets(gap: Gap, condition: str) -> bool:
        if condition.startswith("P"):
            return gap.priority <= condition
        return condition in ("any", gap.kind) or (baseline is not None and baseline.lost(gap))

    return [gap for gap in gaps if gap.is_certain and any(meets(gap, condition) for condition in chosen)]


def _chosen(conditions: Iterable[str]) -> list[str]:
    return [choose("--fail-on condition", condition, GAP_CONDITIONS) for condition in conditions]


def blind_spots(audit: Audit, conditions: Iterable[str]) -> Iterator[str]:
    """Why the audit cannot show that no gap meets the conditions. No baseline excuses these."""
    if not (chosen := _chosen(conditions)):
        return
    if audit.ceiling.doubt:
        yield audit.ceiling.doubt
    operators = set(audit.operators)
    if audit.ranking:
        nodes = [node for model in audit.ranking.survey.models for node in model.every_node()]
        operators &= {(node.domain, node.op) for node in nodes}
        if unknown := sum(node.placement is Placement.UNKNOWN for node in nodes):
            yield f"the placement of {count(unknown, 'node')} is unknown"
    providers = [audit.provider]
    if not set(chosen) <= {Kind.VERSION, Kind.OPERATOR}:
        # Type gaps are measured against another provider, and priorities follow from what the CPU has.
        providers += [CPU] if audit.against == SCHEMAS else [audit.against, CPU]
    for provider in dict.fromkeys(providers):
        if provider not in audit.registry.providers:
            yield f"the source has no {provider} provider"
        elif unread := sorted(op for domain, op in operators if _is_unread(audit.registry, provider, domain, op)):
            yield f"unresolved code may hold {provider} kernels of {some_names(unread)}"


def _is_unread(registry: Registry, provider: str, domain: str, op: str) -> bool:
    kernels = registry.of(provider, domain, op)
    return bool(registry.unresolved_for(provider, domain, op)) or any(kernel.unresolved for kernel in kernels)


def some_names(names: Iterable[str]) -> str:
    """The first few, each once."""
    listed = list(dict.fromkeys(names))
    return ", ".join(listed if len(listed) <= _NAMES_SHOWN else [*listed[:_NAMES_SHOWN], "..."])


def failing_losses(comparison: Comparison) -> Iterator[str]:
    """A phrase for the coverage that is lost, and for each reason why more may be."""
    if lost := [one.op for one in comparison.differences if one.change == "lost"]:
        yield f"matched {some_names(lost)}"
    if comparison.unknown:
        yield f"cannot pass: unresolved code may hide a loss in {some_names(one.op for one in comparison.unknown)}"
    if absent := [name for name in comparison.old.providers if name not in comparison.providers]:
        yield f"cannot pass: {comparison.new.source} lacks {some_names(absent)}; name the others with --provider"
    if comparison.ceiling.doubt:
        yield f"cannot pass: {comparison.ceiling.doubt}"


def failing_models(models: Iterable[Prediction], conditions: Collection[str]) -> Iterator[str]:
    """A phrase for each model that meets a condition: `fallback` or `unknown`. An unknown node may be a fallback."""
    for model in models if conditions else ():
        nodes = [
            node
            for node in model.every_node()
            if node.placement is Placement.UNKNOWN or ("fallback" in conditions and node.falls_back)
        ]
        if "fallback" in conditions and not model.loads:
            yield f"{model.path}, which will not load"
        elif nodes:
            yield f"{count(len(nodes), 'node')} of {model.path}"
