"""Carries a sample to one schema version and to a kernel's types, and asks the reference for its outputs."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from opgap.conformance.carrying import carry
from opgap.conformance.typings import Typing, own_typing
from opgap.conformance.values import Array, dtype, element
from opgap.registry.matching import serves
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema, history, parameter
from opgap.rewrite.optests.samples import Sample

MAX_VALUES = 160
"""In all the tensors of a test. More is not read."""
_FEW_VALUES = 24
_STAND_IN_TYPES = ("float", "float16", "double", "int32", "int64", "uint8", "int8")


@dataclass(frozen=True)
class Example:
    """A valid node of one schema version, with its right answer."""

    schema: Schema
    sample: Sample
    outputs: Mapping[str, Array]

    @property
    def arrays(self) -> dict[str, Array]:
        return {**self.sample.inputs, **self.outputs}

    @property
    def answered(self) -> Sample:
        return replace(self.sample, outputs=self.outputs)

    @property
    def typing(self) -> Typing:
        return own_typing(self.answered, self.schema)

    def model(self) -> onnx.ModelProto:
        """The model that OpTester builds."""
        return self.answered.model(self.schema.version)


Labelled = tuple[str, Example | None]
"""What an example shows, for the test's name, and the example; None where there is none that shows it."""


def example(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> Example | None:
    """The smallest form of `sample` that one of `kernels` is known to serve at this version."""
    carried = carry(sample, schema)
    carried = carried and replace(carried, opset=sample.opset)
    for typed in _typings(carried, schema) if carried else ():
        if _served(typed, schema, kernels):
            for sized in _sizes(typed):
                found = evaluate(sized, schema)
                if found and _served(replace(sized, outputs=found.outputs), schema, kernels):
                    return found
    return None


def evaluate(sample: Sample, schema: Schema) -> Example | None:
    """None if the node is not valid at this version, the reference cannot run it, or it is large or empty."""
    if sum(array.size for array in sample.inputs.values()) > MAX_VALUES:
        return None
    # The reference lacks some old versions. `carry` has checked that a node case means the same in its own.
    for opset in dict.fromkeys((schema.version, sample.opset or history(schema.domain, schema.op)[-1].version)):
        try:
            found = Example(schema, sample, _reference(sample, opset))
            onnx.checker.check_model(found.model(), full_check=True)
        except Exception:  # The reference raises whatever NumPy does.
            continue
        sizes = [array.size for array in found.arrays.values()]
        return found if all(sizes) and sum(sizes) <= MAX_VALUES else None
    return None


def retyped(sample: Sample, schema: Schema, constraint: str, name: str) -> Sample:
    """`sample` with the inputs of one type constraint converted."""
    inputs = dict(sample.inputs)
    for position, argument in enumerate(sample.node.input):
        if argument and parameter(schema.inputs, position).type == constraint and element(inputs[argument]) != "string":
            with np.errstate(all="ignore"):
                inputs[argument] = inputs[argument].astype(dtype(name))
    return replace(sample, inputs=inputs)


def _typings(sample: Sample, schema: Schema) -> Iterator[Sample]:
    yield sample
    if sample.inputs and schema.inputs:
        yield from (retyped(sample, schema, schema.inputs[0].type, name) for name in _STAND_IN_TYPES)


def _sizes(sample: Sample) -> Iterator[Sample]:
    """A node case's random numbers are rounded for the reader, and its one large tensor is cut down if possible."""
    inputs = dict(sample.inputs)
    if sample.opset:
        inputs |= {name: np.asarray(x.round(2)) for name, x in inputs.items() if x.dtype in (np.float32, np.float64)}
        large = [name for name, x in inputs.items() if x.ndim > 1]
        if len(large) == 1 and (x := inputs[large[0]]).size > _FEW_VALUES:
            # Three along the last axis, as two would not tell a reflection from a wrap.
            yield replace(sample, inputs=inputs | {large[0]: x[(*[slice(2)] * (x.ndim - 1), slice(3))]})
    yield replace(sample, inputs=inputs)


def _served(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> bool:
    return any(serves(kernel, sample.matched(schema)) for kernel in kernels)


def _reference(sample: Sample, opset: int) -> dict[str, Array]:
    with warnings.catch_warnings(action="ignore"):
        values = ReferenceEvaluator(sample.model(opset, sample.like)).run(None, dict(sample.inputs))
    names = filter(None, sample.node.output)
    return {name: np.zeros_like(x) if sample.bounds else np.asarray(x) for name, x in zip(names, values, strict=True)}
