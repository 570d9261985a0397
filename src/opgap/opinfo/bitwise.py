"""These operators work on the bits of integers, or on bools."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.core.broadcasting import binary_operands
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, dtype

_ANY_AMOUNT_SINCE = 28


def _sweep(draw: Draw) -> Sample:
    """Every bit is random, so that the high ones of a wide type count too."""
    shape, kind = draw.shape(), dtype(draw.element())
    shapes = [shape, *(draw.broadcastable(shape) for _ in draw.schema.inputs[1:])]
    octets = [(own, draw.rng.randint(0, 256, math.prod(own) * kind.itemsize).astype("uint8")) for own in shapes]
    return draw.node(*(bits.view(kind).reshape(own) for own, bits in draw.choice(octets, octets[::-1])))


@hard_sweep(**pointwise_sweeps.BROADCASTS, direction=("LEFT", "RIGHT"), amounts=("inside", "around", "limits"))
def _shift_sweep(draw: HardDraw, direction: str, amounts: str, **broadcast: Any) -> Sample:
    """A processor takes the amount modulo the width. Older versions define no amount beyond the width."""
    first, second = pointwise_sweeps.broadcast_shapes(draw, **broadcast)
    x = draw.values(0, first, draw.choice("wide", "limits"))
    width = 8 * x.itemsize
    if amounts == "inside" or draw.version < _ANY_AMOUNT_SINCE:
        by = draw.uniform(1, second, 0, width - 1)
    else:
        by = draw.values(1, second) if amounts == "limits" else draw.uniform(1, second, -2, 2 * width)
    return draw.node(x, by, direction=direction)


def _shift(sample: Sample) -> list[Array]:
    """NumPy gives an amount that is negative or too large the result that version 28 does."""
    shift = np.left_shift if sample.settings["direction"] == "LEFT" else np.right_shift
    return [np.asarray(shift(*sample.operands))]


def _logical(compute: Callable[[Array, Array], Any], sample: Sample) -> list[Array]:
    return [np.asarray(compute(*binary_operands(sample)))]


_exact = partial(OpInfo, accuracy=Accuracy.EXACT)
_OF_BITS, _OF_BOOLS = (pointwise_sweeps.binary(values=one) for one in (("wide", "limits"), ("ordinary",)))

OPINFOS = [
    *(_exact(f"Bitwise{name}", sweep=_sweep, hard_sweep=_OF_BITS) for name in ("And", "Or", "Xor")),
    _exact("BitwiseNot", sweep=_sweep),
    _exact("BitShift", reference=_shift, hard_sweep=_shift_sweep),
    *(
        _exact(op, reference=partial(_logical, compute), hard_sweep=_OF_BOOLS)
        for op, compute in (("And", np.logical_and), ("Or", np.logical_or), ("Xor", np.logical_xor))
    ),
    _exact("Not", hard_sweep=pointwise_sweeps.function.with_options(values=("ordinary",), factor=(None,))),
]
