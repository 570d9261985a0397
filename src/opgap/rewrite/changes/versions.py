"""A version change caps an operator's last kernels, and registers them again for each newer schema version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from opgap.audit import coverage
from opgap.audit.gaps import Gap, Kind, kernels_before
from opgap.audit.run import Audit
from opgap.audit.schema_changes import constraint_sources, type_names
from opgap.edits import Edit
from opgap.registry import schemas
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.matching import serves_version
from opgap.registry.model import NHWC, ONNX, Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.changes.base import Change, Range, Selection, unserved_ranges
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.constraints import Carryover, carryovers, joined
from opgap.rewrite.expansion import Use
from opgap.rewrite.extending import definition_edits, item_edits
from opgap.rewrite.functions.ranges import range_edits, takes_equal_versions_as_open
from opgap.rewrite.tables import NewItem
from opgap.templates import Templates
from opgap.tree import Tree


@dataclass(frozen=True)
class VersionChange(Change):
    base: Schema
    """This is the last schema version that is served before the change."""
    joins_ranges: bool = False
    """Neighbouring versions with the same kernels share a range, as others in the operator's file do."""
    brought: frozenset[str] = frozenset()
    """Another change of the patch adds these types."""

    @classmethod
    def of(cls, gap: Gap, base: Schema, kernels: Sequence[Registration], ranges: Sequence[Range]) -> "VersionChange":
        """Extend those of `kernels` that end just before the ranges, with their NHWC counterparts."""
        change = cls(gap, tuple(ranges), (), (), base)
        return replace(change, removed=tuple(filter(change._extends, kernels)))._with_added()

    def _with_added(self) -> "VersionChange":
        added = []
        for kernel in self.removed:
            added.append(replace(kernel, until=kernel.until or self.cap))
            added += filter(None, (new.carry(kernel) for new in self._carryovers))
        return replace(self, added=tuple(added))

    @property
    def cap(self) -> int:
        """An open range now ends at this version."""
        return (self._carryovers if self.joins_ranges else self.ranges)[0].since - 1

    @property
    def written_ranges(self) -> list[str]:
        return list(map(str, self._carryovers))

    def summary(self) -> str:
        ranges = ", ".join([self.added[0].versions, *self.written_ranges])
        text = f"{self.op}: {self.removed[0].versions} becomes {ranges}"
        types = frozenset().union(*self.left_out().values())
        return f"{text}; newly allowed and left out: {type_names(types)}" if types else text

    def expected_types(self, new: Range) -> coverage.Box:
        """Only the types that this version is the first to allow are worth a mention."""
        previous = [self.base, *(one.schema for one in self.ranges)][self.ranges.index(new)]
        sources = constraint_sources(previous, new.schema)
        before = {name: previous.constraints[source] for name, source in sources.items()}
        allowed = {name: types - self.brought for name, types in new.schema.constraints.items()}
        return coverage.beyond(allowed, before)

    def beside(self, changes: Sequence[Change]) -> "VersionChange":
        types = (one.types for one in changes if isinstance(one, TypeChange) and one.op == self.op)
        return replace(self, brought=frozenset().union(*types))

    def edits(
        self, provider: Provider, tree: Tree, templates: Templates, together: Sequence[Change]
    ) -> Iterator[Edit | NewItem]:
        definitions = self._mentions(provider, Role.DEFINITION)
        starts = {(kernel.domain, self.op, new.since) for kernel in self.removed for new in self.ranges}
        for one in provider.active(Role.DEFINITION):
            if (one.domain, one.op, one.since) in starts and not provider.entries(one):
                raise UneditableError(one.span, f"{one.label} is defined already, and only lacks its table entry")
        alike = {
            one.op for one in together if isinstance(one, VersionChange) and one.written_ranges == self.written_ranges
        }
        if built := self._built(provider):
            if any(new.renamed_at or not new.carry(kernel) for new in self._carryovers for kernel in built):
                raise UneditableError(built[0].span, "a function builds it, and its constraints would have to change")
            bounds = [(self.added[0].since, self.added[0].until), *((new.since, new.until) for new in self.ranges)]
            yield from range_edits(built, bounds, alike, provider, templates)
        ranges_of = partial(self._ranges_of, provider)
        yield from definition_edits(definitions, self._carryovers, ranges_of, alike, provider, templates)
        for mention in self._listed(provider, Role.DECLARATION, Role.ENTRY):
            yield from item_edits(mention, self.cap, ranges_of(mention), provider, templates)

    def fitted(self, provider: Provider) -> "VersionChange":
        """An open range serves its first version only, so it stands in for a range of one that cannot be written."""
        built = self._built(provider)
        if not built and len(self.ranges) > 1 and self._file_joins_ranges(provider):
            return replace(self, joins_ranges=True)._with_added()
        if len(built) < len(self.removed) or not takes_equal_versions_as_open(built, provider):
            return self
        ranges = (Range(new.schema, None) if new.until == new.since else new for new in self.ranges)
        added = (replace(one, until=None) if one.until == one.since else one for one in self.added)
        return replace(self, ranges=tuple(ranges), added=tuple(added))

    def _file_joins_ranges(self, provider: Provider) -> bool:
        files = {kernel.span.file for kernel in self.removed if kernel.span}
        neighbours = (one for one in provider.kernels if one.until and one.span and one.span.file in files)
        return any(
            sum(serves_version(one, schema.version) for schema in schemas.history(one.domain, one.op)) > 1
            for one in neighbours
        )

    def _built(self, provider: Provider) -> list[Registration]:
        """Return the extended kernels that functions build."""
        return [kernel for kernel, _ in provider.calls if kernel in self.removed]

    def may_become(self, old: Use, new: Use) -> bool:
        last = old.versions[1] or old.versions[0]
        if not last.isdecimal() or not self.base.version <= int(last) <= self.cap:
            return False
        return any(str(one.since) == new.versions[0] and one.gives(old.kernel, new.kernel) for one in self._carryovers)

    def mismatches(self, before: Provider, after: Provider) -> Iterator[str]:
        """Each new line must be under the same `#if`s as the old one, also in builds that the registry omits."""

        def place(mention: Mention) -> tuple[object, ...]:
            return mention.role, mention.domain, mention.tags, frozenset(mention.site.guard)

        present = {(place(one), one.since, one.until) for one in after.mentions if one.op == self.op}
        for mention in self._listed(before, *Role):
            ranges = [(new.since, new.until) for new in self._ranges_of(before, mention)]
            for since, until in [(mention.since, mention.until or self.cap), *ranges]:
                if (place(mention), since, until) not in present:
                    yield f"the {mention.role} at {mention.span} would get no counterpart for version {since}"

    @cached_property
    def _carryovers(self) -> list[Carryover]:
        found = carryovers(self.base, self.removed, self.ranges)
        return joined(found, self.removed) if self.joins_ranges else found

    def _extends(self, kernel: Registration | Mention) -> bool:
        is_counterpart = kernel.domain == NHWC and self.gap.domain == ONNX
        is_own = kernel.op == self.op and (kernel.domain == self.gap.domain or is_counterpart)
        return is_own and self.base.version <= _last_version(kernel) <= self.cap

    def _mentions(self, provider: Provider, role: Role) -> list[Mention]:
        """Return the mentions of the extended kernels in every build."""
        own = (one for one in provider.mentions if one.role is role and self._extends(one))
        return [one for one in own if provider.named(one.class_name, Role.DEFINITION)]

    def _listed(self, provider: Provider, *roles: Role) -> list[Mention]:
        """A kernel that no table lists is left alone."""
        mentions = (mention for role in roles for mention in self._mentions(provider, role))
        return [mention for mention in mentions if provider.named(mention.class_name, Role.ENTRY)]

    def _ranges_of(self, provider: Provider, mention: Mention) -> list[Carryover]:
        """Return the new ranges that still allow the types of the mentioned kernel."""
        kernel = provider.registration(provider.named(mention.class_name, Role.DEFINITION)[0])
        return [new for new in self._carryovers if new.carry(kernel)]


def select(selection: Selection, audit: Audit, named: bool, accept_review: bool) -> None:
    """Add a change for each version gap. An operator that the user `named` is declined where `--all` would skip it."""
    gaps = {(gap.op, gap.kind): gap for gap in audit.gaps}
    for op, domain in sorted((op, domain) for domain, op in audit.operators):
        gap, absent = gaps.get((op, Kind.VERSION)), gaps.get((op, Kind.OPERATOR))
        if any(one and one.is_unresolved for one in (gap, absent)):
            place = audit.registry.unresolved_for(audit.provider, domain, op)[0]
            reason = f"It may be registered already, by code that opgap could not read: {place.message}."
            if named:
                selection.decline(op, place.span, reason)
            elif gap and gap.is_unresolved:
                selection.remarks.append(f"{op} is left out. {reason}")
        elif gap and not gap.deprecated:
            if accept_review or not gap.needs_review:
                _add_change(selection, audit, gap)
            elif named:
                selection.decline(op, gap.span, *gap.review_reasons, "--accept-review registers it anyway.")
            else:
                selection.remarks.append(f"{op} is left for review: {gap.review_reasons[0]}")
        elif not named:
            continue
        elif gap:
            selection.decline(op, gap.span, f"{gap.versions[-1]} deprecates it, so no valid model has it.")
        elif absent:
            selection.decline(op, None, f"{audit.provider} has no kernel for it, so there is nothing to extend.")
        elif audit.ceiling.history(domain, op):
            selection.remarks.append(f"{op} has no version gap up to opset {audit.ceiling.opsets[ONNX]}.")
        else:
            selection.remarks.append(f"{op} is newer than opset {audit.ceiling.opsets[domain]}.")


def _add_change(selection: Selection, audit: Audit, gap: Gap) -> None:
    history = audit.ceiling.history(gap.domain, gap.op)
    own = audit.registry.of(gap.provider, gap.domain, gap.op)
    target = next(schema for schema in history if schema.version == gap.versions[-1])
    last = max(map(_last_version, kernels_before(own, history, target)))
    base = next((schema for schema in reversed(history) if schema.version <= last), history[0])
    ranges = [new for new in unserved_ranges(history, own) if base.version < new.since <= target.version]
    inactive = (one for one in audit.registry.inactive if (one.provider, one.op) == (gap.provider, gap.op))
    kernels = (*own, *audit.registry.of(gap.provider, NHWC, gap.op), *inactive)
    if not ranges or not (change := VersionChange.of(gap, base, kernels, ranges)).removed:
        reason = "Its registrations do not end just before the gap, so opgap cannot tell which one to extend."
        selection.decline(gap.op, gap.span, reason)
    elif empty := [new for new in ranges if not change.kernels_in(new)]:
        selection.decline(gap.op, gap.span, f"{empty[0].since} allows none of the types that it is registered for.")
    else:
        selection.changes.append(change)


def _last_version(kernel: Registration | Mention) -> int:
    return kernel.since if kernel.until is None else kernel.until
