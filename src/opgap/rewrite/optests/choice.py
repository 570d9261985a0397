"""Which examples test a plan: one for each new version and, for a `review` gap, one for each thing that is new."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from opgap.audit import coverage
from opgap.audit.changes import Change, diff
from opgap.audit.verdicts import mixes_types
from opgap.opinfo.core import retyping
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.node_cases import node_cases
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import element_of
from opgap.registry.matching import admitted
from opgap.registry.model import Registration, element_name
from opgap.registry.schemas import Schema
from opgap.rewrite.optests.examples import Example, Labelled, cast_inputs, example
from opgap.rewrite.plan import Plan

_COMMON_TYPES = ("float", "double", "int8", "uint8", "int32", "int64", "bool")
_NEVER_SET = {"layout", "seed"}
"""A seed gives other numbers than the reference's, and no provider takes another layout."""
_REFUSED = {"cuda": {"activation_alpha", "activation_beta", "activations", "clip", "input_forget", "select_last_index"}}
"""With these attributes a provider throws, or hands the node to the CPU whatever is registered."""


@dataclass(frozen=True)
class _Version:
    """A newly registered version, and what an example for it must meet."""

    schema: Schema
    kernels: Sequence[Registration]
    refused: set[str]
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
    refused = _NEVER_SET | _REFUSED.get(provider, set())
    # The plain test avoids what is new, so that it passes while the kernel still lacks that.
    usable = sorted(_samples(plan.op), key=lambda s: (any(_uses(s, change) for change in chain(*steps)), _rank(s)))
    for new, changes in zip(plan.ranges, steps, strict=True):
        version = _Version(new.schema, plan.kernels_in(new), refused, writable)
        plain = version.first(sample for sample in usable if not sample.reviews)
        found: list[Labelled] = [("", plain)]
        if plain and plan.gap.needs_review:
            pool = [sample for sample in usable if not sample.reviews or new.since in sample.reviews]
            found += [(sample.name, one) for sample in pool if sample.reviews and (one := version.first([sample]))]
            found += [labelled for change in changes for labelled in _for_change(change, version, pool, plain)]
            for change in changes:
                found += _for_rewording(change, version, pool, found)
            found += _for_types(changes, version, pool, plain, found)
        distinct: dict[bytes | str, Labelled] = {}
        for label, one in found:
            distinct.setdefault(
                one.sample.model(new.schema.version).SerializeToString() if one else label, (label, one)
            )
        yield from ((new.schema, label, one) for label, one in distinct.values())


def _samples(op: str) -> list[Sample]:
    """Returns the record's own samples, then those of ONNX's node cases that have only tensors."""
    info = opinfo_of(op)
    cases = [case for case in node_cases(op) if case.has_only_tensors] if info.cpp_uses_node_cases else []
    renamed = (replace(case, name=case.name.removeprefix("test_").removeprefix(op.lower())) for case in cases)
    return [*info.cpp_samples, *sorted(renamed, key=lambda sample: sample.name)]


def _uses(sample: Sample, change: Change) -> bool:
    value = sample.attributes.get(change.subject)
    kinds = {"values": value in change.added, "attribute-added": value is not None, "default": value is None}
    return kinds.get(change.kind, False)


def _rank(sample: Sample) -> tuple[object, ...]:
    """The record's own samples come first, then small ones of finite floats that can still show a mistake."""
    if sample.opset is None:
        return (0,)
    arrays = list(sample.inputs.values())
    narrow = any(element_of(x) not in _COMMON_TYPES for x in arrays)
    unusual = any(element_of(x) != "float" or not np.isfinite(x).all() for x in arrays[:1])
    size = sum(x.size for x in arrays)
    return 1, narrow, unusual, len(sample.node.attribute), len(arrays), size < 3, size, len(sample.name)


def _for_change(change: Change, version: _Version, pool: Sequence[Sample], plain: Example) -> Iterator[Labelled]:
    name, schema = change.subject, version.schema
    using = [sample for sample in pool if _uses(sample, change)]
    if change.kind == "values":
        for value in change.added:
            own = [s for s in using if s.attributes[name] == value and (s.name == value or not s.reviews)]
            yield value, version.first([*own, plain.sample.with_attributes(**{name: value})])
    elif change.kind == "attribute-added":
        default = schema.attributes[name].default
        switched_on = [plain.sample.with_attributes(**{name: 1})] if default == 0 else []
        yield name, version.first(sorted([*using, *switched_on], key=lambda s: s.attributes[name] == default))
    elif change.kind == "default":
        yield f"default {name}", version.first(using)
    elif change.kind in ("input-added", "output-added"):
        yield name, next((one for one in version.examples(pool) if name in _parameters(one)), None)
    elif change.kind == "types" and change.added and mixes_types(schema, name):
        # The new types reach the kernel behind a first argument of an old one, which needs a subgraph that takes them.
        yield f"mixed types of {name}", None


def _for_rewording(
    change: Change, version: _Version, pool: Sequence[Sample], found: Sequence[Labelled]
) -> list[Labelled]:
    """Returns an example that uses a reworded attribute or argument, if none of `found` does."""
    name = change.subject
    if change.cosmetic or change.kind.removesuffix("-text") not in ("attribute", "input", "output"):
        return []

    def uses(one: Example) -> bool:
        if change.kind.startswith("attribute"):
            return name in one.sample.attributes
        return name in _parameters(one)

    if name in version.refused or any(uses(one) for _, one in found if one):
        return []
    if change.kind.startswith("attribute"):
        default = version.schema.attributes[name].default
        pool = sorted((s for s in pool if name in s.attributes), key=lambda s: s.attributes[name] == default)
    return [(name, next(filter(uses, version.examples(pool)), None))]


def _for_types(
    changes: Sequence[Change], version: _Version, pool: Sequence[Sample], plain: Example, found: Sequence[Labelled]
) -> Iterator[Labelled]:
    """Yields an example for each type that is new to the kernel, or for every type if the constraints moved."""
    schema = version.schema
    moved = any(change.kind == "constraint" for change in changes)
    added = {change.subject: {*change.added} for change in changes if change.kind == "types"}
    listed = coverage.union(kernel.types for kernel in version.kernels)
    covered = {pair for _, one in found if one for pair in one.binding.items()}
    for constraint, types in sorted(coverage.union(admitted(kernel, schema) for kernel in version.kernels).items()):
        new = types & added.get(constraint, set())
        for spelling in sorted(new | (listed.get(constraint, set()) if moved else set())):
            name = element_name(spelling)
            if not spelling.startswith("tensor(") or (constraint, name) in covered:
                continue
            examples = version.examples(_with_type(constraint, name, version, pool, plain))
            one = next((one for one in examples if one.binding.get(constraint) == name), None)
            argument = next(p.name for p in (*schema.inputs, *schema.outputs) if p.type == constraint)
            if one or spelling in new:
                yield f"{argument} {name}" if name in {other for _, other in covered} else name, one
            covered.update(one.binding.items() if one else ())


def _with_type(
    constraint: str, name: str, version: _Version, pool: Sequence[Sample], plain: Example
) -> Iterator[Sample]:
    """Yields samples that may give a constraint this type, with the most natural first."""
    # A node case made for the type has values that suit it.
    yield from (sample for sample in pool if name in map(element_of, sample.inputs.values()))
    yield cast_inputs(plain.sample, version.schema, constraint, name)
    if base := next((one for one in chain([plain], version.examples(pool)) if constraint in one.binding), None):
        for binding in retyping.sample_bindings(base.sample, version.schema, version.kernels):
            if binding.get(constraint) == name:
                yield retyping.retyped(base.sample, retyping.argument_types(base.sample, version.schema, binding))


def _parameters(one: Example) -> set[str]:
    return {parameter.name for _, parameter in one.sample.parameters(one.schema)}
