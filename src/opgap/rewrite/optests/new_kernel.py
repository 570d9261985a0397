"""The examples that test a new kernel: each version, each type of the newest, and the operator's own corners."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from opgap.conformance import oracle
from opgap.conformance.values import Array, code, dtype
from opgap.registry.schemas import Schema, parameter
from opgap.rewrite.new_kernels.plan import NewKernel, elements
from opgap.rewrite.optests.examples import Example, Labelled
from opgap.rewrite.optests.samples import Sample

_REALS = (-2.5, -0.75, 0.25, 0.5, 1.25, 3, 2, 5, 1.5, 4, 0, 0.875, -0.125, 0.75)
_WHOLES = (12, 7, 5, 9, 3, 6)
_SECOND = (2, 3, 1)
_FLOAT_SETTINGS = (0.5, 1.5, 0.25, 2.0, 0.75, 3.0, 1.25, 2.5)
_BLOCK = [[[1, 5, 2], [7, 3, 7]], [[4, 6, 6], [4, 0, 9]]]
_EMPTY = np.zeros((0, 3))
_SAME_WIDTH = ("float int32 uint32", "double int64 uint64", "float16 int16 bfloat16 uint16", "int8 bool uint8")


def choose(plan: NewKernel, writable: Callable[[Example], bool]) -> Iterator[tuple[Schema, str, Example | None]]:
    """A skeleton has none."""
    if not plan.backing:
        return
    plain, corners = _FORMS[plan.backing.form]
    for new in plan.ranges:
        schema, is_newest = new.schema, new is plan.ranges[-1]
        names = elements(schema.constraints[schema.inputs[0].type])
        found = [(name * is_newest, plain(schema, name)) for name in (names if is_newest else names[:1])]
        found += corners(schema, names[0]) if is_newest else ()
        yield from ((schema, label, one if one and writable(one) else None) for label, one in found)


def _example(schema: Schema, element: str, inputs: Sequence[Any], **attributes: Any) -> Example | None:
    """The answer is the one that conformance holds the device code to."""
    formal = [parameter(schema.inputs, position) for position in range(len(inputs))]
    names = [one.name + f"_{number}" * (one.option == "variadic") for number, one in enumerate(formal)]
    arrays = {name: np.asarray(x).astype(dtype(element)) for name, x in zip(names, inputs, strict=True)}
    node = onnx.helper.make_node(schema.op, names, [schema.outputs[0].name], **attributes)
    sample = Sample(schema.op, node, arrays, schema.version)
    answer = oracle.answer(sample)
    return Example(schema, sample, answer.sample.outputs or {}) if answer else None


def _settings(schema: Schema) -> dict[str, float]:
    """Each float differs from its default and from the others, so that one which is not passed on shows."""
    floats = [name for name, one in schema.attributes.items() if one.type == "float"]
    required = {name: 1 for name, one in schema.attributes.items() if one.required}
    return required | dict(zip(floats, _FLOAT_SETTINGS, strict=False))


def _function(schema: Schema, element: str) -> Example | None:
    """On six values at which it is finite. A second input is broadcast."""
    is_real = "float" in element or element == "double"
    pool: Array = np.array(_REALS if is_real else (1, 0, 1, 0, 1, 0) if element == "bool" else _WHOLES)
    second = [(1, 0, 0) if element == "bool" else _SECOND] * (len(schema.inputs) - 1)
    if not (tried := _example(schema, element, [pool[:, None], *second], **_settings(schema))):
        return None
    finite = pool[np.isfinite(next(iter(tried.outputs.values())).astype(np.float64)).all(1)]
    return _example(schema, element, [np.resize(finite, (2, 3)), *second], **_settings(schema)) if finite.size else None


def _function_corners(schema: Schema, element: str) -> Iterator[Labelled]:
    if len(schema.inputs) > 1:
        yield "same shapes", _example(schema, element, [_WHOLES[:3], _SECOND], **_settings(schema))
    yield "empty", _example(schema, element, [_EMPTY, _SECOND][: len(schema.inputs)], **_settings(schema))


def _mean(schema: Schema, element: str) -> Example | None:
    return _example(schema, element, [[3, 0, 2], [1, 3, 4], [2, 6, -9]])


def _mean_corners(schema: Schema, element: str) -> Iterator[Labelled]:
    if schema.version >= 8:
        yield "broadcast", _example(schema, element, [[[3], [6]], [0, 3, 9], [[[3]], [[-3]]]])
    yield "one input", _example(schema, element, [[1, 2, 3]])
    yield "ten inputs", _example(schema, element, [[number, number * number] for number in range(10)])
    yield "empty", _example(schema, element, [_EMPTY, _EMPTY])


def _hardmax(schema: Schema, element: str) -> Example | None:
    """It has ties, and another answer when it is flattened."""
    return _example(schema, element, [_BLOCK], axis=1)


def _hardmax_corners(schema: Schema, element: str) -> Iterator[Labelled]:
    yield "default axis", _example(schema, element, [_BLOCK])
    yield "first axis", _example(schema, element, [_BLOCK], axis=0)
    yield "empty", _example(schema, element, [_EMPTY])


def _bit_cast(schema: Schema, element: str, x: Any = (1, 0, 1)) -> Example | None:
    alike = next(names for names in map(str.split, _SAME_WIDTH) if element in names)
    return _example(schema, element, [x], to=code(next(name for name in alike if "int" in name and name != element)))


def _bit_cast_corners(schema: Schema, element: str) -> Iterator[Labelled]:
    yield "empty", _bit_cast(schema, element, _EMPTY)


_FORMS: dict[str, tuple[Callable[[Schema, str], Example | None], Callable[[Schema, str], Iterator[Labelled]]]] = {
    "function": (_function, _function_corners),
    "mean": (_mean, _mean_corners),
    "hardmax": (_hardmax, _hardmax_corners),
    "bit_cast": (_bit_cast, _bit_cast_corners),
}
