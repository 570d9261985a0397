"""Which examples test a plan: one for each new version and, for a `review` gap, one for each thing that is new."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx

from opgap.audit import coverage
from opgap.audit.changes import Change, diff
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.optests.examples import Example, carry, evaluate, example, parameter, retyped
from opgap.rewrite.optests.samples import Sample, element, samples, settings
from opgap.rewrite.plan import Plan

_COMMON_TYPES = ("float", "double", "int8", "uint8", "int32", "int64", "bool")

Writable = Callable[[Example], bool]
Labelled = tuple[str, Example | None]
"""What an example shows, for the test's name; None where nothing could show it."""


def choose(plan: Plan, provider: str, writable: Writable) -> Iterator[tuple[Schema, str, Example | None]]:
    """Each version's plain example comes first, with an empty label."""
    refused = {name for key in ("all", provider) for name in settings()["refused"].get(key, ())}
    pool = sorted((sample for sample in samples(plan.op) if refused.isdisjoint(sample.attributes)), key=_plainness)
    previous = plan.base
    for new in plan.ranges:
        kernels = [kernel for old in plan.kernels if (kernel := plan.carried(old, new))]
        finder = _Finder(new.schema, kernels, writable)
        plain = finder.first(sample for sample in pool if not sample.shows)
        found: list[Labelled] = [("", plain)]
        if plain and plan.gap.verdict and not plan.gap.verdict.safe:
            found += _novelties(finder, previous, pool, plain)
        seen: list[bytes] = []
        for label, one in found:
            key = one.model().SerializeToString() if one else label.encode()
            if key not in seen:
                seen.append(key)
                yield new.schema, label, one
        previous = new.schema


class _Finder:
    """Makes examples for one version."""

    def __init__(self, schema: Schema, kernels: Sequence[Registration], writable: Writable) -> None:
        self.schema, self.kernels, self.writable = schema, kernels, writable

    def first(self, pool: Iterable[Sample], wanted: Writable = lambda _: True) -> Example | None:
        found = (example(sample, self.schema, self.kernels) for sample in pool)
        return next((one for one in found if one and self.writable(one) and wanted(one)), None)

    def of_type(self, pool: Sequence[Sample], plain: Example, constraint: str, name: str) -> Example | None:
        """A node case made for this type if there is one, as its values suit the type."""
        native = [sample for sample in pool if name in map(element, sample.inputs.values())]
        converted = retyped(plain.sample, self.schema, constraint, name)
        return self.first([*native, converted], lambda one: name in one.elements)


def _plainness(sample: Sample) -> tuple[object, ...]:
    """opgap's own first; then finite float data with few attributes and inputs, large enough to show a mistake."""
    if sample.opset is None:
        return (0,)
    arrays = list(sample.inputs.values())
    unusual = any(element(x) != "float" or not np.isfinite(x).all() for x in arrays[:1])
    size = sum(x.size for x in arrays)
    narrow = any(element(x) not in _COMMON_TYPES for x in arrays)
    return 1, narrow, unusual, len(sample.node.attribute), len(arrays), size < 3, size, len(sample.name)


def _novelties(finder: _Finder, previous: Schema, pool: Sequence[Sample], plain: Example) -> list[Labelled]:
    schema = finder.schema
    changes = diff(previous, schema)
    found = [(s.name, one) for s in pool if schema.version in s.shows and (one := finder.first([s]))]
    shown: list[Labelled] = [*found]
    pool = [sample for sample in pool if not sample.shows or schema.version in sample.shows]
    for change in changes:
        shown += _shown(change, finder, pool, plain)

    # Types that reach the kernel for the first time, or all of them if the constraints were rewritten.
    moved = any(change.kind == "constraint" for change in changes)
    added = {name for change in changes if change.kind == "types" for name in change.added}
    for constraint, types in coverage.union(kernel.types for kernel in finder.kernels).items():
        for spelling in sorted(types if moved else types & added):
            name = spelling.removeprefix("tensor(").removesuffix(")")
            covered = any(one and name in one.elements for _, one in [("", plain), *shown])
            if "(" not in name and not covered and (one := finder.of_type(pool, plain, constraint, name)):
                shown.append((name, one))

    # A rank or a combination that only the prose allows: valid now, invalid before, and for no reason seen above.
    if any(change.kind == "input-text" for change in changes):
        older = (old for sample in pool if sample.opset and (old := carry(sample, previous)))
        odd = (
            s for s in older if s.attributes.keys() <= previous.attributes.keys() and _ranks(s) != _ranks(plain.sample)
        )
        if one := finder.first(odd, lambda one: one.elements <= plain.elements and not evaluate(one.sample, previous)):
            shown.append((one.sample.name, one))
    return shown


def _shown(change: Change, finder: _Finder, pool: Sequence[Sample], plain: Example) -> Iterator[Labelled]:
    name, schema = change.subject, finder.schema
    default = schema.attributes[name].default if name in schema.attributes else None
    if change.kind == "values":
        for value in change.added:
            own = [sample for sample in pool if sample.attributes.get(name) == value]
            yield value, finder.first([*own, _with_attribute(plain.sample, name, value)])
    elif change.kind == "attribute-added":
        own = sorted((s for s in pool if name in s.attributes), key=lambda s: s.attributes[name] == default)
        yield name, finder.first(own)
    elif change.kind == "default":
        yield f"default_{name}", finder.first(sample for sample in pool if name not in sample.attributes)
    elif change.kind in ("input-added", "output-added"):
        yield name, finder.first(sample for sample in pool if name in _parameters(sample, schema))


def _ranks(sample: Sample) -> list[int]:
    return [array.ndim for array in sample.inputs.values()][:1]


def _parameters(sample: Sample, schema: Schema) -> set[str]:
    sides = (schema.inputs, sample.node.input), (schema.outputs, sample.node.output)
    return {parameter(formal, i).name for formal, actual in sides for i, argument in enumerate(actual) if argument}


def _with_attribute(sample: Sample, name: str, value: str) -> Sample:
    others = [attribute for attribute in sample.node.attribute if attribute.name != name]
    node = onnx.helper.make_node(sample.node.op_type, sample.node.input, sample.node.output, domain=sample.node.domain)
    node.attribute.extend([*others, onnx.helper.make_attribute(name, value)])
    return replace(sample, node=node)
