"""These are the hard sweeps that the elementwise operators share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgap.opinfo.core.broadcasting import VARIADIC_BROADCASTS_SINCE, binary_shapes, lined_up
from opgap.opinfo.core.hard_draws import HardDraw, Shape
from opgap.opinfo.core.hard_sweeps import HardSweep, hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import UndefinedError
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, is_integer, limits

Formula = Callable[..., Any]

_VALUES = ("ordinary", "limits", "wide", Apart("nan"))
ONE_INPUT: dict[str, Any] = {
    "shape": ("under", "aligned", "over", "long", Apart("least"), Apart("empty")),
    "values": _VALUES,
}
_FACTORS = (None, 0.25, 3.0, -1.5)
BROADCASTS: dict[str, Any] = {
    "shape": ("short", "under", "over", "deep", Apart("least"), Apart("empty")),
    "pattern": ("same", "scalar", "ones", "row", "column", "outer", "mixed"),
    "swapped": (False, True),
}
"""These are the options of `broadcast_shapes`. A kernel has a loop for each pattern."""


def broadcast_shapes(draw: HardDraw, shape: str, pattern: str, swapped: bool) -> tuple[Shape, Shape]:
    first = draw.lengths(shape)
    column = (*first[:-1], 1)
    second = {"same": first, "scalar": (), "ones": (1,) * (len(first) + 1), "column": column}.get(pattern, first[-1:])
    if pattern == "outer":
        first = column
    elif pattern == "mixed":
        first, second = draw.broadcastable(first), draw.broadcastable(first)
    return (second, first) if swapped else (first, second)


def operand_shapes(draw: HardDraw, **broadcast: Any) -> tuple[Shape, Shape, dict[str, Any]]:
    """Returns two shapes, and the attributes that a version without NumPy's broadcasting needs for them."""
    return binary_shapes(draw) if draw.has("broadcast") else (*broadcast_shapes(draw, **broadcast), {})


def _float_attributes(draw: HardDraw, factor: float | None) -> dict[str, Any]:
    """The first takes the factor, and any other a value at random."""
    names = [name for name, one in draw.schema.attributes.items() if one.type == "float"]
    return {name: draw.choice(*_FACTORS) if position else factor for position, name in enumerate(names)}


@hard_sweep(**ONE_INPUT, factor=_FACTORS)
def function(draw: HardDraw, shape: str, values: str, factor: float | None, **attributes: Any) -> Sample:
    return draw.node(draw.values(0, draw.lengths(shape), values), **_float_attributes(draw, factor), **attributes)


@hard_sweep(**ONE_INPUT, factor=_FACTORS)
def gated(draw: HardDraw, shape: str, values: str, factor: float | None, **attributes: Any) -> Sample:
    """The input is multiplied by a function of itself, so an infinity may meet a zero. A second input is a factor."""
    x = draw.values(0, draw.lengths(shape), values)
    reach = float(limits(x.dtype).max) / 16
    factors = [draw.uniform(1, x.shape, -1, 1) for _ in draw.schema.inputs[1:]]
    x = draw.cast(0, x.astype(np.float64).clip(-reach, reach))
    return draw.node(x, *factors, **_float_attributes(draw, factor), **attributes)


def without_overflow(formula: Formula, *operands: Array) -> None:
    """Changes elements of the largest operand, until the formula's exact results fit an integer type."""
    largest = max(operands, key=np.size)
    if not is_integer(largest.dtype):
        return
    low, high = limits(largest.dtype).min, limits(largest.dtype).max
    for substitute in (1, high, 0, low, None):
        exact = np.asarray(formula(*(x.astype(object) for x in operands)), object)
        overflows = np.asarray((exact < low) | (exact > high), bool)
        if not overflows.any():
            return
        if substitute is not None:
            places = np.broadcast_to(np.arange(largest.size).reshape(largest.shape), overflows.shape)
            largest.reshape(-1)[places[overflows]] = substitute
    raise UndefinedError


def signed(formula: Formula) -> HardSweep:
    """Returns the sweep of a function that overflows for some integers."""

    def make(draw: HardDraw, shape: str, values: str) -> Sample:
        x = draw.values(0, draw.lengths(shape), values)
        without_overflow(formula, x)
        return draw.node(x)

    return HardSweep(make, ONE_INPUT)


def binary(formula: Formula | None = None, *, divides: bool = False, values: tuple[Any, ...] = _VALUES) -> HardSweep:
    """`formula` gives the exact results of integers, if those can overflow."""

    def make(draw: HardDraw, values: str, shape: str, pattern: str, swapped: bool, **attributes: Any) -> Sample:
        first, second, spelling = operand_shapes(draw, shape=shape, pattern=pattern, swapped=swapped)
        a, b = draw.values(0, first, values), draw.values(1, second, draw.choice(values, values, "ordinary"))
        if divides and is_integer(b.dtype):
            b[b == 0] = 3
        if formula:
            without_overflow(formula, a, lined_up(b, a.ndim, spelling.get("axis")))
        return draw.node(a, b, **spelling, **attributes)

    return HardSweep(make, {**BROADCASTS, "values": values})


def variadic(*values: Any) -> HardSweep:
    """A kernel takes another path for one input, for two, and for more than it has arguments for."""

    def make(draw: HardDraw, count: int, values: str, **broadcast: Any) -> Sample:
        shapes = broadcast_shapes(draw, **broadcast)
        if draw.version < VARIADIC_BROADCASTS_SINCE:
            shapes = (np.broadcast_shapes(*shapes),) * 2
        chosen = [*shapes, *(draw.choice(*shapes) for _ in range(count - 2))][:count]
        return draw.node(*(draw.values(0, own, values) for own in chosen))

    return HardSweep(make, {**BROADCASTS, "count": (1, 2, 3, 10), "values": values})
