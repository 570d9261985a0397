"""Chooses a version change's examples: one for each new version and, for a `review` gap, one for each new thing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise

import numpy as np

from opgap.audit import coverage
from opgap.audit.schema_changes import SchemaChange, diff
from opgap.audit.verdicts import mixes_types
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.node_cases import node_cases
from opgap.opinfo.core.retyping import argument_types, binding_of, retyped, sample_bindings
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import element_of
from opgap.registry.matching import admitted
from opgap.registry.model import Registration, element_name
from opgap.registry.schemas import Schema
from opgap.rewrite.changes.new_kernel import NewKernel
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.changes.versions import VersionChange
from opgap.rewrite.optests.examples import cast_inputs, example

_COMMON_TYPES = ("float", "double", "int8", "uint8", "int32", "int64", "bool")
_COMPARED = 6
_OTHER_SAMPLES = 4
_NEVER_SET = {"layout", "seed"}
"""A seed gives other numbers than the reference's, and no provider takes another layout."""
_REFUSED = {"cuda": {"activation_alpha", "activation_beta", "activations", "clip", "input_forget", "select_last_index"}}
"""With these attributes a provider throws, or hands the node to the CPU whatever is registered."""


Choice = tuple[Schema, str, Sample | None]
"""The label says what a test of this version shows, and goes into its name. The example is None if none shows it."""
Writable = Callable[[Sample], bool]


def choose(extension: VersionChange, provider: str, writable: Writable) -> Iterator[Choice]:
    """Each version's plain example comes first, with an empty label."""
    steps = [diff(old, new) for old, new in pairwise([extension.base, *(new.schema for new in extension.ranges)])]
    refused = _NEVER_SET | _REFUSED.get(provider, set())
    # The plain test avoids what is new, so that it passes while the kernel still lacks that.
    usable = sorted(_samples(extension.op), key=lambda s: (any(_uses(s, change) for change in chain(*steps)), _rank(s)))
    for new, changes in zip(extension.ranges, steps, strict=True):
        pool = [sample for sample in usable if not sample.reviews or new.since in sample.reviews]
        version = _Version(new.schema, extension.kernels_in(new), pool, refused, writable)
        plain = version.add("", (sample for sample in pool if not sample.reviews))
        if plain and extension.gap.needs_review:
            version.add_review(changes, plain)
        distinct: dict[bytes | str, Choice] = {}
        for label, one in version.chosen:
            distinct.setdefault(one.model(new.since).SerializeToString() if one else label, (new.schema, label, one))
        yield from distinct.values()


def choose_types(change: TypeChange, provider: str, writable: Writable) -> Iterator[Choice]:
    """Each added type gets an example at the newest version that gains it, for each constraint that does."""
    pool = [sample for sample in sorted(_samples(change.op), key=_rank) if not sample.reviews]
    tested: coverage.Box = {}
    for new in reversed(change.ranges):
        kernels = change.kernels_in(new)
        had = coverage.union([*coverage.served(change.removed, new.schema), tested])
        served = coverage.union(coverage.served(kernels, new.schema))
        gained = {name: types & change.types for name, types in coverage.beyond(served, had).items()}
        if not any(gained.values()):
            continue
        version = _Version(new.schema, kernels, pool, _NEVER_SET | _REFUSED.get(provider, set()), writable)
        # A kernel for the new type alone serves no sample as it stands.
        any_type = replace(version, kernels=[replace(kernel, types={}) for kernel in kernels])
        plain = next(chain(version.examples(pool), any_type.examples(pool)), None)
        version.wants_varied_values = True
        for constraint, types in sorted(gained.items()):
            if _is_named(constraint, kernels, new.schema):
                for spelling in sorted(types):
                    version.add_type(constraint, spelling, plain, is_new=True)
        tested = coverage.union([tested, gained])
        yield from ((new.schema, label, one) for label, one in version.chosen)


def _is_named(constraint: str, kernels: Sequence[Registration], schema: Schema) -> bool:
    """A constraint that the kernels do not name admits every type, and so gains none."""
    arguments = {one.name for one in (*schema.inputs, *schema.outputs) if one.type == constraint}
    return any({constraint, *arguments} & kernel.types.keys() for kernel in kernels)


def choose_kernel(change: NewKernel, writable: Writable) -> Iterator[Choice]:
    """Each version gets a plain example. The newest also gets one for each type, and for a few other samples."""
    pool = sorted(_samples(change.op), key=_rank)
    for new in change.ranges:
        version = _Version(new.schema, change.kernels_in(new), pool, _NEVER_SET, writable, wants_varied_values=True)
        plain = version.add("", pool)
        if plain and new is change.ranges[-1]:
            others = ((one.name, found) for one in pool for found in version.examples([one]) if one.name != plain.name)
            version.chosen += islice(others, _OTHER_SAMPLES)
            constraint = change.constraint_in(new)
            for spelling in sorted(coverage.union(kernel.types for kernel in version.kernels)[constraint]):
                version.add_type(constraint, spelling, plain, is_new=True)
        yield from ((new.schema, label, one) for label, one in version.chosen)


@dataclass
class _Version:
    """This collects the examples of one newly registered version."""

    schema: Schema
    kernels: Sequence[Registration]
    pool: Sequence[Sample]
    """These are the samples that may be used, with the best first."""
    refused: set[str]
    writable: Writable
    chosen: list[tuple[str, Sample | None]] = field(default_factory=list)
    wants_varied_values: bool = False
    """Small floats that are cast to integers are mostly zeros, and those would pass on a broken kernel."""

    def examples(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        found = (example(one, self.schema, self.kernels) for one in samples if self.refused.isdisjoint(one.attributes))
        return (one for one in found if one and self.writable(one))

    def add(
        self, label: str, samples: Iterable[Sample], test: Callable[[Sample], bool] = lambda one: True
    ) -> Sample | None:
        """Chooses the first example that passes the test. If there is none, the label is kept for a note."""
        found = next(filter(test, self.examples(samples)), None)
        self.chosen.append((label, found))
        return found

    def add_review(self, changes: Sequence[SchemaChange], plain: Sample) -> None:
        for sample in self.pool:
            if sample.reviews:
                self.chosen += [(sample.name, one) for one in self.examples([sample])]
        for change in changes:
            self._add_change(change, plain)
        for change in changes:
            self._add_rewording(change)
        self._add_types(changes, plain)

    def _add_change(self, change: SchemaChange, plain: Sample) -> None:
        name, using = change.subject, [sample for sample in self.pool if _uses(sample, change)]
        if change.kind == "values":
            for value in change.added:
                own = [s for s in using if s.attributes[name] == value and (s.name == value or not s.reviews)]
                self.add(value, [*own, plain.with_attributes(**{name: value})])
        elif change.kind == "attribute-added":
            if self.schema.attributes[name].default == 0:
                using.append(plain.with_attributes(**{name: 1}))
            self.add(name, self._setting(name, using))
        elif change.kind == "default":
            self.add(f"default {name}", using)
        elif change.kind in ("input-added", "output-added"):
            self.add(name, self.pool, lambda one: self._has_parameter(one, name))
        elif change.kind == "types" and change.added and mixes_types(self.schema, name):
            # The new types reach the kernel only behind an argument of an old type, and no sample has such a subgraph.
            self.add(f"mixed types of {name}", [])

    def _add_rewording(self, change: SchemaChange) -> None:
        """Adds an example that uses a reworded attribute or argument, unless a chosen one does."""
        name, kind = change.subject, change.kind.removesuffix("-text")
        if change.cosmetic or kind not in ("attribute", "input", "output") or name in self.refused:
            return

        def uses(one: Sample) -> bool:
            return name in one.attributes if kind == "attribute" else self._has_parameter(one, name)

        if not any(uses(one) for _, one in self.chosen if one):
            self.add(name, self._setting(name, self.pool) if kind == "attribute" else self.pool, uses)

    def _add_types(self, changes: Sequence[SchemaChange], plain: Sample) -> None:
        """Adds an example for each type that is new to the kernel, or for every type if the constraints moved."""
        schema, moved = self.schema, any(change.kind == "constraint" for change in changes)
        added = {change.subject: {*change.added} for change in changes if change.kind == "types"}
        listed = coverage.union(kernel.types for kernel in self.kernels)
        for constraint, types in sorted(coverage.union(admitted(kernel, schema) for kernel in self.kernels).items()):
            new = types & added.get(constraint, set())
            for spelling in sorted(new | (listed.get(constraint, set()) if moved else set())):
                self.add_type(constraint, spelling, plain, spelling in new)

    def add_type(self, constraint: str, spelling: str, plain: Sample | None, is_new: bool) -> None:
        """Adds an example that gives a constraint this type, unless a chosen one does."""
        schema, name = self.schema, element_name(spelling)
        covered = {pair for _, one in self.chosen if one for pair in binding_of(one, schema).items()}
        if not spelling.startswith("tensor(") or (constraint, name) in covered:
            return
        examples = self.examples(self._with_type(constraint, name, plain) if plain else ())
        fitting = (one for one in examples if binding_of(one, schema).get(constraint) == name)
        found = max(islice(fitting, _COMPARED if self.wants_varied_values else 1), key=_variety, default=None)
        argument = next(p.name for p in (*schema.inputs, *schema.outputs) if p.type == constraint)
        if found or is_new:
            self.chosen.append((f"{argument} {name}" if name in {other for _, other in covered} else name, found))

    def _with_type(self, constraint: str, name: str, plain: Sample) -> Iterator[Sample]:
        """Yields samples that may give a constraint this type, with the most natural first."""
        # A node case that was made for the type has values that suit it.
        yield from (sample for sample in self.pool if name in map(element_of, sample.inputs.values()))
        yield cast_inputs(plain, self.schema, constraint, name)
        bases = chain([plain], self.examples(self.pool))
        if base := next((one for one in bases if constraint in binding_of(one, self.schema)), None):
            for binding in sample_bindings(base, self.schema, self.kernels):
                if binding.get(constraint) == name:
                    yield retyped(base, argument_types(base, self.schema, binding))

    def _setting(self, attribute: str, samples: Iterable[Sample]) -> list[Sample]:
        """Returns the samples that set an attribute. Those that only repeat its default come last."""
        default = self.schema.attributes[attribute].default
        setting = (sample for sample in samples if attribute in sample.attributes)
        return sorted(setting, key=lambda sample: sample.attributes[attribute] == default)

    def _has_parameter(self, sample: Sample, name: str) -> bool:
        return any(parameter.name == name for _, parameter in sample.parameters(self.schema))


def _samples(op: str) -> list[Sample]:
    """Returns the record's own samples, then those of ONNX's node cases that have only tensors."""
    info = opinfo_of(op)
    cases = [case for case in node_cases(op) if case.has_only_tensors] if info.cpp_uses_node_cases else []
    renamed = (replace(case, name=case.name.removeprefix("test_").removeprefix(op.lower())) for case in cases)
    return [*info.cpp_samples, *sorted(renamed, key=lambda sample: sample.name)]


def _uses(sample: Sample, change: SchemaChange) -> bool:
    value = sample.attributes.get(change.subject)
    kinds = {"values": value in change.added, "attribute-added": value is not None, "default": value is None}
    return kinds.get(change.kind, False)


def _variety(sample: Sample) -> int:
    """Counts the distinct values of the first input and of the first output, up to a few of each."""
    arrays = [*sample.input_arrays[:1], *list(sample.values.values())[-1:]]
    return sum(min(len(set(np.ravel(x).tolist())), 4) for x in arrays)


def _rank(sample: Sample) -> tuple[object, ...]:
    """The record's own samples come first, then small ones of finite floats that can still show a mistake."""
    if sample.opset is None:
        return (0,)
    arrays = list(sample.inputs.values())
    narrow = any(element_of(x) not in _COMMON_TYPES for x in arrays)
    unusual = any(element_of(x) != "float" or not np.isfinite(x).all() for x in arrays[:1])
    size = sum(x.size for x in arrays)
    return 1, narrow, unusual, len(sample.node.attribute), len(arrays), size < 3, size, len(sample.name)
