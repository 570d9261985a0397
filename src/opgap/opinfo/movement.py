"""Squeeze and Unsqueeze remove and add axes of length 1."""

from functools import partial

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, int64s


def _squeeze_sweep(draw: Draw) -> Sample:
    shape = list(draw.shape(0, 3))
    rank = len(shape) + draw.integer(1, 2)
    axes = [int(axis) for axis in draw.rng.permutation(rank)[len(shape) :]]
    if draw.schema.op == "Squeeze":
        for axis in sorted(axes):
            shape.insert(axis, 1)
        axes = axes[: draw.integer(0, 2)]
    if draw.version >= NEGATIVE_AXES_SINCE:
        axes = [axis - draw.choice(0, rank) for axis in axes]
    as_input = int64s(axes) if axes and "axes" not in draw.schema.attributes else None
    return draw.node(draw.array(0, shape), as_input, axes=axes or None)


@hard_sweep(shape=("short", "deep", "scalar", Apart("empty")), axes=("first", "last", "several", None))
def _hard_sweep(draw: HardDraw, shape: str, axes: str | None) -> Sample:
    """The shape is the one without the axes. Only Squeeze can leave them unnamed."""
    kept = () if shape == "scalar" else draw.lengths(shape, 1, 5)
    rank = len(kept) + (1 if axes in ("first", "last") else draw.integer(2, 3))
    places = {"first": [0], "last": [rank - 1]}.get(axes or "", draw.shuffled(range(rank))[len(kept) :])
    x, named = draw.array(0, kept), [draw.spelled(place, rank) for place in places]
    if draw.schema.op == "Squeeze":
        x, named = np.expand_dims(x, places), named if axes else []
    as_input = int64s(named) if named and "axes" not in draw.schema.attributes else None
    return draw.node(x, as_input, axes=named or None)


def _squeeze(sample: Sample) -> list[Array]:
    """ONNX's reference applies the axes one by one, in the order given."""
    x, given = sample.operands[0], sample.settings.get("axes", sample.operands[-1])
    axes = None if given is None else tuple(map(int, np.ravel(given)))
    return [np.squeeze(x, axes) if sample.schema.op == "Squeeze" else np.expand_dims(x, axes or ())]


_copy = partial(OpInfo, accuracy=Accuracy.COPY, hard_sweep=_hard_sweep.for_copies())

_COLUMN = floats([[[1], [2]]])
_EMPTY_AXES = Dispute(
    "the specification is silent, and ONNX Runtime squeezes every axis",
    lambda s: len(s.inputs) > 1 and not s.operands[1].size,
)

OPINFOS = [
    _copy(
        "Squeeze",
        reference=_squeeze,
        disputes=[_EMPTY_AXES],
        sweep=_squeeze_sweep,
        draws=5,
        edge_cases=[
            edge_case("Squeeze", 13, "omitted_axes", [_COLUMN, None], _COLUMN.reshape(2)),
            edge_case("Squeeze", 13, "empty_axes", [_COLUMN, int64s([])], _COLUMN),
        ],
    ),
    _copy(
        "Unsqueeze",
        reference=_squeeze,
        sweep=_squeeze_sweep,
        draws=5,
        edge_cases=[edge_case("Unsqueeze", 11, "unsorted_axes", [np.ones((2, 3))], np.ones((1, 1, 2, 3)), axes=[1, 0])],
    ),
]
