"""An audit of one provider."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Run
from opgap.audit.gaps import SCHEMAS, Backed, Gap, Kind, find_gaps
from opgap.registry import runtime_schemas, schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import CPU, Registry, wheel_release

if TYPE_CHECKING:
    from opgap.audit.models.files import ModelPath
    from opgap.audit.models.survey import Ranking

_KIND_ORDER = [Kind.VERSION, Kind.OPERATOR, Kind.TYPE]

Declines = Callable[[tuple[str, ...]], Mapping[str, str]]
"""Takes operators, and gives the reason for each one that `opgap register --accept-review` would decline."""


@dataclass(frozen=True)
class Audit:
    registry: Registry
    provider: str
    against: str
    ceiling: Ceiling
    operators: tuple[tuple[str, str], ...]
    """The domain and name of each operator that was looked at."""
    gaps: tuple[Gap, ...]
    """The most pressing first."""
    ranking: "Ranking | None" = None
    """What the gaps do to some models, if any were given."""
    writable: Mapping[str, Collection[int]] = field(default_factory=dict)
    """The operators for which `register` writes a whole kernel, with their versions."""
    evidence: Sequence[Run] = ()
    """Conformance runs of the user's own build."""
    declines: Declines = field(default=lambda ops: {}, compare=False)

    @property
    def notes(self) -> tuple[str, ...]:
        safe = [gap.op for gap in self.gaps if gap.verdict and gap.verdict.safe]
        faults = KnownFaults(self.registry, self.provider, self.evidence)
        has_verdict = bool(safe) or any(gap.kind is Kind.VERSION for gap in self.gaps)
        return (
            *self.registry.notes,
            *self.ceiling.notes,
            *(faults.notes(safe) if has_verdict else ()),
            *self._contrib_notes(),
        )

    def _contrib_notes(self) -> list[str]:
        recorded = runtime_schemas.release()
        if self.registry.release == wheel_release(recorded):
            return []
        if not any(runtime_schemas.is_contrib(*operator) for operator in self.operators):
            return []
        return [
            f"The schemas of contrib operators are those of {recorded}. This source's may allow other types, "
            "and an operator whose kernels do not fit its schema is unknown."
        ]

    def declined(self, gaps: Iterable[Gap]) -> Mapping[str, str]:
        """The reasons why `register` would not close some of these gaps, by operator."""
        ops = tuple(gap.op for gap in gaps if gap.kind is Kind.VERSION or gap.backing is Backed.PATCH)
        return self.declines(ops) if ops else {}


def audit(
    registry: Registry,
    ceiling: Ceiling,
    provider: str,
    against: str,
    ops: Sequence[str] = (),
    evidence: Sequence[Run] = (),
    contrib: Literal["none", "named", "all"] = "none",
) -> Audit:
    """`contrib` says which contrib operators count. With `all`, their types are compared with their schemas."""
    find = schemas.find_operator if contrib == "none" else runtime_schemas.find_operator
    operators = tuple(dict.fromkeys(map(find, ops)) if ops else schemas.operators())
    if contrib == "all" and not ops:
        operators += tuple(
            key for key in runtime_schemas.contrib_operators() if _is_had(registry, provider, against, key)
        )
    gaps: list[Gap] = []
    for key in operators:
        compared = SCHEMAS if contrib == "all" and runtime_schemas.is_contrib(*key) else against
        gaps += find_gaps(registry, ceiling, provider, compared, *key, evidence)
    gaps.sort(key=lambda gap: (gap.priority, _KIND_ORDER.index(gap.kind), gap.domain, gap.op))
    return Audit(registry, provider, against, ceiling, operators, tuple(gaps), evidence=evidence)


def _is_had(registry: Registry, provider: str, against: str, operator: tuple[str, str]) -> bool:
    """Many contrib operators were made for one provider, so one that none of these three has is no gap."""
    return any(registry.of(name, *operator) for name in (provider, against, CPU))


def ranked(found: Audit, models: Sequence["ModelPath"]) -> Audit:
    """The same gaps, led by those that hurt the most of `models`."""
    from opgap.audit.models import survey
    from opgap.audit.models.runtime import Runtime

    runtime = Runtime(found.registry, found.provider, found.ceiling, found.writable, optimizes=True)
    ranking = survey.rank(found.gaps, survey.survey(models, runtime))
    if not set(schemas.operators()) <= set(found.operators):
        others = tuple(pair for pair in ranking.others if (pair[0].domain, pair[0].op) in found.operators)
        ranking = replace(ranking, others=others)
    return replace(found, gaps=tuple(sorted(found.gaps, key=lambda gap: ranking.impact(gap).rank)), ranking=ranking)
