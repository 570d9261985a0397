"""Carries a sample to one schema version and to a kernel's types, and asks the reference for its outputs."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from opgap.audit.changes import diff
from opgap.registry.matching import bind, serves
from opgap.registry.model import Registration
from opgap.registry.schemas import Parameter, Schema, history
from opgap.rewrite.optests.samples import Array, Sample, dtype, element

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
    def elements(self) -> set[str]:
        return set(map(element, self.arrays.values()))

    def model(self) -> onnx.ModelProto:
        """The model that OpTester builds."""
        return _model([self.sample.node], self.sample.inputs, self.outputs, self.schema.version)


def parameter(parameters: Sequence[Parameter], position: int) -> Parameter:
    """The last parameter may be variadic."""
    return parameters[min(position, len(parameters) - 1)]


def example(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> Example | None:
    """The smallest form of `sample` that one of `kernels` is known to serve at this version."""
    carried = carry(sample, schema)
    for typed in _typings(carried, schema) if carried else ():
        if _served(typed, typed.inputs, schema, kernels):
            for sized in _sizes(typed):
                found = evaluate(sized, schema)
                if found and _served(sized, found.arrays, schema, kernels):
                    return found
    return None


def carry(sample: Sample, schema: Schema) -> Sample | None:
    """`sample` as this version spells it; None if it relies on a value or a default of a later one."""
    attributes = sample.attributes
    versions = history(schema.domain, schema.op)
    later = [one for one in versions if schema.version <= one.version <= (sample.opset or schema.version)]
    for change in (change for old, new in pairwise(later) for change in diff(old, new)):
        if change.kind == "default" and change.subject not in attributes:
            return None
        if change.kind == "values" and attributes.get(change.subject) in change.added:
            return None
    if len(later) < 2:
        return sample
    # Such inputs as `axes` and `pads` began as attributes.
    moved = {
        argument: name
        for position, argument in enumerate(sample.node.input)
        if argument and (name := parameter(later[-1].inputs, position).name) in schema.attributes
    }
    node = onnx.NodeProto()
    node.CopyFrom(sample.node)
    node.input[:] = [argument for argument in node.input if argument not in moved]
    for argument, name in moved.items():
        values = sample.inputs[argument].ravel().tolist()
        if not values:
            return None
        plural = schema.attributes[name].type.endswith("s")
        node.attribute.append(onnx.helper.make_attribute(name, values if plural else values[0]))
    return replace(sample, node=node, inputs={name: x for name, x in sample.inputs.items() if name not in moved})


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


def _served(sample: Sample, arrays: Mapping[str, Array], schema: Schema, kernels: Sequence[Registration]) -> bool:
    types = {name: f"tensor({element(array)})" for name, array in arrays.items()}
    node = bind(schema, list(map(types.get, sample.node.input)), list(map(types.get, sample.node.output)))
    return any(serves(kernel, node) for kernel in kernels)


def _reference(sample: Sample, opset: int) -> dict[str, Array]:
    names = list(filter(None, sample.node.output))
    with warnings.catch_warnings(action="ignore"):
        evaluator = ReferenceEvaluator(_model(sample.like or [sample.node], sample.inputs, dict.fromkeys(names), opset))
        values = evaluator.run(None, dict(sample.inputs))
    return {name: np.zeros_like(x) if sample.bounds else np.asarray(x) for name, x in zip(names, values, strict=True)}


def _model(
    nodes: Sequence[onnx.NodeProto], inputs: Mapping[str, Array], outputs: Mapping[str, Array | None], opset: int
) -> onnx.ModelProto:
    graph = onnx.helper.make_graph(nodes, "test", _declared(inputs), _declared(outputs))
    opsets = [onnx.helper.make_opsetid(nodes[0].domain, opset)]
    # Before IR version 4 every initializer is an input, which no test needs.
    version = max(onnx.helper.find_min_ir_version_for(opsets), onnx.IR_VERSION_2019_1_22)
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=version)


def _declared(arrays: Mapping[str, Array | None]) -> list[onnx.ValueInfoProto]:
    return [
        onnx.helper.make_empty_tensor_value_info(name)
        if x is None
        else onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DataType.Value(element(x).upper()), x.shape)
        for name, x in arrays.items()
    ]
