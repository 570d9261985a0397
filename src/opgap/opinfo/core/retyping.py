"""Chooses element types for samples, so that every type that a kernel lists is tried with that kernel."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import onnx

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import as_value, converted, element_of, type_number
from opgap.registry import dtypes
from opgap.registry.matching import admitted
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema

Binding = dict[str, str]
"""A binding gives each type constraint one element type."""

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
"""These name the type of an output that no input decides."""
PREFERRED_TYPES = ("float", "int64", "int32", "bool")


def binding_of(sample: Sample, schema: Schema) -> Binding:
    """The sample must have its outputs."""
    binding: Binding = {}
    for name, parameter in sample.parameters(schema):
        if parameter.type in schema.constraints:
            binding.setdefault(parameter.type, element_of(sample.values[name]))
    return binding


def sample_bindings(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> Iterator[Binding]:
    """Yields a binding for each listed type. The other constraints keep the sample's types, or follow the new one."""
    original = binding_of(sample, schema)
    argument = {parameter.type: name for name, parameter in sample.parameters(schema)}
    spellings = {name: partial(sample.type_of, argument[name]) for name in original}
    for choices in _choices(schema, kernels, spellings):
        for name, elements in choices.items():
            for chosen in elements:
                binding = {}
                for other, listed in choices.items():
                    # Constraints that are equal in the sample often have to stay so.
                    first = chosen if original[other] == original[name] else original[other]
                    wishes = (first, original[other], chosen, *PREFERRED_TYPES, *listed)
                    binding[other] = next(one for one in wishes if one in listed)
                yield binding
                if all(original[other] in choices[other] for other in original.keys() - {name}):
                    yield original | {name: chosen}


def sweep_bindings(schema: Schema, kernels: Sequence[Registration]) -> Iterator[Binding]:
    """Yields a few bindings of plain tensors, among which each listed type appears."""
    for choices in _choices(schema, kernels, _tensor_spellings(schema)):
        seen: set[tuple[str, str]] = set()
        for name in sorted(choices, key=lambda name: -len(choices[name])):
            for chosen in choices[name]:
                if (name, chosen) not in seen:
                    binding = {other: _partner(chosen, other, listed) for other, listed in choices.items()}
                    binding[name] = chosen
                    seen.update(binding.items())
                    yield binding


def usual_binding(schema: Schema) -> Binding:
    """Returns the types that a model most likely has: float wherever that is allowed."""
    allowed = {
        name: [
            one
            for one in (*PREFERRED_TYPES, "uint8", *sorted(dtypes.BY_NAME))
            if spell(one) in schema.constraints[name]
        ]
        for name, spell in _tensor_spellings(schema).items()
    }
    return {name: elements[0] for name, elements in allowed.items()}


def takes(kernels: Sequence[Registration], schema: Schema, binding: Binding) -> bool:
    listed = _choices(schema, kernels, _tensor_spellings(schema))
    return any(all(binding[name] in elements for name, elements in choices.items()) for choices in listed)


def _tensor_spellings(schema: Schema) -> dict[str, Callable[[str], str]]:
    """A constraint of sequences or of optionals is left out, as it follows one of tensors."""
    of_tensors = (name for name, types in schema.constraints.items() if any(one.startswith("tensor(") for one in types))
    return dict.fromkeys(of_tensors, "tensor({})".format)


def _partner(chosen: str, constraint: str, listed: Sequence[str]) -> str:
    """A hash picks the type of another constraint, so that the same types are paired at every version."""
    return max(listed, key=lambda one: zlib.adler32(f"{chosen} {constraint} {one}".encode()) * 2654435761 % 2**32)


def _choices(
    schema: Schema, kernels: Sequence[Registration], spellings: Mapping[str, Callable[[str], str]]
) -> Iterator[dict[str, list[str]]]:
    """Yields each kernel's element types by constraint. `spellings` make a whole type of an element type's name."""
    for kernel in kernels:
        choices = {
            name: [element for element in sorted(dtypes.BY_NAME) if spellings[name](element) in listed]
            for name, listed in admitted(kernel, schema).items()
            if name in spellings
        }
        if all(choices.values()):
            yield choices


def argument_types(sample: Sample, schema: Schema, binding: Binding) -> dict[str, str]:
    """Returns the element type of each input, and of each output whose constraint no input has."""
    of_inputs = {parameter.type for name, parameter in sample.parameters(schema) if name in sample.inputs}
    return {
        name: binding[parameter.type]
        for name, parameter in sample.parameters(schema)
        if parameter.type in binding and (name in sample.inputs or parameter.type not in of_inputs)
    }


def retyped(sample: Sample, types: Mapping[str, str]) -> Sample:
    """Converts some inputs to other types. An output gets its type from an attribute, and loses its value."""
    inputs = {name: converted(x, types[name]) if name in types else x for name, x in sample.inputs.items()}
    attributes: dict[str, object] = {}
    if wanted := types.get(sample.node.output[0]):
        attributes = {name: type_number(wanted) for name in _TYPE_ATTRIBUTES if name in sample.schema.attributes}
        if isinstance(value := sample.attributes.get("value"), onnx.TensorProto):
            attributes["value"] = onnx.numpy_helper.from_array(converted(as_value(value), wanted))
    return replace(sample.with_attributes(**attributes), inputs=inputs)
