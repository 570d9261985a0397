"""Carries a kernel's type constraints over to a new schema version, in its registration and in its C++ builder."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opgap.audit.schema_changes import constraint_sources
from opgap.cpp.source import blank_comments, punctuation
from opgap.cpp.syntax import nest, words_in
from opgap.edits import Edit, apply
from opgap.registry.checkout.conventions import element_type
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.calls import UneditableError, tokens_of
from opgap.rewrite.changes.base import Range
from opgap.rewrite.expansion import ExpandedKernel

_CONSTRAINT = re.compile(r'(\s*)\.TypeConstraint(\(\s*)"(\w+)"(,\s*)')
_LIST_WORDS = {"BuildKernelDefConstraints", "DataTypeImpl", "GetTensorType", "std", "vector", "MLDataType"}


@dataclass(frozen=True)
class Carryover(Range):
    """This is a new range for kernels that were written for the schema `base`."""

    base: Schema
    renamed_at: int | None = None
    """The constraints have had their new names since this version. It is None if the kernels' own names still hold."""

    def renames(self, names: Iterable[str]) -> dict[str, str]:
        """Map each constraint that a kernel names in the new range to the old name whose types it takes."""
        # An argument that shares no type with its old self, like Dropout's mask at 10, takes none of the old types.
        sources = {
            target: source
            for target, source in constraint_sources(self.base, self.schema).items()
            if self.base.constraints[source] & self.schema.constraints[target]
        }
        parameters = {parameter.name: parameter.type for parameter in (*self.base.outputs, *self.base.inputs)}
        renamed = {}
        for name in names:
            if name not in self.base.constraints and self.schema.allowed(name) is not None:
                renamed[name] = name
            else:
                constraint = name if name in self.base.constraints else parameters.get(name)
                renamed |= {target: name for target, source in sources.items() if source == constraint}
        return renamed

    def carry(self, kernel: Registration) -> Registration | None:
        """Return `kernel` in this range, less the types that the schema forbids, or None if it would serve no node."""
        renames = self.renames(kernel.types)
        types = {name: kernel.types[old] & (self.schema.allowed(name) or frozenset()) for name, old in renames.items()}
        unresolved = frozenset(name for name, old in renames.items() if old in kernel.unresolved)
        if not all(types[name] for name in types.keys() - unresolved):
            return None
        return replace(kernel, since=self.since, until=self.until, types=types, unresolved=unresolved)

    def rewrite(self, builder: str) -> str:
        """Rename constraints to follow their inputs and outputs, and drop listed types that the schema forbids."""
        code = blank_comments(builder)
        found = {}
        for match in _CONSTRAINT.finditer(code):
            end = next((end for _, end, depth in punctuation(code, match.start(2)) if not depth), None)
            if end is None:
                raise UneditableError(None, f"the brackets of its constraint {match[3]} do not pair up")
            found[match[3]] = match, end
        renames = self.renames(found)
        edits = []
        for old, (match, end) in found.items():
            space = builder[match.start() : match.end(1)]
            calls = [
                f'.TypeConstraint{match[2]}"{name}"{match[4]}{self._narrow(builder[match.end() : end - 1], name)})'
                for name in sorted(renames)
                if renames[name] == old
            ]
            # A comment above the call is not repeated.
            separator = space[space.rfind("\n") :] if "\n" in space else ""
            edits.append(Edit("", match.start(), end, space + separator.join(calls) if calls else ""))
        return apply(builder, edits)

    def gives(self, old: ExpandedKernel, new: ExpandedKernel) -> bool:
        """Tell whether the constraints of `new` are those of `old`, apart from what `rewrite` may change."""
        old_types = dict(old.constraints)
        renames = self.renames(old_types)
        if dict(new.constraints).keys() != renames.keys():
            return False
        for name, types in dict(new.constraints).items():
            source = old_types[renames[name]]
            spelled = " ".join(words_in(source)).replace(" :: ", "::")
            narrowed = self._narrow(spelled, name)
            if types != source and (narrowed == spelled or types != nest(one.text for one in tokens_of(narrowed))):
                return False
        return True

    def _narrow(self, expression: str, name: str) -> str:
        """A shared list such as AllTensorTypes() stays, because the runtime checks a node against its schema first."""
        every_word = re.findall(r"(?:std::)?string\b|\w+", blank_comments(expression))
        words = [word for word in every_word if word not in _LIST_WORDS]
        types = {word: element_type(word.removeprefix("std::")) for word in words}
        kept = [word for word in words if f"tensor({types[word]})" in (self.schema.allowed(name) or ())]
        if not all(types.values()) or "#" in expression or len(kept) in (0, len(words)):
            return expression
        return f"BuildKernelDefConstraints<{', '.join(kept)}>()"


def carryovers(base: Schema, kernels: Iterable[Registration], ranges: Sequence[Range]) -> list[Carryover]:
    names = {name for kernel in kernels for name in kernel.types}
    # Ranges with the same names share one `renamed_at`, and so one companion macro.
    first_with: dict[object, int | None] = {frozenset((name, name) for name in names): None}
    found = []
    for new in (Carryover(one.schema, one.until, base) for one in ranges):
        renamed_at = first_with.setdefault(frozenset(new.renames(names).items()), new.since)
        found.append(replace(new, renamed_at=renamed_at))
    return found


def joined(ranges: Sequence[Carryover], kernels: Sequence[Registration]) -> list[Carryover]:
    """Join neighbouring ranges whose kernels are the same. Those that join the kernels' own range are left out.

    The last range stays apart, since an open one serves its first version only.
    """

    def content(one: Carryover) -> object:
        return one.renamed_at, [carried and carried.types for carried in map(one.carry, kernels)]

    base = ranges[0].base
    is_open = all(kernel.until is None for kernel in kernels)
    found = [Carryover(base, ranges[0].since - 1, base)] if is_open else []
    for new in ranges[:-1]:
        if found and found[-1].until == new.since - 1 and content(found[-1]) == content(new):
            found[-1] = replace(found[-1], until=new.until)
        else:
            found.append(new)
    return [*found[is_open:], ranges[-1]]
