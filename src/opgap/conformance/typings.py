"""Which element types to try, so that every type that a kernel lists is tried with that kernel."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import onnx

from opgap.conformance.samples import Sample, with_attributes
from opgap.conformance.values import code, converted, element_in, value_of
from opgap.registry.matching import admitted
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema

Typing = dict[str, str]
"""An element type for each type constraint."""

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
"""They name the type of an output that no input decides."""
_USUAL = ("float", "int64", "int32", "bool")


def own_typing(sample: Sample, schema: Schema) -> Typing:
    """For a sample that has its outputs."""
    typing: Typing = {}
    for name, parameter in sample.bound(schema):
        if parameter.type in schema.constraints:
            typing.setdefault(parameter.type, element_in(sample.values[name]))
    return typing


def typings_near(sample: Sample, schema: Schema, kernels: Sequence[Registration]) -> Iterator[Typing]:
    """Each listed type in turn. The other constraints keep the sample's types, or follow where they cannot."""
    own = own_typing(sample, schema)
    witness = {parameter.type: name for name, parameter in sample.bound(schema)}
    for kernel in kernels:
        choices = {
            name: [one for one in _elements(listed) if sample.spelled(witness[name], one) in listed]
            for name, listed in admitted(kernel, schema).items()
            if name in own
        }
        for name, elements in choices.items() if all(choices.values()) else ():
            for chosen in elements:
                # Constraints that began equal are often bound to stay so.
                alike = {other: (chosen,) if own[other] == own[name] else () for other in own}
                yield {
                    other: next(one for one in (*alike[other], own[other], chosen, *_USUAL, *listed) if one in listed)
                    for other, listed in choices.items()
                }
                if all(own[other] in choices[other] for other in own.keys() - {name}):
                    yield own | {name: chosen}


def typings_across(schema: Schema, kernels: Sequence[Registration]) -> Iterator[Typing]:
    """Few typings of plain tensors in which each listed type appears. A type keeps its partners across versions."""
    for kernel in kernels:
        choices = {
            name: [one for one in _elements(listed) if f"tensor({one})" in listed]
            for name, listed in admitted(kernel, schema).items()
        }
        seen: set[tuple[str, str]] = set()
        for name in sorted(choices, key=lambda name: -len(choices[name])) if all(choices.values()) else ():
            for chosen in choices[name]:
                if (name, chosen) not in seen:
                    typing = {other: _partner(chosen, other, listed) for other, listed in choices.items()}
                    seen.update((typing := typing | {name: chosen}).items())
                    yield typing


def _partner(chosen: str, constraint: str, listed: Sequence[str]) -> str:
    return max(listed, key=lambda one: zlib.adler32(f"{chosen} {constraint} {one}".encode()) * 2654435761 % 2**32)


def _elements(types: frozenset[str]) -> list[str]:
    """Of tensors, and of sequences and optionals of them."""
    return sorted({match[1] for spelling in types if (match := re.search(r"tensor\((\w+)\)", spelling))})


def argument_types(carried: Sample, schema: Schema, typing: Typing) -> dict[str, str]:
    """The element type of each input, and of each output whose constraint binds no input."""
    of_inputs = {parameter.type for name, parameter in carried.bound(schema) if name in carried.inputs}
    return {
        name: typing[parameter.type]
        for name, parameter in carried.bound(schema)
        if parameter.type in typing and (name in carried.inputs or parameter.type not in of_inputs)
    }


def retyped(sample: Sample, types: Mapping[str, str]) -> Sample:
    """`sample` with some arguments in other types, and no answer. An output's type is set by an attribute."""
    inputs = {name: converted(x, types[name]) if name in types else x for name, x in sample.inputs.items()}
    attributes: dict[str, object] = {}
    if wanted := types.get(sample.node.output[0]):
        attributes = {name: code(wanted) for name in _TYPE_ATTRIBUTES if name in sample.schema.attributes}
        if isinstance(value := sample.attributes.get("value"), onnx.TensorProto):
            attributes["value"] = onnx.numpy_helper.from_array(converted(value_of(value), wanted))  # type: ignore[arg-type]
    return replace(sample, node=with_attributes(sample.node, **attributes), inputs=inputs, outputs=None)
