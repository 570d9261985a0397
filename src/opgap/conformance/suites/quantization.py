"""QuantizeLinear and DequantizeLinear."""

from typing import Any

import numpy as np
import onnx

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.quantization_reference import dequantize, quantize
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError, array, edge, floats
from opgap.conformance.values import Array, code, dtype, is_integer, limits

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"


def _parameters(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, Array, dict[str, int]]:
    """A scale, a zero point, and the attributes that say which elements they are for."""
    kinds = [name for name in ("axis", "block_size") if name in draw.schema.attributes and shape and all(shape)]
    kind, attributes = draw.choice(None, *kinds, *kinds), {}
    each: list[int] = []
    if kind:
        attributes["axis"] = axis = draw.axis(len(shape))
        each = [shape[axis]]
    if kind == "block_size":
        attributes["block_size"] = block = draw.choice(2, 3, 4, 16, 32)
        each = list(shape)
        each[axis] = -(-shape[axis] // block)
    # Powers of two leave ties, and the others show how the division rounds.
    scale = draw.choice(2.0 ** draw.rng.randint(-2, 3, each), draw.rng.uniform(0.1, 3, each))
    scale = draw.typed(1, np.ceil(scale) if draw.element(1) == "int32" else scale)
    narrow = dtype(draw.element(2))
    has_zero = is_integer(narrow) and narrow != np.int32
    low, high = (max(limits(narrow).min, -100), min(limits(narrow).max, 100)) if has_zero else (0, 0)
    return scale, draw.array(2, each, low, high, edges=False), attributes


def _quantize_sweep(draw: Draw) -> Sample:
    shape, narrow = draw.shape(), draw.element(2)
    scale, zero, attributes = _parameters(draw, shape)
    reach = 1.5 * min(float(limits(dtype(narrow)).max), 500) + 2
    x = draw.array(0, shape, -reach, reach)
    x = np.where(draw.rng.rand(*shape) < 0.3, draw.typed(0, np.rint(draw.rng.uniform(-reach, reach, shape) * 4) / 4), x)
    if not narrow.startswith("float8"):  # Only these have a NaN.
        x = np.where(x == x, x, np.zeros_like(x))
    by_attribute = "output_dtype" in draw.schema.attributes and draw.choice(True, False, False)
    return draw.node(
        x,
        scale,
        None if by_attribute else zero,
        output_dtype=code(narrow) if by_attribute else None,
        saturate=draw.maybe(0) if narrow.startswith("float8") else None,
        precision=draw.choice(None, None, None, code("float")),
        **attributes,
    )


def _dequantize_sweep(draw: Draw) -> Sample:
    shape, info = draw.shape(), limits(dtype(draw.element()))
    scale, zero, attributes = _parameters(draw, shape)
    x = draw.array(0, shape, max(float(info.min), -3e4), min(float(info.max), 3e4))
    real = draw.types.get(draw.schema.outputs[0].type, "float")
    output_dtype = draw.maybe(code(real)) if real == draw.element(1) else code(real)
    return draw.node(x, scale, draw.choice(zero, zero, None), output_dtype=output_dtype, **attributes)


def _reference(sample: Sample) -> list[Array]:
    (x, scale, zero), settings = sample.arguments, sample.settings
    named = {
        name: onnx.helper.tensor_dtype_to_np_dtype(number)
        for name in ("output_dtype", "precision")
        if (number := settings.get(name))
    }
    axis, block = settings.get("axis", 1), settings.get("block_size", 0)
    is_plain = zero is None or (is_integer(zero.dtype) and zero.dtype != np.int32) or not zero.astype(np.float32).any()
    if not is_plain or not scale.astype(np.float32).all() or (zero is not None and zero.size != scale.size):
        raise UndefinedError
    if block and scale.shape != tuple(-(-n // block) if a == axis % x.ndim else n for a, n in enumerate(x.shape)):
        raise UndefinedError
    if sample.schema.op == _DQ:
        return [dequantize(x, scale, zero, named.get("output_dtype", scale.dtype), axis=axis, block=block)]
    narrow = named.get("output_dtype", np.dtype(np.uint8)) if zero is None else zero.dtype
    if is_integer(narrow) and (x != x).any():
        raise UndefinedError
    saturate, precision = settings.get("saturate", 1), named.get("precision")
    return [quantize(x, scale, zero, narrow, axis=axis, block=block, saturate=saturate, precision=precision)]


def _quantized(name: str, x: Array, scale: Array, zero: int | None, y: Array, **attributes: Any) -> Sample:
    inputs = [x, scale] if zero is None else [x, scale, np.full(scale.shape, zero, y.dtype)]
    return edge(_Q, 21, name, inputs, y, **attributes)


_ONE = floats(1)
_QUANTIZE_EDGES = [
    _quantized("saturates_beyond_int32", floats([3e9, np.inf]), _ONE, 0, array("int8", [127, 127])),
    _quantized("rounds_then_adds", floats([0.5, 1.5, 2.5, -0.5]), _ONE, 1, array("uint8", [1, 3, 3, 1])),
    _quantized("divides_in_float16", array("float16", [1000]), array("float16", 0.1), 0, array("int16", [10000])),
    _quantized("int4_odd_length", floats([1, -9, 2.5, 3.5, 9]), _ONE, 0, array("int4", [1, -8, 2, 4, 7])),
    _quantized("one_block", floats(range(4)), floats([2]), None, array("uint8", [0, 0, 1, 2]), axis=0, block_size=4),
    edge(
        _Q,
        23,
        "scale_of_another_type",
        [array("float16", [1, 2.5]), _ONE],
        array("int8", [1, 2]),
        output_dtype=code("int8"),
    ),
    # In float16 the first value is a tie, which goes to the even side, and the second is infinite.
    edge(
        _Q,
        23,
        "precision_float16",
        [floats([2500.9, 70000]), floats(1000), array("uint8", 0)],
        array("uint8", [2, 255]),
        precision=code("float16"),
    ),
]
_DEQUANTIZE_EDGES = [
    edge(
        _DQ,
        21,
        "ragged_block",
        [np.ones((2, 3), np.int8), floats([[1, 2], [3, 4]])],
        floats([[1, 1, 2], [3, 3, 4]]),
        axis=1,
        block_size=2,
    ),
    edge(_DQ, 13, "version_13", [array("int8", [1, 2]), floats(0.5)], floats([0.5, 1])),
]

SUITES = {
    _Q: Suite(_quantize_sweep, 12, _QUANTIZE_EDGES, _reference, Accuracy.EXACT),
    _DQ: Suite(_dequantize_sweep, 12, _DEQUANTIZE_EDGES, _reference, Accuracy.EXACT),
}
