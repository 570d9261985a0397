"""Finds what a provider does not serve, and says what then happens to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from opgap.audit import coverage
from opgap.audit.coverage import Box
from opgap.audit.effects import FLOAT, FLOAT16, Effect, Fallback, worst
from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Run
from opgap.audit.verdicts import Verdict, judge
from opgap.registry import runtime_schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.matching import serving
from opgap.registry.model import ANY_CONSTRAINT, CPU, INT_MAX, ONNX, Registration, Registry
from opgap.registry.options import alternatives
from opgap.registry.schemas import Schema
from opgap.spans import Span

SCHEMAS = "onnx"
"""This stands in for a provider to compare against, and has every type that the schemas allow."""
COMMON_TYPES = frozenset({FLOAT, FLOAT16, "tensor(bfloat16)", "tensor(int32)", "tensor(int64)", "tensor(bool)"})
"""The types that exported models use most."""

UNRESOLVED_REASON = "may be registered already, by code that opgap could not read; see the unresolved places."

_NEVER_A_NODE = {"Constant"}  # The runtime turns it into an initializer while it loads the graph.
_PRIORITIES = {Effect.FAILS: "P1", Effect.UNKNOWN: "P2", Effect.CPU: "P2", Effect.EXPANDED: "P3"}
"""A type gap's priority follows from its worst effect on a common type."""


class Kind(StrEnum):
    VERSION = "version"
    TYPE = "type"
    OPERATOR = "operator"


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
    unserved: Box = field(default_factory=dict)
    """The common types among `types` that the CPU provider has no kernel for either."""
    is_unresolved: bool = False
    """A kernel that was not read may serve this. The effect is then unknown."""


@dataclass(frozen=True)
class OptionGain:
    """What a provider option would serve of a gap."""

    option: str
    """It is spelled `KEY=VALUE`."""
    versions: tuple[int, ...]
    types: Box
    closes: bool
    """Nothing of the gap is left with it."""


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
    """A missing operator has no verdict."""
    backing: Backed | None = field(default=None, compare=False)
    options: tuple[OptionGain, ...] = field(default=(), compare=False)
    addable_types: frozenset[str] = field(default=frozenset(), compare=False)
    """These types of a type gap were followed through the source, and `register` can write them."""
    safe_types: frozenset[str] = field(default=frozenset(), compare=False)
    """These are safe to add, even if the gap as a whole is not."""

    @property
    def name(self) -> str:
        return runtime_schemas.short_name(self.domain, self.op)

    @property
    def versions(self) -> list[int]:
        return [missing.version for missing in self.missing]

    @property
    def effect(self) -> Effect:
        """The effect at the newest version affected."""
        return self.missing[-1].effect

    @property
    def is_unresolved(self) -> bool:
        """Whether unresolved code may close a part of the gap."""
        return any(missing.is_unresolved for missing in self.missing)

    @property
    def is_certain(self) -> bool:
        """Whether something is missing whatever the unresolved code holds."""
        return not all(missing.is_unresolved for missing in self.missing)

    @property
    def needs_review(self) -> bool:
        return self.verdict is not None and not self.verdict.safe

    @property
    def review_reasons(self) -> tuple[str, ...]:
        return self.verdict.reasons if self.verdict and self.needs_review else ()

    @property
    def types(self) -> Box:
        return coverage.union(missing.types for missing in self.missing)


def find_gaps(
    registry: Registry,
    ceiling: Ceiling,
    provider: str,
    against: str,
    domain: str,
    op: str,
    evidence: Sequence[Run] = (),
) -> Iterator[Gap]:
    """The gaps of one operator. `evidence` has conformance runs of the user's own build."""
    history = runtime_schemas.audited_history(ceiling, domain, op)
    is_contrib = runtime_schemas.is_contrib(domain, op)
    if is_contrib:
        # The runtime withdraws a contrib operator with a deprecated version, which no provider is meant to serve.
        history = [schema for schema in history if not schema.deprecated]
    if not history or op in _NEVER_A_NODE:
        return
    kernels = registry.of(provider, domain, op)

    def gap(kind: Kind, missing: Sequence[Missing], base: Sequence[Registration]) -> Gap:
        newest = history[-1]
        priority = "P3" if is_contrib else _priority(kind, missing[-1], newest, registry)
        registered, span = (base[0].versions, base[0].span) if base else (None, None)
        found = Gap(provider, domain, op, kind, tuple(missing), newest.deprecated, priority, registered, span)
        return replace(found, options=tuple(_option_gains(found, registry, against, history)))

    served = [schema for schema in history if serving(kernels, schema)]
    started = min((kernel.since for kernel in kernels), default=INT_MAX)
    if not served and started >= history[-1].version:
        if against in (CPU, SCHEMAS) or registry.of(against, domain, op):
            yield gap(Kind.OPERATOR, [_missing_version(registry, provider, schema) for schema in history], ())
        return
    if unserved := [schema for schema in history if schema.version > started and schema not in served]:
        base = kernels_before(kernels, history, unserved[-1])
        missing = [_missing_version(registry, provider, schema) for schema in unserved]
        doubts = [f"{one.version} {UNRESOLVED_REASON}" for one in missing if one.is_unresolved]
        faults = KnownFaults(registry, provider, evidence).reasons(base, unserved)
        verdict = judge(base, unserved[-1], registry.tree).with_reasons(doubts[:1], faults)
        yield replace(gap(Kind.VERSION, missing, base), verdict=verdict)
    # Against a provider, a version that is older than every kernel lacks all the types that the other has for it.
    compared = served if against == SCHEMAS else [schema for schema in history if schema not in unserved]
    if missing := [found for schema in compared if (found := _missing_types(registry, provider, against, schema))]:
        affected = next(schema for schema in history if schema.version == missing[-1].version)
        reason = f"{affected.version} lacks types, and only the kernel's source in a checkout shows what they take."
        yield replace(gap(Kind.TYPE, missing, serving(kernels, affected)), verdict=Verdict(False, (reason,)))


def _option_gains(gap: Gap, registry: Registry, against: str, history: Sequence[Schema]) -> Iterator[OptionGain]:
    own = registry.of(gap.provider, gap.domain, gap.op)
    affected = [schema for schema in history if schema.version in gap.versions]
    for option, changed in alternatives(registry, gap.provider, gap.op):
        kernels = changed.of(gap.provider, gap.domain, gap.op)
        gained: dict[int, Box] = {}
        for schema, missing in zip(affected, gap.missing, strict=True):
            served = coverage.served(own, schema)
            new = coverage.subtract(coverage.surely_served(kernels, schema), served)
            types = coverage.beyond(coverage.union(new), coverage.union(served))
            if gap.kind is Kind.TYPE:
                types = coverage.beyond(types, coverage.beyond(types, missing.types))
            if types or (new and (gap.kind is not Kind.TYPE or missing.combinations)):
                gained[schema.version] = types
        if gap.kind is Kind.TYPE:
            closes = not any(_missing_types(changed, gap.provider, against, schema) for schema in affected)
        else:
            closes = gap.versions[-1] in gained if gap.kind is Kind.OPERATOR else len(gained) == len(affected)
        if gained:
            yield OptionGain(option, tuple(gained), coverage.union(gained.values()), closes)


def kernels_before(kernels: Sequence[Registration], history: Sequence[Schema], target: Schema) -> list[Registration]:
    """The kernels that a registration for `target` would extend: those of the last version served before it."""
    earlier = [schema for schema in history if schema.version < target.version]
    served = (found for schema in reversed(earlier) if (found := serving(kernels, schema)))
    return next(served, [kernel for kernel in kernels if kernel.since < target.version])


def _missing_version(registry: Registry, provider: str, schema: Schema) -> Missing:
    if registry.may_hide(provider, schema.domain, schema.op, schema.version):
        return Missing(schema.version, Effect.UNKNOWN, is_unresolved=True)
    return Missing(schema.version, Fallback(registry, schema).of_version())


def _missing_types(registry: Registry, provider: str, against: str, schema: Schema) -> Missing | None:
    """What is surely missing at one version, or else what may be."""
    kernels = registry.of(provider, schema.domain, schema.op)
    if runtime_schemas.is_contrib(schema.domain, schema.op) and not _fit(kernels, schema):
        return Missing(schema.version, Effect.UNKNOWN, is_unresolved=True)
    if not registry.may_hide(provider, schema.domain, schema.op, schema.version):
        missing = _types_beyond(coverage.served(kernels, schema), registry, provider, against, schema)
        if missing or not any(kernel.unresolved for kernel in kernels):
            return missing
    missing = _types_beyond(coverage.surely_served(kernels, schema), registry, provider, against, schema)
    return missing and replace(missing, effect=Effect.UNKNOWN, unserved={}, is_unresolved=True)


def _fit(kernels: Sequence[Registration], schema: Schema) -> bool:
    """A name that the schema lacks shows that the source's schema is not the one that opgap has."""
    names = {name for kernel in kernels for name in kernel.types} - {ANY_CONSTRAINT}
    return all(schema.allowed(name) is not None for name in names)


def _types_beyond(
    own: Sequence[Box], registry: Registry, provider: str, against: str, schema: Schema
) -> Missing | None:
    """The types that `against` has and the nodes in `own` lack. Against the CPU, the common types count too."""
    others = coverage.surely_served(registry.of(against, schema.domain, schema.op), schema)
    lacking = coverage.subtract([schema.constraints] if against == SCHEMAS else others, own)
    admitted = coverage.union(own)
    types = coverage.beyond(coverage.union(lacking), admitted)
    common: Box = {}
    if against == CPU and serving(registry.of(provider, schema.domain, schema.op), schema):
        allowed = {name: listed & COMMON_TYPES for name, listed in schema.constraints.items()}
        common = coverage.beyond(allowed, coverage.union([admitted, types]))
    if not lacking and not common:
        return None
    fallback = Fallback(registry, schema)
    effects = [fallback.of_type(name, one) for name, listed in common.items() for one in listed]
    if lacking:
        effects.append(fallback.of_nodes(lacking))
    combinations = tuple(coverage.merged(coverage.within(lacking, admitted)))
    on_cpu = coverage.union(coverage.served(registry.of(CPU, schema.domain, schema.op), schema))
    unserved = (
        {} if registry.may_hide(CPU, schema.domain, schema.op, schema.version) else coverage.beyond(common, on_cpu)
    )
    return Missing(schema.version, worst(effects), coverage.union([types, common]), combinations, unserved)


def _priority(kind: Kind, missing: Missing, newest: Schema, registry: Registry) -> str:
    """docs/audit.md states this rule."""
    if newest.deprecated or newest.domain != ONNX or missing.version != newest.version:
        return "P3"
    if kind is Kind.VERSION:
        return "P2" if missing.effect is Effect.EXPANDED else "P1"
    if kind is Kind.OPERATOR:
        first = (*newest.inputs, *newest.outputs)[0]
        is_common = COMMON_TYPES.intersection(newest.allowed(first.type) or ())
        return "P2" if is_common and missing.effect is not Effect.EXPANDED else "P3"
    fallback = Fallback(registry, newest)
    common = [(name, one) for name, listed in missing.types.items() for one in listed & COMMON_TYPES]
    effects = (Effect.UNKNOWN if missing.is_unresolved else fallback.of_type(name, one) for name, one in common)
    return min((_PRIORITIES[effect] for effect in effects), default="P3")
