"""What one version of an operator's schema changed from the one before."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opgap.audit import prose
from opgap.registry.schemas import Attribute, Parameter, Schema

KINDS = (
    "deprecation",
    "values",
    "attribute-added",
    "input-added",
    "output-added",
    "default",
    "constraint",
    "attribute-removed",
    "input-removed",
    "output-removed",
    "attribute",
    "input",
    "output",
    "types",
    "input-text",
    "output-text",
    "attribute-text",
    "description",
    "function",
)
"""Every kind of change, the likeliest to need kernel work first. docs/verdicts.md describes them."""
PROSE = frozenset({"input-text", "output-text", "attribute-text", "description"})
_TYPES_SHOWN = 8


@dataclass(frozen=True)
class SchemaChange:
    kind: str
    subject: str
    """The attribute, input, output or constraint concerned, or else the operator."""
    text: str
    """One sentence that starts with a verb."""
    added: tuple[str, ...] = ()
    """The new values of a `values` change, or the newly allowed types of a `types` change."""
    removed: tuple[str, ...] = ()
    cosmetic: bool = False
    """A text has the same words as before. Its symbols may differ, so this does not prove it harmless."""

    @property
    def subject_text(self) -> str:
        """The subject as a sentence names it."""
        return "the operator" if self.kind == "description" else f"`{self.subject}`"


def diff(old: Schema, new: Schema) -> tuple[SchemaChange, ...]:
    """Everything that changed from `old` to `new`, in the order of `KINDS`."""
    changes = [
        *_operator(old, new),
        *_attributes(old, new),
        *_arguments("input", old.inputs, new.inputs),
        *_arguments("output", old.outputs, new.outputs),
        *_constraints(old, new),
        *_texts(old, new),
    ]
    return tuple(sorted(changes, key=lambda change: KINDS.index(change.kind)))


def constraint_sources(old: Schema, new: Schema) -> dict[str, str]:
    """For each constraint of `new`, the constraint of `old` that bound its first surviving input or output.

    A constraint is absent if it binds only new arguments, or arguments whose type was fixed.
    """
    sources: dict[str, str] = {}
    for before, after in counterparts(old, new):
        if after.type in new.constraints and before.type in old.constraints:
            sources.setdefault(after.type, before.type)
    return sources


def counterparts(old: Schema, new: Schema) -> list[tuple[Parameter, Parameter]]:
    """Each input and output that both schemas have, as it was and as it is."""
    sides = ((old.inputs, new.inputs), (old.outputs, new.outputs))
    return [(before[i], after[j]) for before, after in sides for j, i in _align(before, after).items()]


def texts(old: Schema, new: Schema) -> Iterator[tuple[str, str, str, str]]:
    """The kind, subject, old text and new text of each text that differs in more than white space."""
    pairs = [("description", new.op, old.doc, new.doc)]
    for side, before, after in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        pairs += [
            (f"{side}-text", after[j].name, before[i].doc, after[j].doc) for j, i in _align(before, after).items()
        ]
    for name, attribute in new.attributes.items():
        if name in old.attributes:
            pairs.append(("attribute-text", name, old.attributes[name].doc, attribute.doc))
    return (pair for pair in pairs if pair[2] != pair[3] and pair[2].split() != pair[3].split())


def listing(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def names(items: Iterable[str]) -> str:
    return listing(f"`{item}`" for item in items)


def type_names(types: Collection[str]) -> str:
    """A short list. A sequence or an optional is left out where its tensor is listed too."""
    short = {re.sub(r"tensor\((\w+)\)", r"\1", name) for name in types}
    kept = sorted(name for name in short if "(" not in name or name.rstrip(")").rpartition("(")[2] not in short)
    if len(kept) > _TYPES_SHOWN + 1:
        kept[_TYPES_SHOWN:] = [f"{len(kept) - _TYPES_SHOWN} more types"]
    return listing(kept)


def clauses(show: Callable[[Collection[str]], str], **verbs: Collection[str]) -> list[str]:
    """Gives a clause such as `adds a and b` for each verb that has anything to act on."""
    return [f"{verb} {show(items)}" for verb, items in verbs.items() if items]


def _align(old: Sequence[Parameter], new: Sequence[Parameter]) -> dict[int, int]:
    """Maps each new position to the old one, by name, or by position where one name replaced another."""
    positions = {parameter.name: i for i, parameter in enumerate(old)}
    kept = {parameter.name for parameter in new}
    return {
        j: positions.get(parameter.name, j)
        for j, parameter in enumerate(new)
        if parameter.name in positions or (j < len(old) and old[j].name not in kept)
    }


def _operator(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    if old.deprecated != new.deprecated:
        verb = "Deprecates" if new.deprecated else "Replaces the deprecated definition of"
        yield SchemaChange("deprecation", new.op, f"{verb} the operator.")
    if old.has_function != new.has_function:
        yield SchemaChange("function", new.op, f"{'Adds a' if new.has_function else 'Removes the'} function body.")


def _attributes(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    for name in sorted(old.attributes.keys() - new.attributes.keys()):
        yield SchemaChange("attribute-removed", name, f"Removes the attribute `{name}`.")
    other_names = {*new.attributes, *old.attributes, *(p.name for p in (*new.inputs, *old.inputs))}
    for name, after in new.attributes.items():
        before = old.attributes.get(name)
        if before is None:
            need = "required" if after.required else "optional" if after.default is None else None
            detail = need or f"default {_default(after)}"
            yield SchemaChange(
                "attribute-added", name, f"Adds the attribute `{name}` ({detail}){_first_sentence(after.doc)}."
            )
            continue
        if before.type != after.type:
            yield SchemaChange("attribute", name, f"Changes the attribute `{name}` from {before.type} to {after.type}.")
        if before.required != after.required:
            need = "required" if after.required else "optional"
            yield SchemaChange("attribute", name, f"Makes the attribute `{name}` {need}.")
        if _default(before) != _default(after):
            yield SchemaChange(
                "default", name, f"Changes the default of `{name}` from {_default(before)} to {_default(after)}."
            )
        if after.type.startswith("string") and before.doc != after.doc:
            added, removed = prose.value_changes(before.doc, after.doc, other_names)
            if added or removed:
                text = _sentence(clauses(_values, adds=added, drops=removed), f"for the attribute `{name}`")
                yield SchemaChange("values", name, text, added, removed)


def _arguments(side: str, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[SchemaChange]:
    aligned = _align(old, new)
    for i, before in enumerate(old):
        if i not in aligned.values():
            yield SchemaChange(f"{side}-removed", before.name, f"Removes the {side} `{before.name}`.")
    for j, after in enumerate(new):
        name = after.name
        need = after.option.replace("single", "required")
        if j not in aligned:
            yield SchemaChange(f"{side}-added", name, f"Adds the {need} {side} `{name}`{_first_sentence(after.doc)}.")
            continue
        before = old[aligned[j]]
        if before.name != name:
            yield SchemaChange(side, name, f"Replaces the {side} `{before.name}` with `{name}`.")
        if aligned[j] != j:
            yield SchemaChange(side, name, f"Moves the {side} `{name}` from position {aligned[j]} to {j}.")
        if before.option != after.option:
            yield SchemaChange(side, name, f"Makes the {side} `{name}` {need}.")


def _constraints(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    pairs = counterparts(old, new)
    sources = constraint_sources(old, new)
    moves: dict[tuple[str, str], list[str]] = {}
    for before, after in pairs:
        # A fixed type that becomes a constraint of its own only allows more types, which is reported below.
        widened = after.type in new.constraints and after.type not in sources and after.type not in old.constraints
        if before.type != after.type and not widened:
            moves.setdefault((before.type, after.type), []).append(after.name)
    if moves:
        parts = "; ".join(f"{names(moved)} from `{source}` to `{to}`" for (source, to), moved in moves.items())
        yield SchemaChange("constraint", next(iter(moves))[1], f"Moves arguments to other type constraints: {parts}.")
    for name, types in new.constraints.items():
        bound = [(before, after) for before, after in pairs if after.type == name]
        if not bound:
            continue
        source = sources.get(name, bound[0][0].type)
        were = old.constraints.get(source, frozenset({source}))
        if types != were:
            added, removed = tuple(sorted(types - were)), tuple(sorted(were - types))
            was = "" if name in sources else f", the type of {names(p.name for _, p in bound)}, which was fixed"
            text = _sentence(clauses(type_names, allows=added, forbids=removed), f"for `{name}`{was}")
            yield SchemaChange("types", name, text, added, removed)


def _texts(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    constraints = {*old.constraints, *new.constraints}
    for kind, subject, before, after in texts(old, new):
        of = "" if kind == "description" else f" of the {kind.removesuffix('-text')} `{subject}`"
        text = f"Changes the description{of}: {prose.difference(before, after)}."
        yield SchemaChange(kind, subject, text, cosmetic=prose.same_words(before, after, constraints))


def _sentence(parts: Sequence[str], rest: str) -> str:
    text = ", and ".join(parts)
    return f"{text[0].upper()}{text[1:]} {rest}."


def _values(values: Collection[str]) -> str:
    return f"the value{'s' if len(values) > 1 else ''} {names(values)}"


def _default(attribute: Attribute) -> str:
    value = attribute.default
    if value is None:
        return "none"
    return f"`{str(np.float32(value)) if isinstance(value, float) else value}`"


def _first_sentence(doc: str) -> str:
    return f": {prose.opening(doc)}" if prose.words(doc) else ""
