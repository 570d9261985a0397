"""Rewrites the TypeConstraint calls of a builder for a new schema version."""

import re
from dataclasses import dataclass

from opgap.cpp.source import blank_comments, punctuation
from opgap.cpp.syntax import Group, Items, nest, words_in
from opgap.edits import Edit, apply
from opgap.registry.checkout.conventions import element_type
from opgap.rewrite.calls import tokens_of
from opgap.rewrite.plan import Plan, Range, ShapeError

_CONSTRAINT = re.compile(r'(\s*)\.TypeConstraint(\(\s*)"(\w+)"(,\s*)')
_LIST_WORDS = {"BuildKernelDefConstraints", "DataTypeImpl", "GetTensorType", "std", "vector", "MLDataType"}


@dataclass(frozen=True)
class Retyping:
    """The step of a plan to one new range."""

    plan: Plan
    new: Range

    @property
    def renamed_at(self) -> int | None:
        """The version since which the constraints have their present names, if those are not the kernels' own."""
        names = {name for kernel in self.plan.kernels for name in kernel.types}
        renames = self.plan.renames(names, self.new)
        if renames == {name: name for name in names}:
            return None
        return next(one.since for one in self.plan.ranges if self.plan.renames(names, one) == renames)

    def rewrite(self, builder: str) -> str:
        """Rename constraints to follow their inputs and outputs, and drop listed types that the schema forbids."""
        code = blank_comments(builder)
        found = {}
        for match in _CONSTRAINT.finditer(code):
            end = next((end for _, end, depth in punctuation(code, match.start(2)) if not depth), None)
            if end is None:
                raise ShapeError(self.plan.gap.span, f"the brackets of its constraint {match[3]} do not pair up")
            found[match[3]] = match, end
        renames = self.plan.renames(found, self.new)
        edits = []
        for old, (match, end) in found.items():
            space = builder[match.start() : match.end(1)]
            calls = [
                f'.TypeConstraint{match[2]}"{name}"{match[4]}{self._allowed(builder[match.end() : end - 1], name)})'
                for name in sorted(renames)
                if renames[name] == old
            ]
            # A comment above the call is not repeated.
            separator = space[space.rfind("\n") :] if "\n" in space else ""
            edits.append(Edit("", match.start(), end, space + separator.join(calls) if calls else ""))
        return apply(builder, edits)

    def gives(self, old: frozenset[Items], new: frozenset[Items]) -> bool:
        """Whether the calls of one expanded builder are those of another, but for what `rewrite` may change."""
        (were, old_rest), (are, new_rest) = _constraints(old), _constraints(new)
        renames = self.plan.renames(were, self.new)
        if old_rest != new_rest or are.keys() != renames.keys():
            return False
        for name, types in are.items():
            source = were[renames[name]]
            spelled = " ".join(words_in(source)).replace(" :: ", "::")
            narrowed = self._allowed(spelled, name)
            if types != source and (narrowed == spelled or types != nest(one.text for one in tokens_of(narrowed))):
                return False
        return True

    def _allowed(self, expression: str, name: str) -> str:
        """A shared list such as AllTensorTypes() stays: the runtime checks a node against its schema first."""
        words = [
            word
            for word in re.findall(r"(?:std::)?string\b|\w+", blank_comments(expression))
            if word not in _LIST_WORDS
        ]
        types = {word: element_type(word.removeprefix("std::")) for word in words}
        kept = [word for word in words if f"tensor({types[word]})" in (self.new.schema.allowed(name) or ())]
        if not all(types.values()) or "#" in expression or len(kept) in (0, len(words)):
            return expression
        return f"BuildKernelDefConstraints<{', '.join(kept)}>()"


def _constraints(builder: frozenset[Items]) -> tuple[dict[str, Items], set[Items]]:
    """The types that a builder's calls give each constraint, and its other calls."""
    types, rest = {}, set()
    for call in builder:
        match call:
            case ("TypeConstraint", Group("(", (str(name), ",", *listed))) if name.startswith('"'):
                types[name.strip('"')] = tuple(listed)
            case _:
                rest.add(call)
    return types, rest
