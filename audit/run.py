"""An audit of one provider."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Run
from opgap.audit.gaps import Backed, Gap, Kind, find_gaps
from opgap.registry import schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import Registry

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
        has_verdict = any(gap.verdict for gap in self.gaps)
        return (*self.registry.notes, *self.ceiling.notes, *(faults.notes(safe) if has_verdict else ()))

    def declined(self, gaps: Iterable[Gap]) -> Mapping[str, str]:
        """The reasons why `register` would not close some of these gaps, by operator."""
        ops = tuple(gap.op for gap in gaps if gap.verdict or gap.backing is Backed.PATCH)
        return self.declines(ops) if ops else {}


def audit(
    registry: Registry,
    ceiling: Ceiling,
    provider: str,
    against: str,
    ops: Sequence[str] = (),
    evidence: Sequence[Run] = (),
) -> Audit:
    operators = tuple(dict.fromkeys(map(schemas.find_operator, ops)) if ops else schemas.operators())
    gaps = [gap for key in operators for gap in find_gaps(registry, ceiling, provider, against, *key, evidence)]
    gaps.sort(key=lambda gap: (gap.priority, _KIND_ORDER.index(gap.kind), gap.domain, gap.op))
    return Audit(registry, provider, against, ceiling, operators, tuple(gaps), evidence=evidence)


def ranked(found: Audit, models: Sequence["ModelPath"]) -> Audit:
    """The same gaps, led by those that hurt the most of `models`."""
    from opgap.audit.models import survey
    from opgap.audit.models.runtime import Runtime

    runtime = Runtime(found.registry, found.provider, found.ceiling, found.writable)
    ranking = survey.rank(found.gaps, survey.survey(models, runtime))
    if len(found.operators) < len(schemas.operators()):
        others = tuple(pair for pair in ranking.others if (pair[0].domain, pair[0].op) in found.operators)
        ranking = replace(ranking, others=others)
    return replace(found, gaps=tuple(sorted(found.gaps, key=lambda gap: ranking.impact(gap).rank)), ranking=ranking)
