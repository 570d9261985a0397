"""Converts a sample to another version of its operator's schema, where it means the same there."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from opgap.audit import labels, meaning, schema_changes
from opgap.opinfo.core.samples import Sample
from opgap.registry.schemas import Schema, parameter

_MENTIONS_NEGATIVE = re.compile(r"[Nn]egative|\[-")

_diff = cache(schema_changes.diff)


def convert(sample: Sample, schema: Schema) -> Sample | None:
    """Spells a sample as this version does. Returns None if it relies on a value or a default that differs there."""
    attributes, crossed = sample.attributes, list(_steps(sample, schema))
    if not crossed:
        return sample
    for change in (change for step in crossed for change in _diff(*step)):
        if change.kind == "default" and change.subject not in attributes:
            return None
        if change.kind == "values" and attributes.get(change.subject) in (*change.added, *change.removed):
            return None
    # Such inputs as `axes` and `pads` are attributes in older versions.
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
    node = sample.with_attributes(**settings).node
    node.input[:] = [argument for argument in node.input if argument not in moved]
    while len(node.input) > len(schema.inputs) and not node.input[-1]:
        del node.input[-1]
    inputs = {name: value for name, value in sample.inputs.items() if name not in moved}
    return replace(sample, node=node, inputs=inputs, opset=schema.version)


def keeps_meaning(sample: Sample, schema: Schema) -> bool:
    """Tells whether the outputs of a sample are also right at this version."""
    crossed = {new.version for _, new in _steps(sample, schema)}
    return not meaning.changed_meaning(sample.facts, crossed) and not _has_undefined_negative(sample, schema)


def unreviewed_version(sample: Sample, schema: Schema) -> int | None:
    """Returns a version between the sample's own and `schema` whose new wording nobody has reviewed."""
    for old, new in _steps(sample, schema):
        is_reworded = any(change.kind in schema_changes.PROSE for change in _diff(old, new))
        if new.version > meaning.REVIEWED_UP_TO and is_reworded and not labels.wording(old, new):
            return new.version
    return None


def _steps(sample: Sample, schema: Schema) -> Iterator[tuple[Schema, Schema]]:
    """Yields each pair of neighbouring versions between the sample's own and `schema`, with the older first."""
    if sample.opset:
        first, last = sorted((schema.version, sample.schema.version))
        yield from pairwise(one for one in sample.history if first <= one.version <= last)


def _has_undefined_negative(sample: Sample, schema: Schema) -> bool:
    """Tells whether an axis or an index is negative, and only a later version's text says what that means."""
    given = sample.attributes | {one.name: sample.inputs.get(name) for name, one in sample.parameters(sample.schema)}
    return any(
        _MENTIONS_NEGATIVE.search(after) and not _MENTIONS_NEGATIVE.search(before) and _is_negative(given.get(subject))
        for old, new in _steps(sample, schema)
        for _, subject, before, after in schema_changes.texts(old, new)
    )


def _is_negative(value: object) -> bool:
    array = np.asarray(value)
    return array.dtype.kind in "if" and bool((array < 0).any())
