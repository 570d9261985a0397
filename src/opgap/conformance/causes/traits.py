"""A trait is a fact about a case that could decide which path a kernel takes, such as `mode=linear`."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from opgap.conformance.results import Result
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import BEYOND_FLOAT, Array, is_float, is_integer
from opgap.page import code
from opgap.registry import dtypes
from opgap.registry.model import element_name

_LONG = 256
_LARGE = 1000


class Aspect(IntEnum):
    """Of two traits that the same cases have, the one with the earlier aspect is named."""

    SETTING = 0
    TYPE = 1
    DATA = 2
    SHAPE = 3
    VERSION = 4
    NEGATION = 5


class Trait(NamedTuple):
    aspect: Aspect
    text: str


def of_result(result: Result, versions: Sequence[int]) -> Iterator[Trait]:
    """Yields the traits that a stored report also has. `versions` are all of the operator's that ran."""
    for name, spelling in result.types.items():
        if element := dtypes.BY_NAME.get(element_name(spelling)):
            yield from (Trait(Aspect.TYPE, f"{code(name)} is {one}") for one in _classes(element))
        else:
            yield Trait(Aspect.TYPE, f"{code(name)} is {'a sequence' if 'seq' in spelling else 'an optional'}")
    for version in versions[1:]:
        side = "at least" if result.opset >= version else "below"
        yield Trait(Aspect.VERSION, f"the version is {side} {version}")


def _classes(element: dtypes.ElementType) -> Iterator[str]:
    yield element.name
    if element.is_integer:
        yield "an integer"
        yield "a signed integer" if element.kind == "int" else "an unsigned integer"
        yield f"an integer of {element.bits} bits"
    if element.is_float:
        yield "floating-point"
        yield f"floating-point of {element.bits} bits"


def of_sample(sample: Sample) -> Iterator[Trait]:
    schema = sample.schema
    for name, value in sample.settings.items():
        yield from _of_attribute(name, value, schema.attributes[name].default if name in schema.attributes else None)
    present = list(sample.parameters(schema))
    named = {parameter.name for _, parameter in present}
    for parameter in (*schema.inputs, *schema.outputs):
        if parameter.option == "optional":
            yield Trait(
                Aspect.SETTING, f"{code(parameter.name)} is {'given' if parameter.name in named else 'omitted'}"
            )
    if "" in sample.node.input:
        yield Trait(Aspect.SETTING, "an input has an empty name")
    arrays = [(name, code(one.name)) for name, one in present if isinstance(sample.values.get(name), np.ndarray)]
    for name, label in arrays:
        array, (first, first_label) = sample.values[name], arrays[0]
        yield from (Trait(Aspect.SHAPE, f"{label} {one}") for one in _of_shape(array))
        if name in sample.inputs:
            yield from (Trait(Aspect.DATA, f"{label} has {one}") for one in _of_data(array))
        if name in sample.constants:
            yield Trait(Aspect.SETTING, f"{label} is a constant")
        elif name in sample.inputs and name != first:
            yield Trait(Aspect.NEGATION, f"{label} is not a constant")
        if name != first:
            relations = _beside(array, sample.values[first], is_input=name in sample.inputs)
            # The inputs of a variadic parameter share its name.
            this, other = (f"a later {label}", "the first") if label == first_label else (label, first_label)
            yield from (Trait(Aspect.SHAPE, f"{this} {one} {other}") for one in relations)


def _of_attribute(name: str, value: Any, default: Any) -> Iterator[Trait]:
    if isinstance(value, int | str):
        yield Trait(Aspect.SETTING, code(f"{name}={value}"))
    if value is None or value != default:
        state = "unset" if value is None else "set" if default is None else "not its default"
        yield Trait(Aspect.NEGATION, f"{code(name)} is {state}")
    numbers = [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, int | float)]
    if any(one < 0 for one in numbers):
        yield Trait(Aspect.SETTING, f"{code(name)} is negative")
    if isinstance(value, list):
        bounds = (bound for bound in (0, 1) if any(one > bound for one in numbers))
        yield from (Trait(Aspect.SETTING, f"{code(name)} has a value above {bound}") for bound in bounds)


def _of_shape(array: Array) -> Iterator[str]:
    yield f"has rank {array.ndim}"
    yield from (f"has a rank above {rank}" for rank in range(2, array.ndim))
    yield "is empty" if not array.size else "has one element" if array.size == 1 else "has several elements"
    if array.size >= _LONG:
        yield f"has {_LONG} elements or more"


def _beside(array: Array, first: Array, *, is_input: bool) -> Iterator[str]:
    """Says how an argument stands to the node's first input."""
    yield "has the shape of" if array.shape == first.shape else "has another shape than"
    if array.ndim == first.ndim:
        for axis in np.flatnonzero(np.not_equal(array.shape, first.shape)):
            yield f"is {'shorter' if array.shape[axis] < first.shape[axis] else 'longer'} on axis {axis} than"
    is_count = is_input and array.dtype == np.int64 and array.size and first.ndim
    if is_count and array.max() > min(first.shape):
        yield "has a value beyond the shortest axis of"


@np.errstate(all="ignore")
def _of_data(array: Array) -> Iterator[str]:
    if not is_float(array.dtype) and not is_integer(array.dtype):
        return
    values = array.astype(np.float64)
    largest = abs(values).max(initial=0, where=np.isfinite(values))
    found = {
        "a NaN": np.isnan(values).any(),
        "an infinity": np.isinf(values).any(),
        "a negative value": (values < 0).any(),
        "a zero": (values == 0).any(),
        f"a magnitude above {_LARGE}": largest > _LARGE,
        "a magnitude above 2^24": largest >= BEYOND_FLOAT,
        "a magnitude above 2^53": largest > 2.0**53,
    }
    yield from (what for what, is_there in found.items() if is_there)
