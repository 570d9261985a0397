"""The elements of small constants: read from the file, or computed as constant folding would."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.audit.models.graph import Dims, GraphNode, Value, elements, without_elements
from opgap.audit.models.inference import tensor_type, type_proto

Array = NDArray[Any]

FEW = 1024
"""No rule of the optimizer looks into a larger tensor, so its elements are neither read nor computed."""
MAX_RANK = 32
NO_END = 2**63 - 1
"""As the end of a Slice or a Shape, this reaches past any axis."""


def is_static(shape: Dims | None) -> bool:
    return shape is not None and set(map(type, shape)) <= {int}


def lengths(value: Value | None) -> list[int] | None:
    """The shape, if every length is fixed."""
    return list(cast("tuple[int, ...]", value.shape)) if value and is_static(value.shape) else None


def rank(value: Value | None) -> int | None:
    return len(value.shape) if value and value.shape is not None else None


def from_array(array: Array) -> Value:
    kind = tensor_type(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    return Value(kind, size=array.size, shape=array.shape, data=array)


def from_integers(numbers: Sequence[int]) -> Value:
    return Value("tensor(int64)", size=len(numbers), shape=(len(numbers),), data=np.array(numbers, np.int64))


def unread(kind: str, shape: Dims | None) -> Value:
    """A new weight, whose elements do not matter."""
    value = Value(kind, shape=shape)
    value.size = elements(fixed) if (fixed := lengths(value)) is not None else FEW + 1
    return value


def load(value: Value) -> None:
    """Gives an initializer or a constant its shape, and its elements if they are few and in the file."""
    stored = value.stored
    if isinstance(stored, onnx.AttributeProto):
        if stored.type in (stored.INT, stored.INTS, stored.FLOAT, stored.FLOATS):
            kind = np.int64 if stored.type in (stored.INT, stored.INTS) else np.float32
            array = np.array(onnx.helper.get_attribute_value(stored), kind)
            value.shape, value.data = array.shape, array if array.size <= FEW else None
            return
        if stored.type in (stored.STRING, stored.STRINGS):
            value.shape = () if stored.type == stored.STRING else (len(stored.strings),)
            return
        stored = stored.t if stored.HasField("t") else without_elements(stored.sparse_tensor)
    if stored is None or len(stored.dims) > MAX_RANK or min(stored.dims, default=0) < 0:
        return
    value.shape = tuple(stored.dims)
    if elements(stored.dims) <= FEW and stored.data_location != stored.EXTERNAL and value.type != "tensor(string)":
        try:
            value.data = onnx.numpy_helper.to_array(stored)
        except (ValueError, TypeError, KeyError, IndexError, OverflowError):
            value.data = None  # The tensor is sparse or damaged.


def axes_of(node: GraphNode, position: int = 1) -> list[int] | None:
    """The axes, which older versions have as an attribute and newer ones as an input."""
    if (value := node.input(position)) is None:
        return node.integers("axes")
    return value.data.ravel().tolist() if value.is_constant and value.data is not None else None


def evaluate(node: GraphNode) -> Sequence[Array] | None:
    """The results of a node whose outputs have their shapes. It is None if opgap cannot compute them."""
    shapes = list(map(lengths, node.outputs))
    sizes = [math.prod(shape) if shape is not None else FEW + 1 for shape in shapes]
    if node.op not in _OPERATORS or max(sizes, default=0) > FEW or any(v and v.data is None for v in node.inputs):
        return None
    try:
        with np.errstate(all="ignore"):
            found = _OPERATORS[node.op](node, *(value.data if value else None for value in node.inputs))
            results = zip(found if node.op == "Split" else [found], node.types[1], shapes, strict=True)
            return [np.asarray(one).astype(numpy_type(kind)).reshape(shape) for one, kind, shape in results]
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, ArithmeticError):
        return None  # The node is invalid, or has a form that the table below leaves out.


@functools.cache
def numpy_type(kind: str | None) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(type_proto(kind).tensor_type.elem_type)


def _shape(node: GraphNode) -> list[int]:
    return lengths(node.outputs[0]) or []


def _divide(node: GraphNode, a: Array, b: Array) -> Any:
    """Integers round toward zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _slice(
    node: GraphNode, data: Array, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
) -> Array:
    if starts is None:
        starts, ends, axes = (node.integers(name) for name in ("starts", "ends", "axes"))
    index = [slice(None)] * data.ndim
    for position, axis in enumerate(range(len(starts)) if axes is None else axes):
        step = 1 if steps is None else int(steps[position])
        index[axis] = slice(max(int(starts[position]), -data.shape[axis]), int(ends[position]), step)
    return data[tuple(index)]


def _split(node: GraphNode, data: Array, sizes: Any = None) -> list[Array]:
    axis = node.integer("axis", 0)
    return np.split(data, np.cumsum([(lengths(value) or [])[axis] for value in node.outputs])[:-1], axis)


def _filled(node: GraphNode, shape: Array) -> Array:
    fill = Value(stored=node.attributes["value"]) if "value" in node.attributes else from_array(np.zeros(1))
    load(fill)
    if fill.data is None:
        raise ValueError("the value is not in the file")
    return np.full(_shape(node), fill.data.item())


def _is_infinite(node: GraphNode, data: Array) -> Any:
    return np.isinf(data) & np.where(data > 0, node.integer("detect_positive", 1), node.integer("detect_negative", 1))


def _cumulative_sum(node: GraphNode, data: Array, axis: Array) -> Array:
    along, is_reversed = int(axis.item()), node.integer("reverse", 0)
    sums = np.flip(np.cumsum(np.flip(data, along), along), along) if is_reversed else np.cumsum(data, along)
    return sums - data if node.integer("exclusive", 0) else sums


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(node: GraphNode, data: Array, axes: Any = None) -> Any:
        along = tuple(axes_of(node) or ())
        return function(data, axis=along if along or node.integer("noop_with_empty_axes", 0) else None)

    return reduce


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda node, *inputs: function(*inputs)


def _variadic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda node, *inputs: functools.reduce(function, inputs)


_UFUNCS = {
    "Abs": "abs",
    "Add": "add",
    "And": "logical_and",
    "Ceil": "ceil",
    "Cos": "cos",
    "Equal": "equal",
    "Exp": "exp",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "IsNaN": "isnan",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Log": "log",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Pow": "float_power",
    "Reciprocal": "reciprocal",
    "Round": "rint",
    "Sign": "sign",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Sub": "subtract",
    "Tanh": "tanh",
    "Where": "where",
    "Xor": "logical_xor",
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{op: _elementwise(getattr(np, name)) for op, name in _UFUNCS.items()},
    # `evaluate` gives each result its type and shape, which is all that these do.
    **dict.fromkeys(("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), lambda node, data, *_: data),
    "Clip": lambda node, data, low=None, high=None: np.clip(data, low, high),
    "Concat": lambda node, *parts: np.concatenate(parts, node.integer("axis", 1)),
    "ConstantOfShape": _filled,
    "CumSum": _cumulative_sum,
    "Div": _divide,
    "Expand": lambda node, data, shape: np.broadcast_to(data, _shape(node)),
    "Gather": lambda node, data, indices: np.take(data, indices, node.integer("axis", 0)),
    "GatherElements": lambda node, data, indices: np.take_along_axis(data, indices, node.integer("axis", 0)),
    "IsInf": _is_infinite,
    "Max": _variadic(np.maximum),
    "Min": _variadic(np.minimum),
    "Mod": lambda node, a, b: np.fmod(a, b) if node.integer("fmod", 0) else np.mod(a, b),
    "Range": lambda node, start, limit, step: start + step * np.arange(_shape(node)[0]),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Relu": lambda node, data: np.maximum(data, 0),
    "Slice": _slice,
    "Split": _split,
    "Sum": _variadic(np.add),
    "Tile": lambda node, data, repeats: np.tile(data, np.minimum(repeats, _shape(node))),
    "Transpose": lambda node, data: np.transpose(data, node.integers("perm")),
}
"""The operators that shapes, axes and scalars are computed with."""
