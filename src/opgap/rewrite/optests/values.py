"""Turns an example into the plain values that templates/tests spell in C++."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.printer

from opgap.audit.models.graph import attribute_value
from opgap.opinfo.core.retyping import PREFERRED_TYPES
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, dtype, element_of, is_float
from opgap.registry import dtypes
from opgap.registry.schemas import Parameter, Schema, parameter
from opgap.rewrite.optests.harness import Harness

_ATTRIBUTE_TYPES = ("float", "float16", "bfloat16", "int32", "int64", "string")
_PLAIN_TEXT = re.compile(r"[\w .,:+-]*", re.ASCII)
_EXACT_DECIMALS = 4


@dataclass(frozen=True)
class Tensor:
    name: str
    """This is empty for an omitted input or output."""
    type: str
    dims: tuple[int, ...] = ()
    values: tuple[str, ...] = ()
    """These are the shortest decimals that give the same numbers back, or `nan`, `inf` and `-inf`."""
    inexact: bool = False
    """The tensor holds results of floating-point arithmetic, which hardware may round differently."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """This is `int`, `float`, `string`, their plurals, `tensor` or `graph`."""
    value: Tensor | list[str]
    """A graph is the lines of its text format."""


def writable(harness: Harness, example: Sample) -> bool:
    """Tells whether every value has a C++ literal."""
    arrays = list(example.values.values())
    for attribute in example.node.attribute:
        if attribute.type == attribute.GRAPH:
            if not harness.parses_graphs:
                return False
        elif (array := _array(attribute)) is None or element_of(array) not in _ATTRIBUTE_TYPES:
            return False
        else:
            arrays.append(array)
    return all(map(_has_literals, arrays))


def arguments(example: Sample, schema: Schema, names: Sequence[str], parameters: tuple[Parameter, ...]) -> list[Tensor]:
    """Returns a node's inputs or outputs. OpTester wants a type even for one that is omitted before the last."""
    tensors = []
    for position, name in enumerate(names):
        if name:
            tensors.append(_tensor(name, example.values[name]))
        elif any(names[position:]):
            allowed = schema.allowed(parameter(parameters, position).name) or ()
            tensors.append(Tensor("", next((one for one in PREFERRED_TYPES if f"tensor({one})" in allowed), "float")))
    return tensors


def attributes(example: Sample) -> list[Attribute]:
    return [
        Attribute(
            attribute.name,
            attribute.AttributeType.Name(attribute.type).lower(),
            _lines(attribute.g) if (array := _array(attribute)) is None else _tensor(attribute.name, array),
        )
        for attribute in example.node.attribute
    ]


def _array(attribute: onnx.AttributeProto) -> Array | None:
    if attribute.type == attribute.TENSOR:
        return onnx.numpy_helper.to_array(attribute.t)
    kind = attribute.AttributeType.Name(attribute.type).removesuffix("S")
    element = "int64" if kind == "INT" else kind.lower()
    return np.array(attribute_value(attribute), dtype(element)) if element in _ATTRIBUTE_TYPES else None


def _lines(graph: onnx.GraphProto) -> list[str]:
    return [re.sub(r"^ +", "  ", line) for line in onnx.printer.to_text(graph).splitlines()]


def _has_literals(array: Array) -> bool:
    element = dtypes.of(array.dtype)
    if element.kind == "string":
        return all(isinstance(text, str) and _PLAIN_TEXT.fullmatch(text) for text in array.flat)
    if not element.cpp or element.name == "float8e8m0":  # The templates have no literal for a bare exponent.
        return False
    # OpTester compares the narrowest floats by their bits, and the extremes of 64 bits are no plain literals.
    limited = element.bits <= 8 if element.is_float else element.bits == 64
    return not limited or bool((np.abs(array.astype(np.float64)) < 2.0**63).all())


def _tensor(name: str, array: Array) -> Tensor:
    kind = element_of(array)
    if kind == "string":
        return Tensor(name, kind, array.shape, tuple(map(str, array.flat)))
    if not is_float(array.dtype):
        return Tensor(name, kind, array.shape, tuple(str(int(value)) for value in array.flat))
    # The narrow types are built from a float.
    wide = array if kind == "double" else array.astype(np.float32)
    inexact = not np.allclose(wide, wide.round(_EXACT_DECIMALS), rtol=1e-7, atol=0, equal_nan=True)
    return Tensor(name, kind, array.shape, tuple(map(str, wide.flat)), inexact)
