"""The CI gate: what is new against a baseline, and whether that fails the run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from opgap.audit.gaps import Gap, Kind
from opgap.audit.lint import Finding
from opgap.audit.models.results import Placement, Prediction
from opgap.audit.report import audit as audit_report
from opgap.errors import OpgapError, choose
from opgap.page import count
from opgap.stored import parse_document
from opgap.tree import read_file

GAP_CONDITIONS = ("any", *Kind, "P1", "P2", "P3")


def new_gaps(gaps: Sequence[Gap], baseline: Path) -> list[Gap]:
    """The gaps with a version or a type that the baseline, an earlier audit's JSON, does not have."""
    try:
        known = {part for item in _stored(baseline, "an audit", "gaps") for part in _parts(item)}
    except (KeyError, TypeError, AttributeError) as error:
        raise OpgapError(
            f"{baseline} is a broken baseline: a gap lacks a field or has the wrong type ({error})"
        ) from error

    def is_known(part: tuple[object, ...]) -> bool:
        # A version that was missing whole has no type left to lose.
        return part in known or part[:4] in known

    return [gap for gap in gaps if not all(map(is_known, _parts(audit_report.gap_document(gap))))]


def _parts(item: Any) -> Iterator[tuple[object, ...]]:
    for missing in item.get("missing") or [{"version": version} for version in item["versions"]]:
        where = item["provider"], item["domain"], item["op"], missing["version"]
        boxes = [missing.get("types", {}), *missing.get("combinations", [])]
        types = [(*where, name, one) for box in boxes for name, listed in box.items() for one in listed]
        yield from types or [where]


def new_findings(findings: Sequence[Finding], baseline: Path) -> list[Finding]:
    """The findings that the baseline, an earlier lint's JSON, does not have at the same severity."""
    try:
        known = {(item["fingerprint"], item["severity"]) for item in _stored(baseline, "a lint", "findings")}
    except (KeyError, TypeError) as error:
        raise OpgapError(
            f"{baseline} is a broken baseline: a finding lacks a field or has the wrong type ({error})"
        ) from error
    return [finding for finding in findings if (finding.fingerprint, finding.severity) not in known]


def _stored(baseline: Path, report: str, key: str) -> Any:
    return parse_document(str(baseline), read_file(baseline), f"the JSON of {report}", key)[key]


def failing_gaps(gaps: Iterable[Gap], conditions: Iterable[str]) -> list[Gap]:
    """The gaps that meet any condition: `any`, a kind, or a priority, which includes those above it."""
    chosen = [choose("--fail-on condition", condition, GAP_CONDITIONS) for condition in conditions]
    return [gap for gap in gaps if any(c in ("any", gap.kind) or (c[0] == "P" and gap.priority <= c) for c in chosen)]


def failing_models(models: Iterable[Prediction], conditions: Collection[str]) -> Iterator[str]:
    """A phrase for each model that meets a condition: `fallback` or `unknown`."""
    for model in models:
        nodes = [
            node
            for node in model.every_node()
            if ("fallback" in conditions and node.falls_back)
            or ("unknown" in conditions and node.placement is Placement.UNKNOWN)
        ]
        if "fallback" in conditions and not model.loads:
            yield f"{model.path}, which will not load"
        elif nodes:
            yield f"{count(len(nodes), 'node')} of {model.path}"
