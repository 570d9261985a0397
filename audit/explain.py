"""Everything about one operator: what each schema version changed, and who serves it."""

from collections.abc import Mapping
from dataclasses import dataclass

from opgap.audit.run import Audit
from opgap.audit.schema_changes import SchemaChange, diff
from opgap.registry import runtime_schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serving
from opgap.registry.model import Registration, Registry
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class Step:
    schema: Schema
    changes: tuple[SchemaChange, ...]
    """What changed since the version before. The first version has no changes."""
    kernels: Mapping[str, tuple[Registration, ...]]
    """The kernels that serve this version, by provider."""


@dataclass(frozen=True)
class Explanation:
    domain: str
    op: str
    steps: tuple[Step, ...]
    audit: Audit
    """The audit of this operator alone."""


def steps(registry: Registry, ceiling: Ceiling, domain: str, op: str) -> tuple[Step, ...]:
    history = runtime_schemas.audited_history(ceiling, domain, op)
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
