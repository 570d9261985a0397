"""An audit of one provider."""

from collections.abc import Sequence
from dataclasses import dataclass

from opgap.audit.gaps import Gap, Kind, find_gaps
from opgap.registry import schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import Registry

_KIND_ORDER = [Kind.VERSION, Kind.OPERATOR, Kind.TYPE]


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

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.registry.notes, *self.ceiling.notes)


def audit(registry: Registry, ceiling: Ceiling, provider: str, against: str, ops: Sequence[str] = ()) -> Audit:
    operators = tuple(dict.fromkeys(map(schemas.find_operator, ops)) if ops else schemas.operators())
    gaps = [gap for domain, op in operators for gap in find_gaps(registry, ceiling, provider, against, domain, op)]
    gaps.sort(key=lambda gap: (gap.priority, _KIND_ORDER.index(gap.kind), gap.domain, gap.op))
    return Audit(registry, provider, against, ceiling, operators, tuple(gaps))
