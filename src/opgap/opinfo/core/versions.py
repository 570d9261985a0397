"""Converts a sample to another version of its operator's schema, where it means the same there."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from opgap.audit import labels, schema_changes
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import is_float
from opgap.registry.schemas import Schema, parameter

REVIEWED_UP_TO = 29
"""The changes of meaning below are complete up to this opset. They are model-labelled."""

_MENTIONS_NEGATIVE = re.compile(r"[Nn]egative|\[-")

_diff = cache(schema_changes.diff)


@dataclass(frozen=True)
class _Change:
    """A node for which `applies` holds means something else, or nothing, on the other side of `version`."""

    ops: str
    version: int
    what: str
    applies: Callable[[Sample], object] = lambda sample: True


def _shapes_differ(sample: Sample) -> bool:
    return len({array.shape for array in sample.input_arrays}) > 1


def casts_infinity_to_fnuz(sample: Sample) -> bool:
    has_fnuz = any("fnuz" in sample.type_of(name) for name in sample.values)
    return has_fnuz and bool(np.isinf(sample.operands[0].astype(np.float64)).any())


_REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)

_MEANING_CHANGES = (
    _Change("Add And Div Equal Greater Less Mul Or Pow PRelu Sub Xor", 7, "broadcasting is implicit", _shapes_differ),
    _Change("Gemm", 7, "broadcasting is implicit", lambda s: s.input_arrays[-1].shape != s.expected[0].shape),
    _Change("Max Mean Min Sum", 8, "the inputs broadcast", _shapes_differ),
    _Change("BatchNormalization Dropout", 7, "inference no longer needs `is_test`"),
    _Change("GRU LSTM RNN", 7, "`output_sequence` is gone"),
    _Change("BatchNormalization", 14, "training has other outputs", lambda s: len(s.node.output) > 1),
    _Change("Dropout", 12, "the mask is defined outside training", lambda s: len(s.node.output) > 1),
    _Change(
        "Hardmax LogSoftmax Softmax",
        13,
        "the input is no longer flattened at `axis`",
        lambda s: s.settings["axis"] not in (-1, s.operands[0].ndim - 1),
    ),
    _Change(_REDUCTIONS, 13, "an empty set has a result", lambda s: not s.operands[0].size),
    _Change("Clip", 13, "`min` may exceed `max`", lambda s: len(s.inputs) == 3 and s.operands[1] > s.operands[2]),
    _Change("RoiAlign", 16, "the default is half a pixel off"),
    _Change("GroupNormalization", 21, "scale and bias are per channel"),
    _Change("DFT", 20, "the default axis differs"),
    _Change("Split", 18, "the parts may be uneven"),
    _Change("Resize", 11, "coordinates and rounding are defined"),
    _Change(
        "Mod", 28, "floats may go without `fmod`", lambda s: is_float(s.operands[0].dtype) and not s.settings["fmod"]
    ),
    _Change("HammingWindow", 29, "the coefficients differ"),
    _Change("GridSample", 20, "the input may have any rank", lambda s: s.operands[0].ndim != 4),
    _Change("Scan", 9, "there is no batch axis"),
    _Change("AveragePool LpPool MaxPool", 22, "no window starts in the padding", lambda s: s.settings.get("ceil_mode")),
    _Change("DequantizeLinear QuantizeLinear", 13, "a scale may be per axis", lambda s: s.operands[1].size > 1),
    _Change("Cast CastLike", 24, "infinity saturates in a FNUZ type", casts_infinity_to_fnuz),
)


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
    changed = (one for one in _MEANING_CHANGES if one.version in crossed and schema.op in one.ops.split())
    return not any(one.applies(sample) for one in changed) and not _has_undefined_negative(sample, schema)


def unreviewed_version(sample: Sample, schema: Schema) -> int | None:
    """Returns a version between the sample's own and `schema` whose new wording nobody has reviewed."""
    for old, new in _steps(sample, schema):
        is_reworded = any(change.kind in schema_changes.PROSE for change in _diff(old, new))
        if new.version > REVIEWED_UP_TO and is_reworded and not labels.wording(old, new):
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
