"""Everything about one operator: what each schema version changed, and who serves it."""

from collections.abc import Mapping
from dataclasses import dataclass

from opgap.audit import coverage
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
class TypeGroup:
    """These types of one constraint have the same providers."""

    constraint: str
    types: frozenset[str]
    providers: Mapping[str, bool | None]
    """This tells whether each provider has a kernel for them, and is None where that rests on unresolved code."""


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


def type_groups(registry: Registry, step: Step) -> list[TypeGroup]:
    """Returns every type that the version allows. Within a constraint, those that most providers have come first."""
    schema = step.schema
    served = {name: coverage.union(coverage.surely_served(own, schema)) for name, own in step.kernels.items()}
    otherwise = {
        name: None if registry.may_hide(name, schema.domain, schema.op, schema.version) else False for name in served
    }
    otherwise |= {name: None for name, own in step.kernels.items() if any(kernel.unresolved for kernel in own)}
    found: list[TypeGroup] = []
    for constraint, allowed in schema.constraints.items():
        alike: dict[tuple[bool | None, ...], set[str]] = {}
        for one in sorted(allowed):
            has = tuple(one in box.get(constraint, ()) or otherwise[name] for name, box in served.items())
            alike.setdefault(has, set()).add(one)
        ordered = sorted(alike, key=lambda has: -has.count(True))
        found += (TypeGroup(constraint, frozenset(alike[has]), dict(zip(served, has, strict=True))) for has in ordered)
    return found


def explain(audit: Audit) -> Explanation:
    ((domain, op),) = audit.operators
    return Explanation(domain, op, steps(audit.registry, audit.ceiling, domain, op), audit)
