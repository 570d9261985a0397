"""Checks a caller's arguments against the operator's schema, and puts them in a form that can key a cache."""

import array
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.errors import OpgapError, choose
from opgap.kernels import device
from opgap.registry import dtypes, schemas
from opgap.registry.schemas import Parameter, Schema

_PLAIN_TYPES = [dtypes.BY_NAME[name] for name in ("float", "int64", "bool")]
"""Python's numbers become the first of these types that the schema allows, but a lone int prefers int64."""


class HostValue(NamedTuple):
    """A tensor on the host, in a form that can be hashed."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: bytes

    def array(self) -> NDArray[Any]:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


@cache
def _plain_type(schema: Schema, spelling: str) -> tuple[str, np.dtype[Any]]:
    """Return the type's code for the `array` module, and the type."""
    dtype = next((one for one in _PLAIN_TYPES if one.tensor in (schema.allowed(spelling) or ())), _PLAIN_TYPES[0]).dtype
    return "q" if dtype == np.int64 else dtype.char, dtype


def host_value(value: Any, parameter: Parameter, schema: Schema) -> HostValue:
    """An array keeps its type. Plain Python numbers become what a model would store."""
    code, dtype = _plain_type(schema, parameter.type)
    if type(value) is int and "tensor(int64)" in (schema.allowed(parameter.type) or ()):
        code, dtype = "q", np.dtype(np.int64)
    if type(value) is list:
        try:
            return HostValue(dtype, (len(value),), array.array(code, value).tobytes())
        except (TypeError, ValueError, OverflowError):
            pass  # NumPy is slower, but reads more and says what is wrong.
    elif device.is_on_device(value):
        value = device.download(device.borrow(value))
    try:
        if hasattr(value, "dtype"):
            read = np.asarray(value)
        else:
            read = np.array(_integers(value) if code == "q" and not isinstance(value, int) else value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise OpgapError(f"cannot read input {parameter.name}: {error}") from error
    return HostValue(read.dtype, read.shape, read.tobytes())


def host_scalar(value: Any, parameter: Parameter, dtype: Any) -> HostValue:
    """A NumPy value keeps its type. A plain Python number becomes `dtype`, which must hold it if it is an integer."""
    try:
        with np.errstate(all="ignore"):
            read = np.asarray(value, None if hasattr(value, "dtype") else dtype)
        if "int" in read.dtype.name and np.any(np.asarray(read.tolist()) != value):
            raise ValueError(f"{dtype} does not hold {value!r}")
    except (TypeError, ValueError, OverflowError) as error:
        raise OpgapError(f"cannot read input {parameter.name}: {error}") from error
    return HostValue(read.dtype, read.shape, read.tobytes())


def parameters(schema: Schema, count: int) -> Sequence[Parameter]:
    """Return the schema's inputs, with a variadic one repeated until there are `count`."""
    if count > len(schema.inputs) and schema.inputs[-1].option != "variadic":
        raise OpgapError(f"too many inputs; it takes {', '.join(parameter.name for parameter in schema.inputs)}")
    return schemas.parameters(schema.inputs, max(count, len(schema.inputs)))


def output_count(schema: Schema, wanted: int | None) -> int:
    least = sum(parameter.option == "single" for parameter in schema.outputs)
    if wanted is not None and wanted not in range(least, len(schema.outputs) + 1):
        raise OpgapError(f"it has from {least} to {len(schema.outputs)} outputs, not {wanted!r}")
    return least if wanted is None else int(wanted)


def check_types(schema: Schema, types: Sequence[str | None], outputs: Sequence[str]) -> None:
    """`types` are those of the inputs, with None for an omitted one."""
    first: dict[str, str] = {}
    inputs = zip_longest(parameters(schema, len(types)), types)
    for parameter, actual in (*inputs, *zip(schema.outputs, outputs, strict=False)):
        name = f"{'input' if parameter in schema.inputs else 'output'} {parameter.name}"
        if actual is None:
            if parameter.option != "optional":
                raise OpgapError(f"{name} is required")
            continue
        allowed = schema.allowed(parameter.type) or frozenset()
        if actual not in allowed:
            raise OpgapError(f"{name} is {actual}, but must be {' or '.join(sorted(allowed))}")
        if first.setdefault(parameter.type, actual) != actual:
            raise OpgapError(f"{name} is {actual}, but must match the earlier {first[parameter.type]}")


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


def _string(value: Any) -> str:
    return value if isinstance(value, str) else bytes.decode(value)


def _tensor(value: Any) -> HostValue:
    if isinstance(value, HostValue):
        return value
    read = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    if read.dtype.hasobject:
        raise TypeError("it is not a tensor of numbers")
    return HostValue(read.dtype, read.shape, read.tobytes())


_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "float": lambda value: float(np.float32(float(value))),
    "floats": lambda values: tuple(float(np.float32(float(value))) for value in values),
    "int": operator.index,
    "ints": _integers,
    "string": _string,
    "tensor": _tensor,
}


def given_attributes(schema: Schema, given: Mapping[str, object]) -> tuple[tuple[str, object], ...]:
    """Convert each value to the type that a model would store. None stands for an omitted attribute."""
    converted = []
    for name, value in given.items():
        if name not in schema.attributes:
            raise OpgapError(f"attribute {name!r} is spelled {choose('attribute', name, schema.attributes)}")
        kind = schema.attributes[name].type
        try:
            if value is not None:
                converted.append((name, _CONVERTERS[kind](value)))
        except (TypeError, ValueError, OverflowError) as error:
            raise OpgapError(f"attribute {name} must be of type {kind}, not {value!r}") from error
    return tuple(converted)


def all_attributes(schema: Schema, given: Mapping[str, object]) -> dict[str, object]:
    for name, attribute in schema.attributes.items():
        if attribute.required and name not in given:
            raise OpgapError(f"attribute {name} is required")
    values = {name: given.get(name, attribute.default) for name, attribute in schema.attributes.items()}
    return {name: value.array() if isinstance(value, HostValue) else value for name, value in values.items()}
