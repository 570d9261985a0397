"""Puts a failing node into one line, such as `X: float [1, 2]; axis=0`."""

from typing import Any

import numpy as np

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Value, element_of

_VALUES_SHOWN = 6


def describe(sample: Sample) -> str:
    present = ((name, one) for name, one in sample.parameters(sample.schema) if name in sample.inputs)
    inputs = [
        f"{one.name}: {'constant ' if name in sample.constants else ''}{_input(sample.inputs[name])}"
        for name, one in present
    ]
    return "; ".join([*inputs, *(f"{name}={_attribute(value)}" for name, value in sample.attributes.items())])


def _input(value: Value) -> str:
    """Gives the values if they are few or all alike, and otherwise only the shape."""
    if value is None or isinstance(value, list):
        return "an empty optional" if value is None else f"a sequence of {len(value)} {element_of(value)} tensors"
    if 0 < value.size <= _VALUES_SHOWN:
        return f"{element_of(value)} {_nested(value)}"
    shape = f"{element_of(value)} of shape {list(value.shape)}"
    return f"{shape}, all {value.flat[0]!s}" if value.size and (value == value.flat[0]).all() else shape


def _nested(values: Any) -> str:
    return f"[{', '.join(map(_nested, values))}]" if np.ndim(values) else str(values)


def _attribute(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, int | str) else "..."
