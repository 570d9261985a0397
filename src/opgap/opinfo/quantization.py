"""These are the records of QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgap.audit.meaning import casts_infinity_to_fnuz
from opgap.opinfo.core.hard_draws import SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.sweeps import SEVERAL_BLOCKS, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, dtype, floats, is_integer, limits, ones, type_number
from opgap.opinfo.core.workloads import ODD_SQUARE, SQUARE, STANDARD, VARIED, in_network, in_set
from opgap.opinfo.quantization_reference import dequantize, quantize
from opgap.opinfo.quantization_workloads import dequantize_workload, dynamic_workload, quantize_workload
from opgap.registry import dtypes


def _has_zero_point(kind: np.dtype[Any]) -> bool:
    """The zero point of a float or of an int32 must be zero."""
    return is_integer(kind) and kind != np.int32


def _parameters(draw: Draw, shape: tuple[int, ...], per: str | None = None) -> tuple[Array, Array, dict[str, int]]:
    """Returns a scale, a zero point, and the attributes that say which elements they are for."""
    kinds = [name for name in ("axis", "block_size") if name in draw.schema.attributes and shape and all(shape)]
    kind, attributes = draw.choice(None, *kinds, *kinds), {}
    if per:
        kind = per if per in kinds else None
    scale_shape: list[int] = []
    if kind:
        attributes["axis"] = axis = draw.axis(len(shape))
        scale_shape = [shape[axis]]
    if kind == "block_size":
        attributes["block_size"] = block = draw.choice(2, 3, 4, 16, 32)
        scale_shape = list(shape)
        scale_shape[axis] = -(-shape[axis] // block)
    # Powers of two leave ties, and the others show how the division rounds.
    scale = draw.choice(2.0 ** draw.rng.randint(-2, 3, scale_shape), draw.rng.uniform(0.1, 3, scale_shape))
    scale = draw.cast(1, np.ceil(scale) if draw.element(1) == "int32" else scale)
    narrow = dtype(draw.element(2))
    low, high = (max(limits(narrow).min, -100), min(limits(narrow).max, 100)) if _has_zero_point(narrow) else (0, 0)
    return scale, draw.array(2, scale_shape, low, high, special=False), attributes


def _quantize_sweep(draw: Draw, shape: tuple[int, ...] | None = None, per: str | None = None) -> Sample:
    shape, narrow = draw.shape() if shape is None else shape, draw.element(2)
    scale, zero, attributes = _parameters(draw, shape, per)
    reach = 1.5 * min(float(limits(dtype(narrow)).max), 500) + 2
    x = draw.array(0, shape, -reach, reach)
    x = np.where(draw.rng.rand(*shape) < 0.3, draw.cast(0, np.rint(draw.rng.uniform(-reach, reach, shape) * 4) / 4), x)
    if not narrow.startswith("float8"):  # Only these have a NaN.
        x = np.where(x == x, x, np.zeros_like(x))
    by_attribute = "output_dtype" in draw.schema.attributes and draw.choice(True, False, False)
    return draw.node(
        x,
        scale,
        None if by_attribute else zero,
        output_dtype=type_number(narrow) if by_attribute else None,
        saturate=draw.maybe(0) if narrow.startswith("float8") else None,
        precision=draw.choice(None, None, None, type_number("float")),
        **attributes,
    )


def _dequantize_sweep(draw: Draw, shape: tuple[int, ...] | None = None, per: str | None = None) -> Sample:
    shape, info = draw.shape() if shape is None else shape, limits(dtype(draw.element()))
    scale, zero, attributes = _parameters(draw, shape, per)
    x = draw.array(0, shape, max(float(info.min), -3e4), min(float(info.max), 3e4))
    real = draw.types.get(draw.schema.outputs[0].type, "float")
    output_dtype = draw.maybe(type_number(real)) if real == draw.element(1) else type_number(real)
    return draw.node(x, scale, draw.choice(zero, zero, None), output_dtype=output_dtype, **attributes)


@hard_sweep(shape=SHAPES, per=("tensor", "axis", "block_size"))
def _hard_sweep(draw: HardDraw, shape: str, per: str) -> Sample:
    """The other attributes depend on the types, so the plain sweep draws them."""
    return (_quantize_sweep if draw.schema.op == "QuantizeLinear" else _dequantize_sweep)(
        draw, draw.lengths(shape), per
    )


def _reference(sample: Sample) -> list[Array]:
    (x, scale, zero), settings = sample.operands, sample.settings
    named = {
        name: dtypes.BY_NUMBER[number].dtype for name in ("output_dtype", "precision") if (number := settings.get(name))
    }
    axis, block = settings.get("axis", 1), settings.get("block_size", 0)
    if zero is not None and not _has_zero_point(zero.dtype) and zero.astype(np.float32).any():
        raise UndefinedError
    if not scale.astype(np.float32).all() or (zero is not None and zero.size != scale.size):
        raise UndefinedError
    if block and scale.shape != tuple(-(-n // block) if a == axis % x.ndim else n for a, n in enumerate(x.shape)):
        raise UndefinedError
    if sample.schema.op == "DequantizeLinear":
        return [dequantize(x, scale, zero, named.get("output_dtype", scale.dtype), axis=axis, block=block)]
    narrow = named.get("output_dtype", np.dtype(np.uint8)) if zero is None else zero.dtype
    if is_integer(narrow) and (x != x).any():
        raise UndefinedError
    saturate, precision = settings.get("saturate", 1), named.get("precision")
    return [quantize(x, scale, zero, narrow, axis=axis, block=block, saturate=saturate, precision=precision)]


def _dynamic_sweep(draw: Draw) -> Sample:
    low, high = ((-8, 8), (1, 3), (-5, -1), (-0.001, 1000), (-1e-20, 1e-20))[draw.number % 5]
    return draw.node(
        draw.array(0, draw.shape() if draw.number else (SEVERAL_BLOCKS,), low, high, special=False), outputs=3
    )


def _dynamic(sample: Sample) -> list[Array]:
    """Each step is taken in float32, as in the operator's function body."""
    (x,) = sample.operands
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) if high != low else np.float32(1)
    if not 0 < scale < np.inf:
        raise UndefinedError
    zero = np.rint(np.clip(-low / scale, 0, 255))
    return [np.asarray(each) for each in (np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero)]


def _dynamic_edge(name: str, x: list[float], y: list[int], scale: float, zero: int) -> Sample:
    return edge_case("DynamicQuantizeLinear", 11, name, [floats(x)], _uint8(y), floats(scale), _uint8(zero))


def _quantize_edge(
    name: str, x: Array, scale: Array, zero: int | None, y: Array, opset: int = 21, **attributes: Any
) -> Sample:
    inputs = [x, scale] if zero is None else [x, scale, np.full(scale.shape, zero, y.dtype)]
    return edge_case("QuantizeLinear", opset, name, inputs, y, **attributes)


_ONE, _INT4_VERSIONS = floats(1), [21, 23, 25]
_FLOAT16, _INT8 = type_number("float16"), type_number("int8")
_half, _int4, _int8, _uint8 = (partial(array, element) for element in ("float16", "int4", "int8", "uint8"))
_QUANTIZE = "y = QuantizeLinear <{}> (x, y_scale, y_zero_point)"
_DEQUANTIZE = "y = DequantizeLinear <{}> (x, x_scale, x_zero_point)"
_PER_AXIS = [0.5, 2], _int8([1, -2])
_PER_AXIS_INT4 = [0.5, 2, 4], _int4([1, -2, 0])
_BLOCKED_INT4 = [[0.5, 2], [4, 0.25]], _int4([[1, -2], [0, 3]])


def _cpp_samples(node: str, per_axis: Any, per_axis_int4: Any, blocked_int4: Any) -> list[Sample]:
    """Both operators are tested with the same scales and zero points, on their own data."""
    by_axis, by_block = node.format("axis = 0"), node.format("axis = 1, block_size = 2")
    return [
        cpp_sample(by_axis, per_axis, *_PER_AXIS, name="per_axis", reviews=[13]),
        cpp_sample(by_axis, per_axis_int4, *_PER_AXIS_INT4, name="per_axis_int4", reviews=_INT4_VERSIONS),
        cpp_sample(by_block, blocked_int4, *_BLOCKED_INT4, name="blocked_int4", reviews=_INT4_VERSIONS),
    ]


OPINFOS = [
    OpInfo(
        "QuantizeLinear",
        reference=_reference,
        accuracy=Accuracy.EXACT,
        disputes=[
            Dispute(
                "before version 24, Cast's tables make NaN of infinity in a FNUZ type",
                lambda s: s.schema.version < 24 and casts_infinity_to_fnuz(s.facts),
            )
        ],
        sweep=_quantize_sweep,
        hard_sweep=replace(_hard_sweep, most_for_a_type=4),
        draws=12,
        edge_cases=[
            _quantize_edge("saturates_beyond_int32", floats([3e9, np.inf]), _ONE, 0, _int8([127, 127])),
            _quantize_edge("rounds_then_adds", floats([0.5, 1.5, 2.5, -0.5]), _ONE, 1, _uint8([1, 3, 3, 1])),
            _quantize_edge("divides_in_float16", _half([1000]), _half(0.1), 0, array("int16", [10000])),
            _quantize_edge("int4_odd_length", floats([1, -9, 2.5, 3.5, 9]), _ONE, 0, _int4([1, -8, 2, 4, 7])),
            _quantize_edge(
                "one_block", floats(range(4)), floats([2]), None, _uint8([0, 0, 1, 2]), axis=0, block_size=4
            ),
            _quantize_edge("scale_of_another_type", _half([1, 2.5]), _ONE, None, _int8([1, 2]), 23, output_dtype=_INT8),
            # In float16 the first value is a tie, which goes to the even side, and the second is infinite.
            _quantize_edge(
                "precision_float16", floats([2500.9, 70000]), floats(1000), 0, _uint8([2, 255]), 23, precision=_FLOAT16
            ),
        ],
        workloads=[
            *in_set(
                STANDARD,
                quantize_workload("float16", "int8", SQUARE),
                quantize_workload("float16", "int8", SQUARE, axis=0),
                quantize_workload("float16", "uint4", SQUARE, axis=1, block=32),
            ),
            *in_set(
                VARIED,
                quantize_workload("float32", "uint8", ODD_SQUARE, axis=1),
                quantize_workload("float32", "int8", (64, 255, 57, 57), axis=1),
                quantize_workload("float32", "float8_e4m3fn", ODD_SQUARE),
                quantize_workload("float16", "uint4", (11008, 4100), axis=0, block=64),
            ),
            in_network("BERT", quantize_workload("float32", "uint8", (8, 128, 768))),
            in_network("ResNet-50", quantize_workload("float32", "int8", (8, 64, 56, 56))),
        ],
        host_workload=quantize_workload("float16", "int8", (4, 4), axis=0),
        cpp_samples=[
            *_cpp_samples(
                _QUANTIZE,
                per_axis=[[-90, 0.6, 2], [1.2, 7.5, 300]],
                per_axis_int4=[[-9, 0.6, 2], [1.2, 7.5, 30], [-13, 5, 21]],
                blocked_int4=[[-9, 0.6, 4, 7.5], [-13, 21, 0.3, 30]],
            ),
            # In float16 these quotients are ties, which round the other way.
            cpp_sample(
                _QUANTIZE.format("precision = 1"),
                _half([6.25, 7.25, -8.25, 1]),
                _half(0.1),
                _int8(0),
                name="precision",
                reviews=[23],
            ),
        ],
    ),
    OpInfo(
        "DequantizeLinear",
        reference=_reference,
        accuracy=Accuracy.EXACT,
        sweep=_dequantize_sweep,
        hard_sweep=replace(_hard_sweep, most_for_a_type=4),
        draws=12,
        edge_cases=[
            edge_case(
                "DequantizeLinear",
                21,
                "ragged_block",
                [_int8(ones(2, 3)), floats([[1, 2], [3, 4]])],
                floats([[1, 1, 2], [3, 3, 4]]),
                axis=1,
                block_size=2,
            ),
            edge_case("DequantizeLinear", 13, "empty", [_int8(ones(0, 3)), floats(0.5)], ones(0, 3)),
            edge_case("DequantizeLinear", 13, "version_13", [_int8([1, 2]), floats(0.5)], floats([0.5, 1])),
        ],
        workloads=[
            *in_set(
                STANDARD,
                dequantize_workload("int8", "float16", SQUARE, axis=0),
                dequantize_workload("uint4", "float16", SQUARE, axis=1, block=32),
            ),
            *in_set(
                VARIED,
                dequantize_workload("int8", "float32", ODD_SQUARE, axis=1),
                dequantize_workload("float8_e4m3fn", "float16", ODD_SQUARE),
                dequantize_workload("uint4", "float16", (4099, 14336), axis=1, block=128),
            ),
            in_network("ResNet-50", dequantize_workload("int8", "float32", (512, 512, 3, 3), axis=0)),
        ],
        host_workload=dequantize_workload("int8", "float16", (4, 4), axis=0),
        cpp_samples=[
            *_cpp_samples(
                _DEQUANTIZE,
                per_axis=_int8([[-128, -1, 7], [0, 3, 127]]),
                per_axis_int4=_int4([[-8, -1, 7], [0, 3, -4], [2, 5, -6]]),
                blocked_int4=_int4([[-8, -1, 7, 2], [0, 3, -4, 5]]),
            ),
            cpp_sample(
                "y = DequantizeLinear <output_dtype = 10> (x, x_scale)",
                _int8([-128, -3, 0, 127]),
                _half(0.5),
                name="output_dtype",
                reviews=[23],
            ),
        ],
    ),
    OpInfo(
        "DynamicQuantizeLinear",
        reference=_dynamic,
        accuracy=Accuracy.EXACT,
        sweep=_dynamic_sweep,
        draws=30,
        edge_cases=[
            _dynamic_edge("all_zero", [0, -0.0, 0], [0, 0, 0], 1, 0),
            _dynamic_edge("ties_round_to_even", [-2.5, 252.5, 0.5, 1.5, -0.5], [0, 254, 2, 4, 2], 1, 2),
            _dynamic_edge("rounds_then_adds", [-1, 254, 0.5, 1.5], [0, 255, 1, 3], 1, 1),
        ],
        workloads=[dynamic_workload(SQUARE)],
    ),
]
