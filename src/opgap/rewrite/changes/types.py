"""A type change lets an operator's kernels take more element types, at each version whose schema allows them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from opgap.audit import coverage
from opgap.audit.effects import Effect
from opgap.audit.gaps import Gap
from opgap.audit.schema_changes import type_names
from opgap.edits import Edit
from opgap.registry.checkout.provider import Provider
from opgap.registry.matching import serves_version
from opgap.registry.model import NHWC, ONNX, Registration, Setting, element_name, served_versions
from opgap.registry.schemas import Schema
from opgap.rewrite.changes.base import Change, Range
from opgap.rewrite.functions.type_lists import Constraint, ListEditor, Wish, constraints_of
from opgap.templates import Templates


@dataclass(frozen=True)
class TypeChange(Change):
    """Its subclasses differ in what a type needs besides its registration."""

    types: frozenset[str]
    history: tuple[Schema, ...]
    gates: Mapping[str, Setting] = field(hash=False)
    """A type in here is added only under that setting of an option."""
    effects: Mapping[str, Effect] = field(default_factory=dict, hash=False)
    """This says what becomes of a node of each type without the change."""

    task = "add this type"
    stage = 1

    @classmethod
    def of(
        cls,
        gap: Gap,
        history: Sequence[Schema],
        types: frozenset[str],
        removed: Sequence[Registration],
        added: Sequence[Registration],
        gates: Mapping[str, Setting] | None = None,
    ) -> Self:
        ranges = {
            kernel.since: Range(served[-1], kernel.until)
            for kernel in sorted(added, key=lambda kernel: kernel.since)
            if (served := [schema for schema in history if serves_version(kernel, schema.version)])
        }
        return cls(gap, tuple(ranges.values()), tuple(removed), tuple(added), types, tuple(history), gates or {})

    @property
    def compared_schemas(self) -> Sequence[Schema]:
        """Ranges may share a list, and a type that a schema forbids reaches no kernel there."""
        return self.history

    @property
    def versions(self) -> list[str]:
        """These are the ranges of the kernels that gain a type."""
        return list(dict.fromkeys(kernel.versions for kernel in sorted(self.added, key=lambda kernel: kernel.since)))

    def summary(self) -> str:
        text = f"{self.op}: adds {type_names(self.types)} at {', '.join(self.versions)}"
        return text + "".join(f"; {element_name(one)} needs {'='.join(gate)}" for one, gate in self.gates.items())

    def expected_types(self, new: Range) -> coverage.Box:
        return {}

    def list_edits(self, provider: Provider, templates: Templates, kernels: Sequence[Registration]) -> Iterator[Edit]:
        """Give these kernels lists that have the added types, in place of those that they name."""

        def wish(constraint: Constraint) -> Wish:
            domain, _, since, until = constraint.identity
            allowed = allowed_types(self.history, served_versions(since, until), constraint.name)
            is_own = is_own_domain(domain, self.gap) and any(one.since == since for one in kernels)
            return Wish((self.types & allowed) - constraint.types if is_own else frozenset(), allowed)

        return ListEditor(provider, constraints_of(provider), wish, self.gates, templates).edits(self.op)


def is_own_domain(domain: str, gap: Gap) -> bool:
    """The runtime turns a node into its NHWC counterpart after it has placed it, so that kernel needs the type too."""
    return domain == gap.domain or (domain == NHWC and gap.domain == ONNX)


def allowed_types(history: Sequence[Schema], versions: range, name: str) -> frozenset[str]:
    return frozenset().union(*(schema.allowed(name) or () for schema in history if schema.version in versions))
