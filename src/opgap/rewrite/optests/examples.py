"""An example is a sample that a C++ test can run: it is small, valid at one version, and has its outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from opgap.opinfo.core import oracle, versions
from opgap.opinfo.core.samples import Sample, is_valid
from opgap.opinfo.core.values import dtype, element_of
from opgap.registry.matching import serves
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema, parameter

MAX_VALUES = 160
"""Nobody reads a test whose tensors hold more values than this."""
_FEW_VALUES = 24
_FALLBACK_TYPES = ("float", "float16", "double", "int32", "int64", "uint8", "int8")


def example(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> Sample | None:
    """Returns the smallest form of a sample that one of the kernels is known to serve at this version."""

    def is_served(one: Sample) -> bool:
        return any(serves(kernel, one.for_matching(schema)) for kernel in kernels)

    spelled = versions.convert(sample, schema)
    if spelled is None:
        return None
    spelled = replace(spelled, opset=sample.opset, outputs=None)
    fallbacks = _FALLBACK_TYPES if spelled.inputs and schema.inputs else ()
    forms = chain([spelled], (cast_inputs(spelled, schema, schema.inputs[0].type, element) for element in fallbacks))
    answered = (evaluate(small, schema) for form in forms if is_served(form) for small in _readable(form))
    return next((one for one in answered if one and is_served(one)), None)


def evaluate(sample: Sample, schema: Schema) -> Sample | None:
    """Returns None if the node is not valid at this version, has no known answer, or is large or empty."""
    if sum(x.size for x in sample.input_arrays) > MAX_VALUES:
        return None
    # ONNX's reference lacks some old versions, so it is also asked at the version that the sample was written for.
    for opset in dict.fromkeys((schema.version, sample.opset or sample.schema.version)):
        outputs = oracle.outputs_to_publish(replace(sample, opset=opset))
        answered = sample.with_outputs(outputs) if outputs else None
        if answered and answered.has_only_tensors and is_valid(answered.model(schema.version)):
            sizes = [x.size for x in answered.values.values()]
            return answered if all(sizes) and sum(sizes) <= MAX_VALUES else None
    return None


@np.errstate(all="ignore")
def cast_inputs(sample: Sample, schema: Schema, constraint: str, element: str) -> Sample:
    """Casts the inputs of one type constraint. Unlike `retyping.retyped`, this does not rescale their values."""
    inputs = dict(sample.inputs)
    for position, name in enumerate(sample.node.input):
        if name and parameter(schema.inputs, position).type == constraint and element_of(inputs[name]) != "string":
            inputs[name] = inputs[name].astype(dtype(element))
    return replace(sample, inputs=inputs)


def _readable(sample: Sample) -> Iterator[Sample]:
    """A node case's random numbers are rounded for the reader, and its one large tensor is cut down if possible."""
    inputs = dict(sample.inputs)
    if sample.opset:
        inputs |= {name: np.asarray(x.round(2)) for name, x in inputs.items() if x.dtype in (np.float32, np.float64)}
        large = [name for name, x in inputs.items() if x.ndim > 1]
        if len(large) == 1 and (x := inputs[large[0]]).size > _FEW_VALUES:
            # The last axis keeps three elements, as two would not tell a reflection from a wrap.
            yield replace(sample, inputs=inputs | {large[0]: x[(*[slice(2)] * (x.ndim - 1), slice(3))]})
    yield replace(sample, inputs=inputs)
