"""These elementwise operators compute with two operands: Mod, Pow and PRelu."""

from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.core.broadcasting import binary_operands, binary_shapes, elementwise_workload
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, dtype, int64s, is_float, is_integer, limits
from opgap.opinfo.core.workloads import SQUARE, Tensor
from opgap.opinfo.exact import as_integers, exact_for_integers

_FLOORS_FLOATS_SINCE = 28
_SLOPE_BROADCASTS_SINCE = 7


def _mod_sweep(draw: Draw) -> Sample:
    first, second, _ = binary_shapes(draw)
    a, b = draw.array(0, first, -100, 100), draw.array(1, second)
    if is_integer(b.dtype):
        b[b == 0] = 3
    needs_fmod = is_float(a.dtype) and draw.version < _FLOORS_FLOATS_SINCE
    return draw.node(a, b, fmod=1 if needs_fmod or draw.number % 2 else None)


_DIVISIONS = pointwise_sweeps.binary(divides=True)


@hard_sweep(**_DIVISIONS.options, fmod=(None, 1))
def _hard_mod_sweep(draw: HardDraw, fmod: int | None, **options: Any) -> Sample:
    needs_fmod = is_float(dtype(draw.element())) and draw.version < _FLOORS_FLOATS_SINCE
    return _DIVISIONS.make(draw, fmod=1 if needs_fmod else fmod, **options)


def _mod(sample: Sample) -> list[Array]:
    a, b = sample.operands
    if is_float(a.dtype):
        a, b = a.astype(np.float64), b.astype(np.float64)
    elif not b.all():
        raise UndefinedError
    return [np.asarray((np.fmod if sample.settings["fmod"] else np.mod)(a, b))]


def _pow_sweep(draw: Draw) -> Sample:
    """Exponents are whole in every other draw, as a negative base needs, and always for an integer base."""
    first, second, attributes = binary_shapes(draw)
    exponent: Array
    if is_integer(dtype(draw.element())):
        base, exponent = draw.array(0, first, -10, 10, special=False), draw.rng.randint(0, 10, second)
    elif draw.number % 2:
        base, exponent = draw.array(0, first, 0, 8), draw.rng.uniform(-4, 4, second)
    else:
        base, exponent = draw.array(0, first), draw.rng.randint(-3, 6, second)
    return draw.node(base, draw.cast(1, exponent), **attributes)


@hard_sweep(
    **pointwise_sweeps.BROADCASTS,
    exponent=(2, 3, 0.5, -1, 0, "whole", "fractions"),
    values=("ordinary", "limits", Apart("nan")),
)
def _hard_pow_sweep(draw: HardDraw, exponent: float | str, values: str, **broadcast: Any) -> Sample:
    """Kernels have a path for each of the common exponents. An integer base is as large as its power allows."""
    first, second, attributes = pointwise_sweeps.operand_shapes(draw, **broadcast)
    base = draw.values(0, first, values)
    powers = draw.rng.uniform(-4, 6, second) if isinstance(exponent, str) else np.full(second, exponent)
    if is_integer(base.dtype):
        powers = np.ceil(abs(powers))
        reach = int(0.99 * float(limits(base.dtype).max) ** (1 / powers.max(initial=1)))
        base = np.asarray(np.fmod(base, np.array(reach, base.dtype)))
    elif exponent == "whole" or is_integer(dtype(draw.element(1))):
        powers = np.ceil(powers)
    return draw.node(base, draw.cast(1, powers), **attributes)


def _pow(sample: Sample) -> list[Array]:
    """An integer's power is defined where it is whole. ONNX's reference takes some pairs of types through a double."""
    base, exponent = binary_operands(sample)
    real = exponent.astype(np.float64)
    if is_float(base.dtype):
        # For a single exponent of 0.5, `**` takes a square root, which differs from C's pow at minus infinity.
        return [np.asarray(np.float_power(base.astype(np.float64), real))]
    if not np.isin(real, range(8 * base.itemsize)).all():
        raise UndefinedError
    return [as_integers(base.astype(object) ** real.astype(int).astype(object), base.dtype)]


def _prelu_sweep(draw: Draw) -> Sample:
    shape = draw.shape()
    slopes = draw.broadcastable(shape) if draw.version >= _SLOPE_BROADCASTS_SINCE else draw.choice((1,), shape[1:2])
    x = draw.array(0, shape, special=is_float(dtype(draw.element())))
    return draw.node(x, draw.array(1, slopes, -2, 2, special=False))


@hard_sweep(**pointwise_sweeps.BROADCASTS | {"swapped": (False,)}, values=("ordinary", "limits", "wide", "nan"))
def _hard_prelu_sweep(draw: HardDraw, values: str, **broadcast: Any) -> Sample:
    if draw.version < _SLOPE_BROADCASTS_SINCE:
        return _prelu_sweep(draw)
    first, second = pointwise_sweeps.broadcast_shapes(draw, **broadcast)
    x, slope = draw.values(0, np.broadcast_shapes(first, second), values), draw.uniform(1, second)
    pointwise_sweeps.without_overflow(lambda x, slope: np.minimum(x, 0, dtype=object) * slope, x, slope)
    return draw.node(x, slope)


def _prelu(sample: Sample) -> list[Array]:
    """Before it broadcast, a list of slopes had one for each channel."""
    x, slope = sample.operands
    if sample.schema.version < _SLOPE_BROADCASTS_SINCE and (slope.size == 1 or slope.shape == x.shape[1:2]):
        slope = slope.reshape(() if slope.size == 1 else (slope.size, *[1] * (x.ndim - 2)))
    exact = np.float64 if is_float(x.dtype) else object
    y = np.where(x < 0, np.asarray(x.astype(exact) * slope.astype(exact), exact), x.astype(exact))
    return [y if is_float(x.dtype) else as_integers(y, x.dtype)]


_pow_case = partial(edge_case, "Pow", 15)
_LEAST = array("int32", [-(2**31)] * 2)

OPINFOS = [
    OpInfo(
        "Mod",
        reference=_mod,
        accuracy=Accuracy.EXACT,
        sweep=_mod_sweep,
        hard_sweep=_hard_mod_sweep,
        draws=4,
        edge_cases=[
            edge_case("Mod", 13, "quotient_overflows", [_LEAST, array("int32", [-1, 3])], array("int32", [0, 1]))
        ],
        workloads=[
            elementwise_workload(
                "Mod",
                Tensor("int16", SQUARE, -30000, 30000),
                Tensor("int16", (8192,), 1, 999, seed=1),
                torch=lambda torch: torch.remainder,
            )
        ],
    ),
    OpInfo(
        "Pow",
        reference=_pow,
        accuracy=exact_for_integers(Accuracy.ELEMENTWISE),
        sweep=_pow_sweep,
        hard_sweep=_hard_pow_sweep,
        draws=3,
        # A kernel that goes through a double's `pow` and truncates is one short wherever that rounds down.
        edge_cases=[
            _pow_case("small_integers", [int64s(range(-10, 11))[:, None], int64s(range(10))]),
            _pow_case("powers_of_two", [int64s(2), int64s(range(63))], int64s([2**n for n in range(63)])),
            _pow_case("beyond_double", [int64s([3, -7]), int64s([39, 21])], int64s([3**39, (-7) ** 21])),
        ],
        workloads=[
            elementwise_workload(
                "Pow",
                Tensor("int64", (4096, 4096), -10, 10),
                Tensor("int64", (4096, 4096), 0, 15, seed=1),
                torch=lambda torch: torch.pow,
            ),
            elementwise_workload(
                "Pow",
                Tensor("float16", SQUARE, 0.1, 8),
                Tensor("float16", (8192,), -3, 3, seed=1),
                torch=lambda torch: torch.pow,
            ),
        ],
    ),
    OpInfo(
        "PRelu",
        reference=_prelu,
        accuracy=exact_for_integers(Accuracy.ELEMENTWISE),
        sweep=_prelu_sweep,
        hard_sweep=_hard_prelu_sweep,
        draws=5,
        workloads=[
            elementwise_workload(
                "PRelu",
                Tensor("bfloat16", (64, 64, 56, 56)),
                Tensor("bfloat16", (64, 1, 1), 0, 1, seed=1),
                torch=lambda torch: lambda x, slope: torch.prelu(x, slope.view(-1)),
            )
        ],
    ),
]
