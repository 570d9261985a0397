"""What closing a version gap does to a registry, whatever language the registrations are written in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from opgap.audit import coverage
from opgap.audit.gaps import Gap, Kind, kernels_before
from opgap.audit.run import Audit
from opgap.audit.schema_changes import constraint_sources, type_names
from opgap.registry.matching import serves_version
from opgap.registry.model import NHWC, ONNX, Registration, range_name
from opgap.registry.schemas import Schema
from opgap.spans import Span


@dataclass(frozen=True)
class Range:
    """A new range, for one schema version."""

    schema: Schema
    until: int | None

    @property
    def since(self) -> int:
        return self.schema.version

    @property
    def arguments(self) -> tuple[str, str | None]:
        """The versions as a macro call takes them."""
        return str(self.since), None if self.until is None else str(self.until)

    def __str__(self) -> str:
        return range_name(self.since, self.until)


@dataclass(frozen=True)
class Plan:
    gap: Gap
    base: Schema
    """The last schema version that is served."""
    kernels: tuple[Registration, ...]
    """Those that are extended, with their NHWC twins."""
    ranges: tuple[Range, ...]

    @property
    def op(self) -> str:
        return self.gap.op

    @property
    def cap(self) -> int:
        """Where an open range now ends."""
        return self.ranges[0].since - 1

    @property
    def added(self) -> list[Registration]:
        """The kernels that follow from no old one."""
        return []

    def extends(self, domain: str, op: str, since: int, until: int | None) -> bool:
        """Whether a registration with this identity is the last before the gap."""
        twin = domain == NHWC and self.gap.domain == ONNX
        last = since if until is None else until
        return op == self.op and (domain == self.gap.domain or twin) and self.base.version <= last <= self.cap

    def renames(self, names: Iterable[str], new: Range) -> dict[str, str]:
        """For each constraint that a kernel names in the new range, the old name whose types it takes."""
        # An argument that shares no type with its old self, like Dropout's mask at 10, takes none of the old types.
        sources = {
            target: source
            for target, source in constraint_sources(self.base, new.schema).items()
            if self.base.constraints[source] & new.schema.constraints[target]
        }
        parameters = {parameter.name: parameter.type for parameter in (*self.base.outputs, *self.base.inputs)}
        renamed = {}
        for name in names:
            if name not in self.base.constraints and new.schema.allowed(name) is not None:
                renamed[name] = name
            else:
                constraint = name if name in self.base.constraints else parameters.get(name)
                renamed |= {target: name for target, source in sources.items() if source == constraint}
        return renamed

    def carried(self, kernel: Registration, new: Range) -> Registration | None:
        """`kernel` in the new range, less the types that the schema forbids; None if that leaves it no node."""
        renames = self.renames(kernel.types, new)
        types = {name: kernel.types[old] & (new.schema.allowed(name) or frozenset()) for name, old in renames.items()}
        unresolved = frozenset(name for name, old in renames.items() if old in kernel.unresolved)
        if not all(types[name] for name in types.keys() - unresolved):
            return None
        return replace(kernel, since=new.since, until=new.until, types=types, unresolved=unresolved)

    def kernels_in(self, new: Range) -> list[Registration]:
        return [kernel for old in self.kernels if (kernel := self.carried(old, new))]

    def capped(self, kernel: Registration) -> Registration:
        return replace(kernel, until=self.cap) if kernel.until is None else kernel

    def summary(self) -> str:
        """`Round: 11+ becomes 11-21, 22+`, and the newly allowed types that are not registered."""
        old = self.kernels[0]
        text = f"{self.op}: {old.versions} becomes {', '.join(map(str, [self.capped(old).versions, *self.ranges]))}"
        types = {name for box in self.left_out().values() for listed in box.values() for name in listed}
        return text + (f"; newly allowed and left out: {type_names(types)}" if types else "")

    def left_out(self) -> Mapping[int, coverage.Box]:
        """For each new version, the types that it is the first to allow and that no kernel takes."""
        found, previous = {}, self.base
        for new in self.ranges:
            sources = constraint_sources(previous, new.schema)
            before = {name: previous.constraints[source] for name, source in sources.items()}
            fresh = coverage.beyond(new.schema.constraints, before)
            if types := coverage.beyond(fresh, coverage.union(coverage.served(self.kernels_in(new), new.schema))):
                found[new.since] = types
            previous = new.schema
        return found


@dataclass(frozen=True)
class Declined:
    op: str
    reasons: tuple[str, ...]
    span: Span | None = None


class ShapeError(Exception):
    """A registration is written in a way that opgap cannot edit."""

    def __init__(self, span: Span | None, message: str) -> None:
        super().__init__(message)
        self.span = span


def select(audit: Audit, named: bool, accept_review: bool) -> tuple[list[Plan], list[Declined], list[str]]:
    """Plans for the audit's version gaps; the operators declined; and remarks on those that need nothing.

    An operator that the user `named` is declined where `--all` would pass over it.
    """
    plans, declined, remarks = [], [], []
    gaps = {(gap.op, gap.kind): gap for gap in audit.gaps}
    for op, domain in sorted((op, domain) for domain, op in audit.operators):
        gap = gaps.get((op, Kind.VERSION))
        if doubt := next((one for one in (gap, gaps.get((op, Kind.OPERATOR))) if one and one.is_unresolved), None):
            place = audit.registry.unresolved_for(audit.provider, domain, op)[0]
            reason = f"It may be registered already, by code that opgap could not read: {place.message}."
            if named:
                declined.append(Declined(op, (reason,), place.span))
            elif doubt is gap:
                remarks.append(f"{op} is left out. {reason}")
        elif gap is None:
            if named and (op, Kind.OPERATOR) in gaps:
                declined.append(
                    Declined(op, (f"{audit.provider} has no kernel for it, so there is nothing to extend.",))
                )
            elif named and not audit.ceiling.history(domain, op):
                remarks.append(f"{op} is newer than opset {audit.ceiling.opsets[domain]}.")
            elif named:
                remarks.append(f"{op} has no version gap up to opset {audit.ceiling.opsets[ONNX]}.")
        elif gap.deprecated:
            if named:
                declined.append(
                    Declined(op, (f"{gap.versions[-1]} deprecates it, so no valid model has it.",), gap.span)
                )
        elif gap.needs_review and not accept_review:
            if named:
                declined.append(Declined(op, (*gap.review_reasons, "--accept-review registers it anyway."), gap.span))
            else:
                remarks.append(f"{op} is left for review: {gap.review_reasons[0]}")
        elif not (plan := _plan(audit, gap)).kernels or not plan.ranges:
            reason = "Its registrations do not end just before the gap, so opgap cannot tell which one to extend."
            declined.append(Declined(op, (reason,), gap.span))
        elif barren := _barren(plan):
            declined.append(
                Declined(op, (f"{barren.since} allows none of the types that it is registered for.",), gap.span)
            )
        else:
            plans.append(plan)
    return plans, declined, remarks


def _barren(plan: Plan) -> Range | None:
    return next((new for new in plan.ranges if not plan.kernels_in(new)), None)


def _plan(audit: Audit, gap: Gap) -> Plan:
    history = audit.ceiling.history(gap.domain, gap.op)
    own = audit.registry.of(gap.provider, gap.domain, gap.op)
    target = next(schema for schema in history if schema.version == gap.versions[-1])
    last = max(k.since if k.until is None else k.until for k in kernels_before(own, history, target))
    base = next((schema for schema in reversed(history) if schema.version <= last), history[0])
    later = [schema for schema in history if schema.version > base.version]
    plan = Plan(gap, base, (), new_ranges(later, own, target))
    kernels = (*own, *audit.registry.of(gap.provider, NHWC, gap.op))
    return replace(plan, kernels=tuple(k for k in kernels if plan.extends(k.domain, k.op, k.since, k.until)))


def new_ranges(later: Sequence[Schema], kernels: Sequence[Registration], target: Schema) -> tuple[Range, ...]:
    """Each ends where the next schema version or the next kernel starts; the newest is open."""
    starts = sorted({schema.version for schema in later} | {kernel.since for kernel in kernels})
    return tuple(
        Range(schema, next((start - 1 for start in starts if start > schema.version), None))
        for schema in later
        if schema.version <= target.version and not any(serves_version(kernel, schema.version) for kernel in kernels)
    )
