"""The right answer for a sample: the one that it gives, else a suite's reference, else ONNX's."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from opgap.conformance.compare import PRECISION, Accuracy, Tolerance, difference
from opgap.conformance.samples import Sample
from opgap.conformance.suites import suite_of
from opgap.conformance.values import (
    Array,
    Value,
    arrays_in,
    dtype,
    element_in,
    is_float,
    is_integer,
    limits,
    rounded,
    value_of,
)

_WIDE = np.dtype(np.float64)
_ONNX_TOLERANCE = 1e-3
_MOST_VALUES = 10**6
"""The references are too slow for more."""


@dataclass(frozen=True)
class Answer:
    sample: Sample
    """With its outputs."""
    tolerance: Tolerance
    oracle: str
    """`specification`, `node case`, `opgap's reference` or `onnx.reference`."""
    is_rounded: bool = False
    """An integer output stands for a fraction, and nothing says which way it goes."""


def answer(sample: Sample) -> Answer | None:
    """None if the node is invalid, or its answer is undefined or unknown."""
    suite = suite_of(sample.node.op_type)
    accuracy = suite.accuracy if isinstance(suite.accuracy, Accuracy) else suite.accuracy(sample)
    if sample.outputs is not None:
        source = "specification" if sample.name.startswith("edge_") else "node case"
        return Answer(sample, _tolerance(sample, accuracy), source)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _computed(sample, accuracy)
    except Exception:  # Shape inference and the references raise whatever NumPy does.
        return None


def recomputed(given: Answer) -> Answer | None:
    """The references' answer, if it is the given one. Only then are they asked about the same node with other data.

    Some node cases write their answer to a few digits, so it is held to the tolerance of ONNX's own runner.
    """
    outputs = given.sample.answer
    if any(array.size > _MOST_VALUES for value in outputs for array in arrays_in(value)):
        return None
    again = answer(replace(given.sample, outputs=None))
    is_random = suite_of(given.sample.node.op_type).check
    tolerance = replace(given.tolerance, coarsest=max(given.tolerance.coarsest, _ONNX_TOLERANCE))
    return again if again and (is_random or not difference(again.sample.answer, outputs, tolerance)) else None


def _computed(sample: Sample, accuracy: Accuracy) -> Answer | None:
    own, kinds, is_rounded = suite_of(sample.node.op_type).reference, _output_types(sample), False
    is_arithmetic = not accuracy.is_exact
    exact = own(sample) if own else _onnx_reference(_widened(sample, is_float) if is_arithmetic else sample)
    if not own and is_arithmetic and any(map(is_integer, kinds)) and _has_integer_data(sample):
        # Integer arithmetic is defined where it agrees with the real numbers, and so did not overflow.
        for whole, real, kind in zip(exact, _onnx_reference(_widened(sample, is_integer)), kinds, strict=True):
            if isinstance(whole, np.ndarray) and isinstance(real, np.ndarray) and is_integer(kind):
                if not ((abs(whole - real) < 1) & (real >= limits(kind).min) & (real <= limits(kind).max)).all():
                    return None
                is_rounded |= bool((real != np.rint(real)).any())
    outputs = [_as(value, kind) for value, kind in zip(exact, kinds, strict=True)]
    answered = replace(sample, outputs=dict(zip(filter(None, sample.node.output), outputs, strict=True)))
    tolerance = _tolerance(answered, accuracy)
    if own and is_arithmetic and is_integer(kinds[0]) and isinstance(first := exact[0], np.ndarray):
        # A result that is all but halfway may round either way.
        error = PRECISION["float32"] * abs(first).max(initial=1)
        tolerance = replace(tolerance, slack=abs(abs(first - np.rint(first)) - 0.5) <= error)
    return Answer(answered, tolerance, "opgap's reference" if own else "onnx.reference", is_rounded)


def _onnx_reference(sample: Sample) -> Sequence[Value]:
    evaluator = ReferenceEvaluator(sample.model(sample.opset or sample.schema.version))
    return list(map(value_of, evaluator.run(None, dict(sample.inputs))))


def _has_integer_data(sample: Sample) -> bool:
    return bool(sample.arrays) and is_integer(sample.arrays[0].dtype)


def _widened(sample: Sample, is_narrow: Callable[[np.dtype[Any]], bool]) -> Sample:
    """In float64: every float input, or else the integer inputs whose constraint takes floats too."""
    inputs = dict(sample.inputs)
    for name, parameter in sample.bound(sample.schema):
        value = inputs.get(name)
        takes_floats = "tensor(float)" in sample.schema.constraints.get(parameter.type, ())
        if isinstance(value, np.ndarray) and is_narrow(value.dtype) and takes_floats:
            inputs[name] = value.astype(_WIDE)
    return replace(sample, inputs=inputs)


def _output_types(sample: Sample) -> list[np.dtype[np.generic]]:
    model = sample.model(sample.opset or sample.schema.version)
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph.output
    # Old versions have no inference.
    by_constraint = {
        one.type: sample.inputs[name] for name, one in sample.bound(sample.schema) if name in sample.inputs
    }
    constraints = {name: one.type for name, one in sample.bound(sample.schema)}
    return [
        onnx.helper.tensor_dtype_to_np_dtype(number)
        if (number := _element_number(info.type))
        else dtype(element_in(by_constraint[constraints[info.name]]))
        for info in inferred
    ]


def _element_number(declared: onnx.TypeProto) -> int:
    while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
        declared = getattr(declared, kind).elem_type
    return int(declared.tensor_type.elem_type)


def _as(value: Value, kind: np.dtype[np.generic]) -> Value:
    if value is None or isinstance(value, list):
        return value and [_as(item, kind) for item in value]
    return rounded(value, kind) if value.dtype == _WIDE else value.astype(kind, copy=False)


def _tolerance(sample: Sample, accuracy: Accuracy) -> Tolerance:
    """A result is no better than the coarsest float beside it, nor than the last place of a large input."""
    if accuracy is not Accuracy.SUM:
        return Tolerance(accuracy)
    floats: list[Array] = [a for value in sample.values.values() for a in arrays_in(value) if a.dtype.name in PRECISION]
    sizes = [abs(array.astype(_WIDE)) for array in sample.arrays if is_float(array.dtype)]
    largest = max((size.max(initial=0, where=np.isfinite(size)) for size in sizes), default=0)
    coarsest = max((PRECISION[array.dtype.name] for array in floats), default=0)
    return Tolerance(accuracy, floor=max(min(largest, 1), largest / 100), coarsest=coarsest)
