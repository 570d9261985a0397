"""Gives a sample its right answer: the one that it states, else its record's reference's, else `onnx.reference`'s."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from opgap.opinfo.core.conditioning import largest_sensitivity, sensitivity_by_element
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.samples import EDGE_PREFIX, Sample
from opgap.opinfo.core.tolerance import RELATIVE_ERROR, Accuracy, Tolerance, difference, type_and_shape
from opgap.opinfo.core.values import (
    Value,
    arrays_in,
    as_value,
    dtype,
    element_of,
    is_float,
    is_integer,
    limits,
    rounded,
)
from opgap.registry import dtypes

SPECIFICATION, NODE_CASE = "specification", "node case"

_ONNX_TOLERANCE = 1e-3
_MOST_VALUES = 10**6
"""The references are too slow for an output with more values."""


@dataclass(frozen=True)
class Answer:
    sample: Sample
    """This copy of the sample has its outputs."""
    tolerance: Tolerance
    oracle: str
    """This is `specification`, `node case`, `opgap's reference` or `onnx.reference`."""
    is_rounded: bool = False
    """An integer output stands for a fraction, and the specification does not say which way it is rounded."""


def answer(sample: Sample) -> Answer | None:
    """Returns None if the node is invalid, or if its answer is undefined or unknown."""
    info = opinfo_of(sample.op)
    accuracy = info.accuracy if isinstance(info.accuracy, Accuracy) else info.accuracy(sample)
    if sample.outputs is not None:
        source = SPECIFICATION if sample.name.startswith(EDGE_PREFIX) or sample.is_hard else NODE_CASE
        return Answer(sample, _tolerance(sample, accuracy), source)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _computed(sample, accuracy)
    except Exception:  # Shape inference and the references raise whatever NumPy does.
        return None


def mismatch(sample: Sample, outputs: Sequence[Value], tolerance: Tolerance) -> str | None:
    """Says what is wrong with some outputs, for a sample that has the right ones."""
    info = opinfo_of(sample.op)
    if list(map(type_and_shape, outputs)) != list(map(type_and_shape, sample.expected)):
        return difference(outputs, sample.expected, tolerance)
    if info.check_random:
        return info.check_random(sample, outputs)
    return difference(info.in_order(sample, outputs), info.in_order(sample, sample.expected), tolerance)


def recomputed(stated: Answer) -> Answer | None:
    """Returns the reference's answer if it agrees with a stated one. Only then is it trusted with other data.

    Some node cases write their outputs to a few digits, so the tolerance is that of ONNX's own runner.
    """
    outputs = stated.sample.expected
    if any(array.size > _MOST_VALUES for array in arrays_in(outputs)):
        return None
    again = answer(replace(stated.sample, outputs=None))
    if again is None or opinfo_of(again.sample.op).check_random:
        return again
    relative = max(stated.tolerance.min_relative_error, _ONNX_TOLERANCE)
    differs = difference(again.sample.expected, outputs, replace(stated.tolerance, min_relative_error=relative))
    return None if differs else again


def outputs_to_publish(sample: Sample) -> Sequence[Value] | None:
    """Returns the outputs for a test that is written out, or None if none are known.

    A reviewer can reproduce the digits that `onnx.reference` gives in the node's own types, so those are preferred.
    The answer itself takes their place where that reference fails, or is outside the answer's tolerance.
    """
    right = answer(sample)
    if not sample.bounds:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            plain = _onnx_reference(sample)
            if right is None or not mismatch(right.sample, plain, right.tolerance):
                return plain
    # A random operator's answer has only the right shapes, which is enough for a test of its bounds.
    return right.sample.expected if right and (sample.bounds or not opinfo_of(sample.op).check_random) else None


def _computed(sample: Sample, accuracy: Accuracy) -> Answer | None:
    reference, kinds = opinfo_of(sample.op).reference, _output_types(sample)
    if reference:
        exact = reference(sample)
    else:
        exact = _onnx_reference(sample if accuracy.is_exact else _widened(sample, is_float))
    answered = sample.with_outputs([_narrowed(value, kind) for value, kind in zip(exact, kinds, strict=True)])
    tolerance, is_rounded = _tolerance(answered, accuracy), False
    if reference:
        if not accuracy.is_exact and is_integer(kinds[0]) and isinstance(first := exact[0], np.ndarray):
            # A result that is almost halfway between two integers may round either way.
            error = RELATIVE_ERROR["float32"] * abs(first).max(initial=1)
            tolerance = replace(tolerance, integer_error=abs(abs(first - np.rint(first)) - 0.5) <= error)
        return Answer(answered, tolerance, "opgap's reference")
    has_integer_data = any(is_integer(array.dtype) for array in sample.input_arrays[:1])
    if not accuracy.is_exact and any(map(is_integer, kinds)) and has_integer_data:
        # Integer arithmetic is defined where it agrees with the real numbers, and so did not overflow.
        for whole, real, kind in zip(exact, _onnx_reference(_widened(sample, is_integer)), kinds, strict=True):
            if isinstance(whole, np.ndarray) and isinstance(real, np.ndarray) and is_integer(kind):
                # A double rounds a large result, but by far less than an overflow changes it.
                is_near = abs(whole - real) < 1 + (2.0**20 if sample.is_hard and kind.itemsize == 8 else 0)
                if not (is_near & (real >= limits(kind).min) & (real <= limits(kind).max)).all():
                    return None
                is_rounded |= bool((real != np.rint(real)).any())
    return Answer(answered, tolerance, "onnx.reference", is_rounded)


def _onnx_reference(sample: Sample) -> Sequence[Value]:
    evaluator = ReferenceEvaluator(sample.model(sample.opset or sample.schema.version))
    return list(map(as_value, evaluator.run(None, sample.feeds)))


def _widened(sample: Sample, is_chosen: Callable[[np.dtype[Any]], bool]) -> Sample:
    """Converts the inputs of the chosen types to float64, where their constraint allows floats."""
    inputs = dict(sample.inputs)
    for name, parameter in sample.parameters(sample.schema):
        value = inputs.get(name)
        takes_floats = "tensor(float)" in sample.schema.constraints.get(parameter.type, ())
        if isinstance(value, np.ndarray) and is_chosen(value.dtype) and takes_floats:
            inputs[name] = value.astype(np.float64)
    return replace(sample, inputs=inputs)


def _narrowed(value: Value, kind: np.dtype[Any]) -> Value:
    if value is None or isinstance(value, list):
        return None if value is None else [_narrowed(item, kind) for item in value]
    return rounded(value, kind) if value.dtype == np.float64 else value.astype(kind, copy=False)


def _output_types(sample: Sample) -> list[np.dtype[Any]]:
    if isinstance(named := sample.attributes.get("to"), str):  # Cast-1 names its type, and has no inference.
        return [dtype(named.lower())]
    model = sample.model(sample.opset or sample.schema.version)
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph.output
    # Old versions have no inference, so an output there takes the type of an input with the same constraint.
    constraints = {name: one.type for name, one in sample.parameters(sample.schema)}
    by_constraint = {constraints[name]: sample.inputs[name] for name in constraints if name in sample.inputs}
    return [
        dtypes.BY_NUMBER[number].dtype
        if (number := _element_number(info.type))
        else dtype(element_of(by_constraint[constraints[info.name]]))
        for info in inferred
    ]


def _element_number(declared: onnx.TypeProto) -> int:
    while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
        declared = getattr(declared, kind).elem_type
    return int(declared.tensor_type.elem_type)


def _tolerance(sample: Sample, accuracy: Accuracy) -> Tolerance:
    """A sum is no more precise than the node's coarsest float, nor than the last place of a large input."""
    errors = (RELATIVE_ERROR.get(array.dtype.name, 0) for array in arrays_in(list(sample.values.values())))
    coarsest = max(errors, default=0) if accuracy is Accuracy.SUM else 0
    if sample.is_hard and not accuracy.is_exact and (magnitude := _sensitivity(sample, accuracy)) is not None:
        # The inputs may be off by half of the share by which the outputs may.
        return Tolerance(accuracy, magnitude / 2, min_relative_error=coarsest)
    if accuracy is not Accuracy.SUM:
        return Tolerance(accuracy)
    sizes = [abs(array.astype(np.float64)) for array in sample.input_arrays if is_float(array.dtype)]
    largest = max((size.max(initial=0, where=np.isfinite(size)) for size in sizes), default=0)
    return Tolerance(accuracy, max(min(largest, 1), largest / 100), min_relative_error=coarsest)


def _sensitivity(sample: Sample, accuracy: Accuracy) -> Any:
    """Returns None if the node has no float data, or no answer for inputs next to its own."""
    if not any(is_float(array.dtype) for array in sample.input_arrays[:1]):
        return None
    measure = largest_sensitivity if accuracy is Accuracy.SUM else sensitivity_by_element
    with suppress(Exception), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        wide = _widened(replace(sample, outputs=None), is_float)
        return measure(wide, opinfo_of(sample.op).reference or _onnx_reference)
    return None
