"""The audit as one self-contained HTML page: a map of operators by opset, and each operator's detail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from opgap.audit import explain
from opgap.audit.explain import Step, TypeGroup
from opgap.audit.gaps import SCHEMAS, Gap, Kind, Missing
from opgap.audit.report import audit as wording
from opgap.audit.report.common import Links, box_text, closing_command, numbers, short_types
from opgap.audit.report.explain import step_notes
from opgap.audit.run import Audit
from opgap.registry import runtime_schemas
from opgap.registry.model import CPU, ONNX, Registration
from opgap.templates import pages

STATES = {
    "served": "served",
    "types": "served, but lacks types",
    **{effect.value: text for effect, text in wording.EFFECTS.items()},
    "none": "no kernel, not a gap",
    "deprecated": "deprecated",
    "undefined": "not yet defined",
}
"""What a cell of the map can show, in the legend's order."""


@dataclass(frozen=True)
class _Bar:
    """One schema version, across the opsets at which it is the newest."""

    step: Step
    last: int
    provider: str
    gap: Gap | None
    notes: Sequence[str]
    types: Sequence[TypeGroup]

    @property
    def missing(self) -> Missing | None:
        return self.gap.missing[self.gap.versions.index(self.step.schema.version)] if self.gap else None

    @property
    def state(self) -> str:
        has_kernel, missing = bool(self.step.kernels[self.provider]), self.missing
        if self.step.schema.deprecated:
            return "deprecated"
        if not self.gap or not missing:
            return "served" if has_kernel else "none"
        # A type gap also covers the versions before the provider's first kernel, where no type is served.
        is_partly_served = self.gap.kind is Kind.TYPE and has_kernel and not missing.is_unresolved
        return "types" if is_partly_served else missing.effect.value

    @property
    def unserved(self) -> dict[str, frozenset[str]]:
        """These are the types that every provider is known to lack."""
        return {one.constraint: one.types for one in self.types if set(one.providers.values()) == {False}}


@dataclass(frozen=True)
class _Row:
    domain: str
    op: str
    gaps: Sequence[Gap]
    bars: Sequence[_Bar]

    @property
    def name(self) -> str:
        return runtime_schemas.short_name(self.domain, self.op)


def render(audit: Audit, links: Links) -> str:
    """The page. It loads nothing, and whatever came from the source stays text."""
    environment = pages.environment()
    environment.filters |= {
        "numbers": numbers,
        "box_text": box_text,
        "short_types": short_types,
        "verdict": wording.verdict_name,
        "alike": _alike,
        "one_per_place": _one_per_place,
        "command": partial(closing_command, audit.registry, audit.ceiling),
    }
    environment.globals |= {
        "audit": audit,
        "declined": audit.declined(audit.gaps),
        "links": links,
        "wording": wording,
        "onnx": ONNX,
        "effects": {missing.effect for gap in audit.gaps for missing in gap.missing},
        "states": STATES,
        "compared": "the schema allows"
        if audit.against == SCHEMAS
        else f"{audit.against} has, or common ones"
        if audit.against == CPU
        else f"{audit.against} has",
    }
    rows = _rows(audit)
    shown = {"undefined", *(bar.state for row in rows for bar in row.bars)}
    return environment.get_template("page.html.j2").render(
        rows=rows,
        legend=[state for state in STATES if state in shown],
        current=wording.current_gaps(audit),
    )


def _rows(audit: Audit) -> list[_Row]:
    """The map's rows, ordered by their most pressing gaps. Operators that are newer than the ceiling come last."""
    gaps: dict[tuple[str, str], list[Gap]] = {}
    for gap in audit.gaps:
        gaps.setdefault((gap.domain, gap.op), []).append(gap)
    gaps |= {operator: [] for operator in audit.operators if operator not in gaps}
    rows = [_Row(domain, op, found, list(_bars(audit, domain, op, found))) for (domain, op), found in gaps.items()]
    return sorted(rows, key=lambda row: not row.bars)


def _bars(audit: Audit, domain: str, op: str, gaps: Sequence[Gap]) -> Iterator[_Bar]:
    steps = explain.steps(audit.registry, audit.ceiling, domain, op)
    ends = [*(step.schema.version - 1 for step in steps[1:]), audit.ceiling.opsets.get(domain, 1)]
    for index, step in enumerate(steps):
        gap = next((gap for gap in gaps if step.schema.version in gap.versions), None)
        types = explain.type_groups(audit.registry, step)
        yield _Bar(step, ends[index], audit.provider, gap, step_notes(steps, index), types)


def _alike(gap: Gap) -> list[tuple[list[int], Missing]]:
    """The runs of versions that lack the same, with the same effect."""
    runs = groupby(gap.missing, key=lambda missing: replace(missing, version=0))
    return [([missing.version for missing in run], shared) for shared, run in runs]


def _one_per_place(kernels: Sequence[Registration]) -> list[Registration]:
    """The first kernel of each range in each file: a link for every type would bury the rest."""
    first: dict[object, Registration] = {}
    for kernel in kernels:
        first.setdefault((kernel.versions, kernel.span and kernel.span.file), kernel)
    return list(first.values())
