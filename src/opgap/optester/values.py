"""Turns an example into the plain values that templates/tests spell in C++."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx.printer

from opgap.audit.models.graph import attribute_value
from opgap.opinfo.core.retyping import PREFERRED_TYPES
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, Value, arrays_in, dtype, element_of, is_float
from opgap.registry import dtypes
from opgap.registry.schemas import Parameter, Schema, parameter

_ATTRIBUTE_TYPES = ("float", "float16", "bfloat16", "int32", "int64", "string")
_PLAIN_TEXT = re.compile(r"[\w .,:+-]*", re.ASCII)
_EXACT_DECIMALS = 4
_BARE_EXPONENT = "float8e8m0"


@dataclass(frozen=True)
class Tensor:
    name: str
    """This is empty for an omitted input or output."""
    type: str
    dims: tuple[int, ...] = ()
    values: tuple[str, ...] = ()
    """These are the shortest decimals that give the same numbers back, or `nan`, `inf` and `-inf`.

    A float of eight bits that no constructor would give back has its bits, such as `0x7c`. A string is escaped.
    """
    inexact: bool = False
    """The tensor holds results of floating-point arithmetic, which hardware may round differently."""
    margin: tuple[float, float] | None = None
    """An output is held to this absolute and relative error, in place of OpTester's own."""
    members: "tuple[Tensor, ...] | None" = None
    """A sequence has its tensors here."""
    is_constant: bool = False
    """The input is an initializer."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """This is `int`, `float`, `string`, their plurals, `tensor` or `graph`."""
    value: Tensor | list[str]
    """A graph is the lines of its text format."""


def spellable(sample: Sample, *, parses_graphs: bool = True) -> bool:
    """Tells whether the templates can spell every attribute and value."""
    for attribute in sample.node.attribute:
        if attribute.type == attribute.GRAPH:
            if not parses_graphs:
                return False
        elif (array := _array(attribute)) is None or element_of(array) not in _ATTRIBUTE_TYPES:
            return False
    return not sample.optionals and all(dtypes.of(array.dtype).cpp for array in arrays_in([*sample.values.values()]))


def writable(example: Sample, *, parses_graphs: bool) -> bool:
    """A patch's test is there to be read, so every value in it must be a plain literal."""
    if not spellable(example, parses_graphs=parses_graphs):
        return False
    settings = (array for array in map(_array, example.node.attribute) if array is not None)
    return all(map(_has_plain_literals, (*example.values.values(), *settings)))


def arguments(example: Sample, schema: Schema, names: Sequence[str], parameters: tuple[Parameter, ...]) -> list[Tensor]:
    """Returns a node's inputs or outputs. OpTester wants a type even for one that is omitted before the last."""
    tensors = []
    for position, name in enumerate(names):
        if name:
            tensors.append(replace(_tensor(name, example.values[name]), is_constant=name in example.constants))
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


def _has_plain_literals(array: Array) -> bool:
    element = dtypes.of(array.dtype)
    if element.kind == "string":
        return all(isinstance(text, str) and _PLAIN_TEXT.fullmatch(text) for text in array.flat)
    if element.name == _BARE_EXPONENT:
        return False
    # OpTester compares the narrowest floats by their bits, and the extremes of 64 bits are no plain literals.
    limited = element.bits <= 8 if element.is_float else element.bits == 64
    return not limited or bool((np.abs(array.astype(np.float64)) < 2.0**63).all())


def decimals(array: Array) -> Iterator[str]:
    """Yields the shortest decimals that give the numbers back. The narrow floats are built from a float."""
    if not is_float(array.dtype):
        return (str(int(value)) for value in array.flat)
    return map(str, (array if array.dtype == np.float64 else array.astype(np.float32)).flat)


def _tensor(name: str, value: Value) -> Tensor:
    kind = element_of(value)
    if not isinstance(array := value, np.ndarray):
        return Tensor(name, kind, members=tuple(_tensor(name, member) for member in arrays_in(value)))
    if kind == "string":
        return Tensor(name, kind, array.shape, tuple(map(_escaped, array.flat)))
    texts = tuple(decimals(array))
    if not is_float(array.dtype):
        return Tensor(name, kind, array.shape, texts)
    wide = array if kind == "double" else array.astype(np.float32)
    if dtypes.BY_NAME[kind].bits == 8:  # The constructors saturate, and give every NaN the same sign.
        is_exact = np.isfinite(wide).ravel() & (kind != _BARE_EXPONENT)
        texts = tuple(map(str, np.where(is_exact, texts, [hex(bits) for bits in array.tobytes()])))
    with np.errstate(all="ignore"):
        inexact = not np.allclose(wide, wide.round(_EXACT_DECIMALS), rtol=1e-7, atol=0, equal_nan=True)
    return Tensor(name, kind, array.shape, texts, inexact)


def _escaped(text: str | bytes) -> str:
    data = text if isinstance(text, bytes) else text.encode()
    return "".join(chr(byte) if _PLAIN_TEXT.fullmatch(chr(byte)) else f"\\{byte:03o}" for byte in data)
