"""Whether the schemas let a registration alone close a version gap. What cannot be shown to be safe is for review."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from opgap.audit import labels
from opgap.audit.schema_changes import PROSE, SchemaChange, clauses, counterparts, diff, listing, names, type_names
from opgap.audit.source_search import SourceSearch
from opgap.registry.matching import serves_version
from opgap.registry.model import ANY_CONSTRAINT, Registration
from opgap.registry.schemas import Schema, history
from opgap.tree import Tree

_TEXTS_QUOTED = 2
# The ways in which a change of types concerns a kernel, as the ends of sentences.
_FORBIDDEN = "which the kernel registers; leave that out of the new registration"
_LISTED = "which the kernel lists but could not receive before; check that it works, or leave it out"
_UNCHECKED = "which the registration leaves unchecked; constrain it, or handle what it lets in"
_MIXED = (
    "whose arguments may differ in type while the runtime checks only the first; check how the kernel treats the rest"
)
_UNRESOLVED = "and the kernel's types for it could not be read; check what they let in"


@dataclass(frozen=True)
class Verdict:
    safe: bool
    reasons: tuple[str, ...]
    """What needs a look, the likeliest cause first; or what makes the gap safe. Each starts with a version."""

    def with_reasons(self, first: Sequence[str], last: Sequence[str]) -> "Verdict":
        """The verdict once these reasons for a review, if there are any, join those of the schemas."""
        if not first and not last:
            return self
        return Verdict(False, (*first, *(() if self.safe else self.reasons), *last))


class _Step(NamedTuple):
    old: Schema
    new: Schema
    changes: tuple[SchemaChange, ...]


def judge(kernels: Sequence[Registration], target: Schema, tree: Tree | None = None) -> Verdict:
    """Whether `kernels`, one provider's newest for an operator, can be registered for `target` as they are.

    With the checkout that they were read from, the reasons for a review cite its sources.
    """
    earlier = [schema for schema in history(target.domain, target.op) if schema.version < target.version]
    served = [schema for schema in earlier if any(serves_version(kernel, schema.version) for kernel in kernels)]
    unmatched = [kernel for kernel in kernels if not any(serves_version(kernel, schema.version) for schema in earlier)]
    if unmatched or not served:
        return Verdict(False, (_never_ran(unmatched, target),))
    base = served[-1]
    steps = [_Step(old, new, diff(old, new)) for old, new in pairwise([*earlier[earlier.index(base) :], target])]
    if target.deprecated:
        return Verdict(False, (f"{target.version} deprecates the operator; register it only if models still need it.",))
    search = SourceSearch(tree, kernels) if tree else None

    causes = list(_unknown_names(kernels, base))
    rewordings: list[str] = []
    for step in steps:
        changes = _unexcused(kernels, base, step)
        causes += [_reason(change, step.new, search) for change in changes if change.kind not in PROSE]
        known = labels.behaviour(step.new)
        if known and (not known.types or _may_receive(kernels, base, known.types)):
            causes.append(f"{step.new.version} {known.why}.")
        elif not step.changes:
            causes.append(f"{step.new.version} changes something that its schema does not show; read ONNX's changelog.")
        rewordings += _rewordings(changes, step.new)
    if reasons := (*causes, *_type_concerns(kernels, base, steps), *rewordings):
        return Verdict(False, reasons)
    return Verdict(True, tuple(map(_why_safe, steps)))


def _never_ran(unmatched: Sequence[Registration], target: Schema) -> str:
    if not unmatched:
        return f"{target.version} has no earlier kernel to register again."
    return (
        f"{unmatched[0].versions} matches no schema version of {target.op} before {target.version}, so there is no"
        " sign that this kernel ever ran; check it against the whole specification."
    )


def _unknown_names(kernels: Sequence[Registration], base: Schema) -> Iterator[str]:
    named = {name for kernel in kernels for name in kernel.types} - {ANY_CONSTRAINT}
    if unknown := sorted(name for name in named if base.allowed(name) is None):
        yield f"{base.version} has no constraint or argument called {names(unknown)}; correct the registration first."


def _unexcused(kernels: Sequence[Registration], base: Schema, step: _Step) -> list[SchemaChange]:
    """The changes that no label excuses. Types are judged apart; a function body runs only in want of a kernel."""
    changes = [change for change in step.changes if change.kind not in ("types", "function")]
    label = labels.wording(step.old, step.new)
    if not label or _may_receive(kernels, base, label.types):
        return changes
    excused = {("attribute-added", name) for name in label.attributes}
    return [change for change in changes if change.kind not in PROSE and (change.kind, change.subject) not in excused]


def _rewordings(changes: Sequence[SchemaChange], schema: Schema) -> list[str]:
    """Reasons for the texts among a step's changes: a few quoted, the rest by name."""
    # The new values already tell of their attribute's text, and markup is noise beside a real change.
    covered = {("attribute-text", change.subject) for change in changes if change.kind == "values"}
    substantive = [change for change in changes if not change.cosmetic and (change.kind, change.subject) not in covered]
    texts = [change for change in substantive or changes if change.kind in PROSE]
    shown = len(texts) if len(texts) <= _TEXTS_QUOTED + 1 else _TEXTS_QUOTED
    reasons = [_reason(change, schema, None) for change in texts[:shown]]
    if rest := [change.subject_text for change in texts[shown:]]:
        reasons.append(
            f"{schema.version} also changes the descriptions of {listing(rest)}; see `opgap explain {schema.op}`."
        )
    return reasons


def _reason(change: SchemaChange, schema: Schema, search: SourceSearch | None) -> str:
    more = search.about(change, schema) if search else ""
    if change.kind == "constraint":
        more = "A copy of the old registration would check the wrong arguments."
    return f"{schema.version} {_lowered(change)} {more}".rstrip()


def _lowered(change: SchemaChange) -> str:
    return change.text[0].lower() + change.text[1:]


def _type_concerns(kernels: Sequence[Registration], base: Schema, steps: Sequence[_Step]) -> Iterator[str]:
    """One reason for each constraint and way, however many steps add to it."""
    found: dict[tuple[str, str, str], dict[int, set[str]]] = {}
    for _, new, changes in steps:
        for change in changes:
            for kernel in kernels if change.kind == "types" else ():
                for verb, types, way in _type_exposure(kernel, base, new, change):
                    if types:
                        found.setdefault((change.subject, verb, way), {}).setdefault(new.version, set()).update(types)
    for (name, verb, way), by_version in found.items():
        (version, first), *later = by_version.items()
        add = "adds" if len(later) == 1 else "add"
        more = f" ({listing(str(version) for version, _ in later)} {add} more)" if later else ""
        yield f"{version} {verb} {type_names(first)}{more} for `{name}`, {way}."


def _type_exposure(
    kernel: Registration, base: Schema, new: Schema, change: SchemaChange
) -> Iterator[tuple[str, set[str], str]]:
    """Which of the types that `change` allows or forbids concern `kernel`, and in what way."""
    added, removed = set(change.added), set(change.removed)
    bound = [before for before, after in counterparts(base, new) if after.type == change.subject]
    if not bound:
        return  # The arguments are newer than the kernel, which is a reason already.
    # An argument's own name holds the others of its constraint only if it is always present.
    holders = {p.type for p in bound} | {p.name for p in bound if p.option == "single" or len(bound) == 1}
    checked = holders & kernel.types.keys()
    if not checked and ANY_CONSTRAINT not in kernel.unresolved:
        yield "allows", added, _UNCHECKED
    elif checked <= kernel.unresolved:
        yield "allows", added, _UNRESOLVED
        yield "forbids", removed, _UNRESOLVED
    else:
        admitted = frozenset.intersection(*(kernel.types[name] for name in checked - kernel.unresolved))
        yield "forbids", removed & admitted, _FORBIDDEN
        if mixes_types(new, change.subject):
            yield "allows", added, _MIXED
        else:
            yield "allows", added & admitted, _LISTED


def mixes_types(schema: Schema, constraint: str) -> bool:
    """Whether one node may give a constraint several types, as the values passed to a subgraph do."""
    has_subgraph = any(attribute.type == "graph" for attribute in schema.attributes.values())
    return has_subgraph and any(
        p.type == constraint and p.option == "variadic" for p in (*schema.inputs, *schema.outputs)
    )


def _may_receive(kernels: Sequence[Registration], base: Schema, elements: Sequence[str]) -> bool:
    """Whether a tensor of one of these element types may reach any of the kernels."""
    types = {f"tensor({element})" for element in elements}
    for kernel in kernels:
        lists = [kernel.types[name] for name in kernel.types.keys() - kernel.unresolved]
        lists += [
            allowed
            for name, allowed in base.constraints.items()
            if name not in kernel.types or name in kernel.unresolved
        ]
        if any(types & admitted for admitted in lists):
            return True
    return False


def _why_safe(step: _Step) -> str:
    added = {name for change in step.changes for name in change.added}
    removed = {name for change in step.changes for name in change.removed}
    parts = clauses(type_names, adds=added, drops=removed)
    if label := labels.wording(step.old, step.new):
        parts.append(label.why)
    parts = parts or [_lowered(change).removesuffix(".") for change in step.changes]
    return f"{step.new.version} only {', and '.join(parts)}."
