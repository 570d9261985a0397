"""Which examples test a plan: one for each new version and, for a `review` gap, one for each thing that is new."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from opgap.audit import coverage
from opgap.audit.changes import Change, diff
from opgap.audit.verdicts import mixes_types
from opgap.conformance import typings
from opgap.conformance.samples import with_attributes
from opgap.conformance.values import element
from opgap.registry.matching import admitted
from opgap.registry.model import Registration, element_name
from opgap.registry.schemas import Schema, parameter
from opgap.rewrite.optests.examples import Example, Labelled, example, retyped
from opgap.rewrite.optests.samples import Sample, samples, settings
from opgap.rewrite.plan import Plan

_COMMON_TYPES = ("float", "double", "int8", "uint8", "int32", "int64", "bool")


@dataclass(frozen=True)
class _Target:
    schema: Schema
    kernels: Sequence[Registration]
    refused: frozenset[str]
    writable: Callable[[Example], bool]

    def examples(self, pool: Iterable[Sample]) -> Iterator[Example]:
        found = (example(s, self.schema, self.kernels) for s in pool if self.refused.isdisjoint(s.attributes))
        return (one for one in found if one and self.writable(one))

    def first(self, pool: Iterable[Sample]) -> Example | None:
        return next(self.examples(pool), None)


def choose(
    plan: Plan, provider: str, writable: Callable[[Example], bool]
) -> Iterator[tuple[Schema, str, Example | None]]:
    """Each version's plain example comes first, with an empty label."""
    steps = [diff(old, new) for old, new in pairwise([plan.base, *(new.schema for new in plan.ranges)])]
    refused = frozenset(name for key in ("all", provider) for name in settings()["refused"].get(key, ()))
    # The plain test avoids what is new, so that it passes while the kernel still lacks that.
    usable = sorted(samples(plan.op), key=lambda s: (any(_uses(s, change) for change in chain(*steps)), _rank(s)))
    for new, changes in zip(plan.ranges, steps, strict=True):
        target = _Target(new.schema, plan.kernels_in(new), refused, writable)
        plain = target.first(sample for sample in usable if not sample.shows)
        found: list[Labelled] = [("", plain)]
        if plain and plan.gap.needs_review:
            pool = [sample for sample in usable if not sample.shows or new.since in sample.shows]
            found += [(sample.name, one) for sample in pool if sample.shows and (one := target.first([sample]))]
            found += [labelled for change in changes for labelled in _showing(change, target, pool, plain)]
            for change in changes:
                found += _reworded(change, target, pool, found)
            found += _typed(changes, target, pool, plain, found)
        distinct: dict[bytes | str, Labelled] = {}
        for label, one in found:
            distinct.setdefault(one.model().SerializeToString() if one else label, (label, one))
        yield from ((new.schema, label, one) for label, one in distinct.values())


def _uses(sample: Sample, change: Change) -> bool:
    value = sample.attributes.get(change.subject)
    kinds = {"values": value in change.added, "attribute-added": value is not None, "default": value is None}
    return kinds.get(change.kind, False)


def _rank(sample: Sample) -> tuple[object, ...]:
    """opgap's own first; then finite floats with few attributes and inputs, yet enough to show a mistake."""
    if sample.opset is None:
        return (0,)
    arrays = list(sample.inputs.values())
    narrow = any(element(x) not in _COMMON_TYPES for x in arrays)
    unusual = any(element(x) != "float" or not np.isfinite(x).all() for x in arrays[:1])
    size = sum(x.size for x in arrays)
    return 1, narrow, unusual, len(sample.node.attribute), len(arrays), size < 3, size, len(sample.name)


def _showing(change: Change, target: _Target, pool: Sequence[Sample], plain: Example) -> Iterator[Labelled]:
    name, schema = change.subject, target.schema
    using = [sample for sample in pool if _uses(sample, change)]
    if change.kind == "values":
        for value in change.added:
            own = [s for s in using if s.attributes[name] == value and (s.name == value or not s.shows)]
            yield value, target.first([*own, _with_attribute(plain.sample, name, value)])
    elif change.kind == "attribute-added":
        default = schema.attributes[name].default
        switched_on = [_with_attribute(plain.sample, name, 1)] if default == 0 else []
        yield name, target.first(sorted([*using, *switched_on], key=lambda s: s.attributes[name] == default))
    elif change.kind == "default":
        yield f"default {name}", target.first(using)
    elif change.kind in ("input-added", "output-added"):
        yield name, next((one for one in target.examples(pool) if name in _parameters(one)), None)
    elif change.kind == "types" and change.added and mixes_types(schema, name):
        # The new types reach the kernel behind a first argument of an old one, which needs a subgraph that takes them.
        yield f"mixed types of {name}", None


def _reworded(change: Change, target: _Target, pool: Sequence[Sample], found: Sequence[Labelled]) -> list[Labelled]:
    """An example that uses an attribute or an argument whose text or form changed, if none of `found` does."""
    name = change.subject
    if change.cosmetic or change.kind.removesuffix("-text") not in ("attribute", "input", "output"):
        return []

    def uses(one: Example) -> bool:
        if change.kind.startswith("attribute"):
            return name in one.sample.attributes
        return name in _parameters(one)

    if name in target.refused or any(uses(one) for _, one in found if one):
        return []
    if change.kind.startswith("attribute"):
        default = target.schema.attributes[name].default
        pool = sorted((s for s in pool if name in s.attributes), key=lambda s: s.attributes[name] == default)
    return [(name, next(filter(uses, target.examples(pool)), None))]


def _typed(
    changes: Sequence[Change], target: _Target, pool: Sequence[Sample], plain: Example, found: Sequence[Labelled]
) -> Iterator[Labelled]:
    """For each constraint, the types that reach the kernel for the first time, or all if it was rewritten."""
    schema = target.schema
    moved = any(change.kind == "constraint" for change in changes)
    added = {change.subject: {*change.added} for change in changes if change.kind == "types"}
    listed = coverage.union(kernel.types for kernel in target.kernels)
    covered = {pair for _, one in found if one for pair in one.typing.items()}
    for constraint, types in sorted(coverage.union(admitted(kernel, schema) for kernel in target.kernels).items()):
        new = types & added.get(constraint, set())
        for spelling in sorted(new | (listed.get(constraint, set()) if moved else set())):
            name = element_name(spelling)
            if not spelling.startswith("tensor(") or (constraint, name) in covered:
                continue
            examples = target.examples(_with_type(constraint, name, target, pool, plain))
            one = next((one for one in examples if one.typing.get(constraint) == name), None)
            argument = next(p.name for p in (*schema.inputs, *schema.outputs) if p.type == constraint)
            if one or spelling in new:
                yield f"{argument} {name}" if name in {other for _, other in covered} else name, one
            covered.update(one.typing.items() if one else ())


def _with_type(constraint: str, name: str, target: _Target, pool: Sequence[Sample], plain: Example) -> Iterator[Sample]:
    """Samples that may give a constraint this type, the most natural first."""
    # A node case made for the type has values that suit it.
    yield from (sample for sample in pool if name in map(element, sample.inputs.values()))
    yield retyped(plain.sample, target.schema, constraint, name)
    if base := next((one for one in chain([plain], target.examples(pool)) if constraint in one.typing), None):
        for typing in typings.typings_near(base.answered, target.schema, target.kernels):
            if typing.get(constraint) == name:
                changed = typings.retyped(base.sample, typings.argument_types(base.sample, target.schema, typing))
                yield replace(base.sample, node=changed.node, inputs=changed.inputs)


def _parameters(one: Example) -> set[str]:
    sides = (one.schema.inputs, one.sample.node.input), (one.schema.outputs, one.sample.node.output)
    return {parameter(formal, i).name for formal, actual in sides for i, argument in enumerate(actual) if argument}


def _with_attribute(sample: Sample, name: str, value: str | int) -> Sample:
    return replace(sample, node=with_attributes(sample.node, **{name: value}))
