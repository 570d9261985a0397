"""Carries a sample to another version of its operator's schema."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from opgap.audit import changes
from opgap.conformance.samples import Sample, with_attributes
from opgap.registry.schemas import Schema, parameter

_S = TypeVar("_S", bound=Sample)

_MENTIONS_NEGATIVE = re.compile(r"[Nn]egative|\[-")

diff = cache(changes.diff)


def steps(sample: Sample, schema: Schema) -> Iterator[tuple[Schema, Schema]]:
    """The neighbouring versions between the sample's own and `schema`, the older of each pair first."""
    if sample.opset:
        first, last = sorted((schema.version, sample.schema.version))
        yield from pairwise(one for one in sample.history if first <= one.version <= last)


def carry(sample: _S, schema: Schema) -> _S | None:
    """`sample` as this version spells it; None if it relies on a value or a default that differs there."""
    attributes, crossed = sample.attributes, list(steps(sample, schema))
    if not crossed:
        return sample
    for change in (change for step in crossed for change in diff(*step)):
        if change.kind == "default" and change.subject not in attributes:
            return None
        if change.kind == "values" and attributes.get(change.subject) in (*change.added, *change.removed):
            return None
    # Such inputs as `axes` and `pads` began as attributes.
    moved = {
        argument: name
        for position, argument in enumerate(sample.node.input)
        if argument and (name := parameter(sample.schema.inputs, position).name) in schema.attributes
    }
    settings = {}
    for argument, name in moved.items():
        values = sample.inputs[argument].ravel().tolist()
        if not values:
            return None
        settings[name] = values if schema.attributes[name].type.endswith("s") else values[0]
    node = with_attributes(sample.node, **settings)
    node.input[:] = [argument for argument in node.input if argument not in moved]
    while len(node.input) > len(schema.inputs) and not node.input[-1]:
        del node.input[-1]
    inputs = {name: value for name, value in sample.inputs.items() if name not in moved}
    return replace(sample, node=node, inputs=inputs, opset=schema.version)


def counts_from_the_back_too_early(sample: Sample, schema: Schema) -> bool:
    """Whether an axis or an index is negative, and only a later version's text says what that means."""
    given = sample.attributes | {one.name: sample.inputs.get(name) for name, one in sample.bound(sample.schema)}
    return any(
        _MENTIONS_NEGATIVE.search(after) and not _MENTIONS_NEGATIVE.search(before) and _is_negative(given.get(subject))
        for old, new in steps(sample, schema)
        for _, subject, before, after in changes.texts(old, new)
    )


def _is_negative(value: object) -> bool:
    array = np.asarray(value)
    return array.dtype.kind in "if" and bool((array < 0).any())
