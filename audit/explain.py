"""Everything about one operator: what each schema version changed, and who serves it."""

from collections.abc import Mapping
from dataclasses import dataclass

from opgap.audit.changes import Change, diff
from opgap.audit.run import Audit
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serving
from opgap.registry.model import Registration, Registry
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class Step:
    schema: Schema
    changes: tuple[Change, ...]
    """Since the version before. Empty for the first."""
    kernels: Mapping[str, tuple[Registration, ...]]
    """Those that serve this version, by provider."""


@dataclass(frozen=True)
class Explanation:
    domain: str
    op: str
    steps: tuple[Step, ...]
    audit: Audit
    """Of this operator alone."""


def steps(registry: Registry, ceiling: Ceiling, domain: str, op: str) -> tuple[Step, ...]:
    history = ceiling.history(domain, op)
    return tuple(
        Step(
            schema,
            diff(history[index - 1], schema) if index else (),
            {provider: tuple(serving(registry.of(provider, domain, op), schema)) for provider in registry.providers},
        )
        for index, schema in enumerate(history)
    )


def explain(audit: Audit) -> Explanation:
    ((domain, op),) = audit.operators
    return Explanation(domain, op, steps(audit.registry, audit.ceiling, domain, op), audit)
