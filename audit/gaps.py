"""Finds what a provider does not serve, and says what then happens to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from opgap.audit import coverage
from opgap.audit.coverage import Box
from opgap.audit.verdicts import Verdict, judge
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serving
from opgap.registry.model import INT_MAX, ONNX, Registration, Registry
from opgap.registry.schemas import Schema
from opgap.spans import Span

CPU = "cpu"
SCHEMAS = "onnx"
"""In place of a provider to compare against: every type that the schemas allow."""

_NEVER_A_NODE = {"Constant"}  # The runtime turns it into an initializer while it loads the graph.
_FLOAT, _FLOAT16 = "tensor(float)", "tensor(float16)"
_COMMON_TYPES = {_FLOAT, _FLOAT16, "tensor(bfloat16)", "tensor(int32)", "tensor(int64)", "tensor(bool)"}


class Kind(StrEnum):
    VERSION = "version"
    TYPE = "type"
    OPERATOR = "operator"


class Effect(StrEnum):
    CPU = "cpu"
    EXPANDED = "expanded"
    FAILS = "fails"
    UNKNOWN = "unknown"
    """The source has no CPU provider to look in."""


class Backed(StrEnum):
    PATCH = "patch"
    """`opgap register` writes the kernel."""
    CUPY = "cupy"
    """The CuPy provider runs what is missing."""


@dataclass(frozen=True)
class Missing:
    """What is not served at one schema version."""

    version: int
    effect: Effect
    types: Box = field(default_factory=dict)
    """For a type gap, the types that no kernel admits, by type parameter."""
    combinations: tuple[Box, ...] = ()
    """For a type gap, types that are each admitted, but not together."""


@dataclass(frozen=True)
class Gap:
    provider: str
    domain: str
    op: str
    kind: Kind
    missing: tuple[Missing, ...]
    deprecated: bool
    priority: str
    registered: str | None = None
    """The provider's newest range before the gap, such as `11+`."""
    span: Span | None = None
    verdict: Verdict | None = None
    """For a version gap."""
    backing: Backed | None = field(default=None, compare=False)

    @property
    def versions(self) -> list[int]:
        return [missing.version for missing in self.missing]

    @property
    def effect(self) -> Effect:
        """At the newest version affected."""
        return self.missing[-1].effect

    @property
    def needs_review(self) -> bool:
        return self.verdict is not None and not self.verdict.safe

    @property
    def review_reasons(self) -> tuple[str, ...]:
        return self.verdict.reasons if self.verdict and self.needs_review else ()

    @property
    def types(self) -> Box:
        return coverage.union(missing.types for missing in self.missing)


def find_gaps(registry: Registry, ceiling: Ceiling, provider: str, against: str, domain: str, op: str) -> Iterator[Gap]:
    """The gaps of one operator."""
    history = ceiling.history(domain, op)
    if not history or op in _NEVER_A_NODE:
        return
    kernels, others = registry.of(provider, domain, op), registry.of(against, domain, op)
    cpu = registry.of(CPU, domain, op) if CPU in registry.providers else None

    def gap(
        kind: Kind, missing: Sequence[Missing], base: Sequence[Registration], verdict: Verdict | None = None
    ) -> Gap:
        newest = history[-1]
        priority = _priority(kind, missing[-1], newest)
        registered, span = (base[0].versions, base[0].span) if base else (None, None)
        return Gap(provider, domain, op, kind, tuple(missing), newest.deprecated, priority, registered, span, verdict)

    served = [schema for schema in history if serving(kernels, schema)]
    started = min((kernel.since for kernel in kernels), default=INT_MAX)
    if not served and started >= history[-1].version:
        if against in (CPU, SCHEMAS) or others:
            yield gap(Kind.OPERATOR, [Missing(schema.version, _effect(schema, cpu)) for schema in history], ())
        return
    if unserved := [schema for schema in history if schema.version > started and schema not in served]:
        base = kernels_before(kernels, history, unserved[-1])
        missing = [Missing(schema.version, _effect(schema, cpu)) for schema in unserved]
        yield gap(Kind.VERSION, missing, base, judge(base, unserved[-1], registry.tree))
    # Against a provider, a version that is older than every kernel lacks all the types that the other has for it.
    compared = served if against == SCHEMAS else [schema for schema in history if schema not in unserved]
    known = None if against == SCHEMAS else [kernel for kernel in others if not kernel.unresolved]
    if missing := [found for schema in compared if (found := _missing_types(schema, kernels, known, cpu))]:
        affected = next(schema for schema in history if schema.version == missing[-1].version)
        yield gap(Kind.TYPE, missing, serving(kernels, affected))


def kernels_before(kernels: Sequence[Registration], history: Sequence[Schema], target: Schema) -> list[Registration]:
    """The kernels that a registration for `target` would extend: those of the last version served before it."""
    earlier = [schema for schema in history if schema.version < target.version]
    served = (found for schema in reversed(earlier) if (found := serving(kernels, schema)))
    return next(served, [kernel for kernel in kernels if kernel.since < target.version])


def _missing_types(
    schema: Schema,
    kernels: Sequence[Registration],
    others: Sequence[Registration] | None,
    cpu: Sequence[Registration] | None,
) -> Missing | None:
    own = coverage.served(kernels, schema)
    lacking = coverage.subtract([schema.constraints] if others is None else coverage.served(others, schema), own)
    if not lacking:
        return None
    admitted = coverage.union(own)
    combinations = tuple(coverage.merged(coverage.within(lacking, admitted)))
    types = coverage.beyond(coverage.union(lacking), admitted)
    return Missing(schema.version, _effect(schema, cpu, lacking), types, combinations)


def _effect(schema: Schema, cpu: Sequence[Registration] | None, nodes: Sequence[Box] = ()) -> Effect:
    """What the runtime does with a node that the provider leaves. With `nodes`, the worst among those."""
    if cpu is None:
        return Effect.UNKNOWN
    # Around a CPU kernel for float, the runtime inserts casts to serve float16 too.
    boxes = [
        {name: types | {_FLOAT16} if _FLOAT in types else types for name, types in box.items()}
        for box in coverage.served(cpu, schema)
    ]
    if boxes and not coverage.subtract(nodes, boxes):
        return Effect.CPU
    return Effect.EXPANDED if schema.has_function else Effect.FAILS


def _priority(kind: Kind, missing: Missing, newest: Schema) -> str:
    """docs/audit.md states this rule."""
    if newest.deprecated or newest.domain != ONNX or missing.version != newest.version:
        return "P3"
    if kind is Kind.VERSION:
        return "P2" if missing.effect is Effect.EXPANDED else "P1"
    if kind is Kind.TYPE:
        types = list(missing.types.values())
    else:
        types = [newest.allowed(parameter.type) or frozenset() for parameter in (*newest.inputs, *newest.outputs)[:1]]
    return "P2" if missing.effect is not Effect.EXPANDED and any(map(_COMMON_TYPES.intersection, types)) else "P3"
