"""These operators sum products of bytes: MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv."""

import math
from collections.abc import Callable
from typing import Any

from opgap.opinfo import quantized_products_reference as reference
from opgap.opinfo.core.hard_sweeps import HardSweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, dtype, floats, is_integer, limits
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, full_range, shape_text
from opgap.opinfo.filters import FILTERS, draw_filter
from opgap.opinfo.products import BATCH_FORMS, MATRICES, hard_matrix_shapes, matrix_shapes

_SPREAD = 128
"""A product of two operands, less their zero points, is about as large as the square of this."""


def _codes(draw: Draw, input: int, shape: Shape) -> Array:
    kind = dtype(draw.element(input))
    low, high = (limits(kind).min, limits(kind).max) if is_integer(kind) else (-_SPREAD, _SPREAD)
    return draw.array(input, shape, low, high, special=is_integer(kind))


def _scales(draw: Draw, shapes: list[Shape], depth: int) -> list[Array]:
    """Returns the scales of the two operands and of the output, under which only some outputs saturate."""
    a_scale, b_scale, y_scale = (draw.rng.uniform(0.02, 0.04, shape) for shape in (*shapes, ()))
    return [draw.cast(1, scale) for scale in (a_scale, b_scale, y_scale * 0.03 * _SPREAD * (1 + math.sqrt(depth)))]


def _line_shapes(draw: Draw, a: Shape, b: Shape) -> list[Shape]:
    """Returns a shape for the scale and the zero point of each operand: per tensor, or per row and per column."""
    per_row = a[:1] if len(a) == 2 else (*a[:-1], 1)
    per_column = b[1:] if len(b) < 3 else (*b[:-2], 1, b[-1])
    return [draw.choice((), (1,), per_row), draw.choice((), per_column)]


def _mat_mul_integer_sweep(draw: Draw, shapes: tuple[Shape, Shape] | None = None) -> Sample:
    shapes = shapes or matrix_shapes(draw)
    zeros = [draw.choice(None, *[_codes(draw, n, one)] * 3) for n, one in enumerate(_line_shapes(draw, *shapes))]
    return draw.node(_codes(draw, 0, shapes[0]), _codes(draw, 1, shapes[1]), *zeros)


def _q_linear(draw: Draw, shapes: tuple[Shape, Shape], lines: list[Shape], depth: int) -> list[Array]:
    """Returns the eight inputs that QLinearMatMul and QLinearConv share."""
    a_scale, b_scale, y_scale = _scales(draw, lines, depth)
    a, a_zero = _codes(draw, 0, shapes[0]), _codes(draw, 0, lines[0])
    b, b_zero = _codes(draw, 3, shapes[1]), _codes(draw, 3, lines[1])
    return [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, _codes(draw, 7, ())]


def _q_linear_mat_mul_sweep(draw: Draw, shapes: tuple[Shape, Shape] | None = None) -> Sample:
    shapes = shapes or matrix_shapes(draw)
    return draw.node(*_q_linear(draw, shapes, _line_shapes(draw, *shapes), shapes[0][-1]))


def _convolution(draw: Draw) -> tuple[Shape, Shape, dict[str, Any]]:
    """Successive draws are dense, depthwise, pointwise, of no image, of rank 1, and of rank 3 in groups."""
    kind = draw.number
    rank, groups = (2, 2, 2, 2, 1, 3)[kind], (1, 5, 1, 1, draw.integer(1, 2), 2)[kind]
    channels = (draw.choice(3, 19), 1, 16, 2, draw.integer(1, 3), 2)[kind]
    filters = (draw.integer(16, 40), draw.integer(1, 2), 20, 2, draw.choice(1, 17), draw.choice(1, 5))[kind]
    if kind == 2:
        return (2, channels, 4, draw.choice(3, 8)), (filters, channels, 1, 1), {}
    taps = [3] * rank if kind == 1 else [draw.integer(1, 5 if rank == 1 else 3) for _ in range(rank)]
    strides = [draw.integer(1, 2)] * rank if kind == 1 else [draw.choice(1, 1, 2, 3) for _ in taps]
    auto_pad = draw.choice(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = [1 if kind == 1 or auto_pad else draw.choice(1, 1, 2) for _ in taps]
    lengths = [
        (tap - 1) * d + 1 + draw.integer(0, 9 if rank < 3 else 3) for tap, d in zip(taps, dilations, strict=True)
    ]
    pads = None if auto_pad else [draw.integer(0, 2) for _ in range(2 * rank)]
    attributes = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad}
    images = 0 if kind == 3 else draw.integer(1, 2)
    x, w = (images, groups * channels, *lengths), (groups * filters, channels, *taps)
    return x, w, attributes | {"kernel_shape": draw.maybe(taps)}


def _conv_integer_sweep(draw: Draw, drawn: tuple[Shape, Shape, dict[str, Any]] | None = None) -> Sample:
    x, w, attributes = drawn or _convolution(draw)
    zeros = (
        draw.choice(None, *[_codes(draw, 0, ())] * 3),
        draw.choice(None, _codes(draw, 1, ()), _codes(draw, 1, w[:1])),
    )
    return draw.node(_codes(draw, 0, x), _codes(draw, 1, w), *zeros, **attributes)


def _q_linear_conv_sweep(draw: Draw, drawn: tuple[Shape, Shape, dict[str, Any]] | None = None) -> Sample:
    x, w, attributes = drawn or _convolution(draw)
    inputs = _q_linear(draw, (x, w), [(), draw.choice((), w[:1])], math.prod(w[1:]))
    return draw.node(*inputs, draw.maybe(draw.array(8, w[:1], -9999, 9999, special=False)), **attributes)


def _ties(op: str, shape: Shape, weights: Shape) -> Sample:
    """The quotients are 0.5, 1.5, 2.5 and -0.5, which round to even before the zero point is added."""
    x, y = (array("int8", values).reshape(shape) for values in ([1, 3, 5, -1], [1, 3, 3, 1]))
    zero, one = array("int8", 0), array("int8", 1)
    inputs = [x, floats(1), zero, one.reshape(weights), floats(1), zero, floats(2), one]
    return edge_case(op, 10, "rounds_then_adds", inputs, y)


def _mat_mul_integer_workload(rows: int, depth: int, columns: int) -> Workload:
    inputs = [full_range("int8", (rows, depth)), full_range("int8", (depth, columns))]
    return Workload("MatMulInteger", f"{inputs[0]} by {shape_text(inputs[1].shape)}", inputs, torch=lambda t: t._int_mm)


def _q_linear_workload(op: str, x: Shape, w: Shape, lines: int, depth: int, **attributes: Any) -> Workload:
    """PyTorch has no such operator on a GPU. The weights have a scale for each of their `lines`."""
    zero, scale = Tensor("uint8", (), 120, 136), Tensor("float32", (), 0.02, 0.04)
    weights = [full_range("int8", w), Tensor("float32", (lines,), 0.02, 0.04), Tensor("int8", (lines,), 0, 0)]
    y_scale = Tensor("float32", (), 0.1 * math.sqrt(depth), 0.2 * math.sqrt(depth))
    inputs = [full_range("uint8", x), scale, zero, *weights, y_scale, zero]
    return Workload(op, f"{inputs[0]} by {weights[0]}", inputs, attributes)


def _conv_workload(x: Shape, w: Shape) -> Workload:
    attributes = {"pads": [w[-1] // 2] * 4, "group": x[1] // w[1]}
    return _q_linear_workload("QLinearConv", x, w, w[0], math.prod(w[1:]), **attributes)


_IMAGES, _FILTERS = full_range("uint8", (32, 256, 14, 14)), full_range("uint8", (256, 256, 3, 3))
_LARGEST = array("uint8", [[255] * 2]), array("int8", [[127]] * 2)


def _hard_product(sweep: Callable[..., Sample]) -> HardSweep:
    options = {**MATRICES, "form": BATCH_FORMS}
    return HardSweep(lambda draw, **chosen: sweep(draw, hard_matrix_shapes(draw, **chosen)), options)


def _hard_convolution(sweep: Callable[..., Sample]) -> HardSweep:
    return HardSweep(lambda draw, **chosen: sweep(draw, draw_filter(draw, **chosen)), FILTERS)


OPINFOS = [
    OpInfo(
        "ConvInteger",
        has_weights=True,
        reference=reference.conv_integer,
        accuracy=Accuracy.EXACT,
        sweep=_conv_integer_sweep,
        hard_sweep=_hard_convolution(_conv_integer_sweep),
        workloads=[Workload("ConvInteger", f"{_IMAGES} by {_FILTERS}", [_IMAGES, _FILTERS], {"pads": [1] * 4})],
    ),
    OpInfo(
        "MatMulInteger",
        has_weights=True,
        reference=reference.mat_mul_integer,
        accuracy=Accuracy.EXACT,
        sweep=_mat_mul_integer_sweep,
        hard_sweep=_hard_product(_mat_mul_integer_sweep),
        edge_cases=[edge_case("MatMulInteger", 10, "pair_beyond_int16", _LARGEST, array("int32", [[64770]]))],
        workloads=[_mat_mul_integer_workload(128, 1536, 384), _mat_mul_integer_workload(4096, 768, 3072)],
    ),
    OpInfo(
        "QLinearConv",
        has_weights=True,
        reference=reference.q_linear_conv,
        sweep=_q_linear_conv_sweep,
        hard_sweep=_hard_convolution(_q_linear_conv_sweep),
        edge_cases=[_ties("QLinearConv", (1, 1, 4), (1, 1, 1))],
        workloads=[
            _conv_workload((32, 128, 28, 28), (128, 128, 3, 3)),
            _conv_workload((32, 64, 56, 56), (256, 64, 1, 1)),
            _conv_workload((32, 144, 56, 56), (144, 1, 3, 3)),
        ],
    ),
    OpInfo(
        "QLinearMatMul",
        has_weights=True,
        reference=reference.q_linear_mat_mul,
        sweep=_q_linear_mat_mul_sweep,
        hard_sweep=_hard_product(_q_linear_mat_mul_sweep),
        edge_cases=[_ties("QLinearMatMul", (4, 1), (1, 1))],
        workloads=[_q_linear_workload("QLinearMatMul", (4096, 768), (768, 3072), 3072, 768)],
    ),
]
