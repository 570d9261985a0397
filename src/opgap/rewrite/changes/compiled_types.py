"""Adds types to a provider that compiles code for each type, by copying what a sibling type has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opgap.audit import coverage
from opgap.audit.gaps import Gap
from opgap.audit.siblings.findings import Copy, Part
from opgap.audit.siblings.steps import Step, code_of, steps_for
from opgap.cpp.entities import Form
from opgap.edits import Edit
from opgap.registry import dtypes
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.changes.base import Change
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.copying import copy_edits, item_copy
from opgap.rewrite.expansion import Use
from opgap.rewrite.tables import NewItem
from opgap.templates import Templates
from opgap.tree import Tree


@dataclass(frozen=True)
class CompiledTypes(TypeChange):
    parts: tuple[Part, ...] = ()
    """The kernels get new code of these kinds."""

    @classmethod
    def of_steps(cls, gap: Gap, history: Sequence[Schema], steps: Sequence[Step]) -> "CompiledTypes":
        widened: dict[Mention, tuple[Registration, Registration]] = {}
        for step in (step for step in steps if not step.peers):
            old, new = widened.get(step.definition, (step.kernel, step.kernel))
            widened[step.definition] = old, replace(new, types=coverage.union([new.types, step.result.types]))
        added = [*(new for _, new in widened.values()), *(step.result for step in steps if step.peers)]
        types = frozenset(step.pair.new.tensor for step in steps)
        change = cls.of(gap, history, types, [old for old, _ in widened.values()], added)
        used = {copy.part for step in steps for copy in step.code_copies}
        return replace(change, parts=tuple(part for part in Part if part in used))

    def _steps(self, provider: Provider) -> list[Step]:
        """The steps are found again, as a part of a patch may be written to another state of the checkout."""
        gained = {(one.since, tensor) for one in self.added for listed in one.types.values() for tensor in listed}
        types = (one for one in dtypes.STANDARD if one.tensor in self.types)
        steps = (step for one in types for step in steps_for(provider, self.history, one))
        return [step for step in steps if (step.definition.since, step.pair.new.tensor) in gained and not step.blockers]

    def edits(
        self, provider: Provider, tree: Tree, templates: Templates, together: Sequence[Change]
    ) -> Iterator[Edit | NewItem]:
        steps = self._steps(provider)
        for step in steps:
            alike = {one.op for one in together if isinstance(one, TypeChange) and step.pair.new.tensor in one.types}
            for copy in step.copies:
                _require_unshared(copy, provider, alike)
            yield from _items(step)
        yield from copy_edits((copy for step in steps for copy in step.copies), templates)
        if kernels := [step.kernel for step in steps if step.needs_new_list]:
            yield from self.list_edits(provider, templates, kernels)

    def introduces(self, new: Use) -> bool:
        return any(("tag", one.cpp) in new.kernel.names for one in dtypes.STANDARD if one.tensor in self.types)

    def mismatches(self, before: Provider, after: Provider) -> Iterator[str]:
        """A missing instantiation links and then fails to load, so each sibling is followed again in the new source."""
        steps = self._steps(before)
        for step in steps:
            again = step.in_source(after)
            for copy in again.code_copies:
                yield f"{step.pair.new.name} would still lack the {copy.part} at {copy.excerpt.span}"
            yield from (str(one) for one in again.obstacles if not one.is_doubt)
        for path in dict.fromkeys(copy.excerpt.file.source.path for step in steps for copy in step.copies):
            old, new = (_instances(provider, path) for provider in (before, after))
            for words in (words for words, count in new.items() if count > max(old[words], 1)):
                yield f"{path} would have `{' '.join(words[:12])}` twice"


def _items(step: Step) -> Iterator[NewItem]:
    """Yield the declaration and the table entry that a new kernel lacks."""
    provider = step.provider
    for role in (Role.DECLARATION, Role.ENTRY) if step.peers else ():
        if not provider.named(step.class_name, role):
            tag = step.unlisted.tags[0] if step.unlisted else str(step.pair.new.cpp)
            peers = [one for peer in step.peers for one in provider.named(peer.class_name, role)]
            yield from (item_copy(one, tag, peers) for one in provider.named(step.definition.class_name, role))


def _require_unshared(copy: Copy, provider: Provider, alike: set[str]) -> None:
    """A macro may give one list of types to several operators."""
    if copy.part is Part.ELEMENT:
        token = copy.excerpt.file.tokens[copy.positions[0]]
        others = (one for one in provider.active(Role.DEFINITION) if one.op not in alike)
        for other in (one for one in others if one.site.source is copy.excerpt.file.source):
            if any((one.source, one.start) == (token.source, token.start) for one in other.argument("builder")):
                message = f"this list is also that of {other.op}, so name both operators"
                raise UneditableError(token.source.span(token.start, token.end), message)


def _instances(provider: Provider, path: str) -> Counter[tuple[str, ...]]:
    """Count what may be written only once: kernels, instantiations and specializations."""
    entities = code_of(provider.symbols.preprocessor, provider.name).entities(path)
    once = (one for one in entities if one.form in (Form.INSTANTIATION, Form.SPECIALIZATION, Form.MACRO))
    return Counter(tuple(one.head.words) for one in once if one.is_defined or one.form is Form.INSTANTIATION)
