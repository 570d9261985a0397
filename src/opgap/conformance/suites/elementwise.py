"""Operators that map each element to one result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError
from opgap.conformance.values import Array, code, dtype
from opgap.kernels.packed import PACKED_BITS
from opgap.registry.model import element_name

_RANGES = ((-8, 8), (-1, 1), (1, 20), (-0.05, 0.05), (-80, 80))


def unary(draw: Draw) -> Sample:
    return draw.node(draw.array(0, draw.shape()))


def broadcast_part(draw: Draw, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape that broadcasts to `shape`, or that shape itself."""
    if draw.choice(True, False, False):
        return shape
    return tuple(draw.choice(1, length, length) for length in shape[draw.integer(0, len(shape)) :])


def _equal_sweep(draw: Draw) -> Sample:
    shape = draw.shape()
    if "broadcast" in draw.schema.attributes:
        start = draw.integer(0, len(shape))
        axis = draw.maybe(start) if start < len(shape) else None
        other = shape[start:] if axis is None else shape[start : draw.integer(start + 1, len(shape))]
        return draw.node(draw.array(0, shape, 0, 2), draw.array(1, other, 0, 2), broadcast=1, axis=axis)
    a = draw.array(0, broadcast_part(draw, shape))
    # Half of the pairs are equal, the NaNs and the limits among them.
    b = np.where(draw.rng.rand(*shape) < 0.5, a, draw.array(1, shape))
    return draw.node(*draw.choice((a, b), (b, a)))


def _equal(sample: Sample) -> list[Array]:
    a, b = sample.arguments
    if (axis := sample.settings.get("axis")) is not None:
        b = b.reshape(b.shape + (1,) * (a.ndim - axis - b.ndim))
    return [np.asarray(a == b)]


def function_sweep(draw: Draw, *, edges: bool = True) -> Sample:
    """For any function of one or two inputs. Ranges take turns, as many functions are defined on only some."""
    shape, (low, high) = draw.shape(), _RANGES[draw.number % len(_RANGES)]
    shapes = [shape, *(broadcast_part(draw, shape) for _ in draw.schema.inputs[1:])][:: draw.choice(1, -1)]
    attributes: dict[str, Any] = {
        name: 1 if one.type == "int" else draw.choice(0.25, 1.5, 3.0)
        for name, one in draw.schema.attributes.items()
        if one.required or (one.type == "float" and draw.choice(True, True, False))
    }
    return draw.node(*(draw.array(i, own, low, high, edges=edges) for i, own in enumerate(shapes)), **attributes)


def _function(formula: Callable[..., Array], accuracy: Accuracy = Accuracy.ELEMENTWISE) -> Suite:
    """In float64. ONNX's reference rounds Elu's family on the way, and gives NaN for their infinities."""

    def reference(sample: Sample) -> list[Array]:
        attributes = {name: value for name, value in sample.settings.items() if isinstance(value, float)}
        return [np.asarray(formula(sample.arguments[0].astype(np.float64), **attributes))]

    return Suite(function_sweep, 10, reference=reference, accuracy=accuracy)


def _elu(x: Array, alpha: float, gamma: float = 1, stretch: float = 1) -> Array:
    return np.asarray(gamma * np.where(x > 0, x, alpha * np.expm1(x / stretch)))


def _bit_cast_sweep(draw: Draw) -> Sample:
    """Any bits, to each type of that width in turn. Only 0 and 1 are a bool."""
    alike = list(map(element_name, sorted(draw.schema.constraints["T2"])))
    alike = [name for name in alike if _bits(name) == _bits(draw.element())]
    to, shape, kind = (
        alike[(draw.number + alike.index(draw.element())) % len(alike)],
        draw.shape(),
        dtype(draw.element()),
    )
    limit = 2 if "bool" in (to, draw.element()) else 2 ** min(_bits(to), 8)
    octets = draw.rng.randint(0, limit, math.prod(shape) * kind.itemsize).astype(np.uint8)
    return draw.node(octets.view(kind).reshape(shape), to=code(to))


def _bits(name: str) -> int:
    return PACKED_BITS.get(dtype(name), 8 * dtype(name).itemsize)


def _bit_cast(sample: Sample) -> list[Array]:
    (x,), to = sample.arguments, onnx.helper.tensor_dtype_to_np_dtype(sample.settings["to"])
    if to.kind == "b" and (x.view(np.uint8) > 1).any():
        raise UndefinedError
    return [x.view(to)]


SUITES = {
    **{op: _function(getattr(np, op.lower())) for op in ("Tan", "Sinh", "Cosh")},
    **{f"A{name}": _function(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "BitCast": Suite(_bit_cast_sweep, 10, reference=_bit_cast, accuracy=Accuracy.COPY),
    "Celu": _function(lambda x, alpha: _elu(x, alpha, stretch=alpha), Accuracy.ACTIVATION),
    "Elu": _function(_elu, Accuracy.ACTIVATION),
    "Selu": _function(_elu, Accuracy.ACTIVATION),
    "ThresholdedRelu": _function(lambda x, alpha: np.where(x > alpha, x, 0), Accuracy.EXACT),
    "Equal": Suite(_equal_sweep, reference=_equal, accuracy=Accuracy.EXACT),
    "Round": Suite(unary, 24, accuracy=Accuracy.COPY),
}
