"""Hardmax."""

import math

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, edge, floats
from opgap.conformance.values import Array

_NEGATIVE_AXES_SINCE, _ONE_AXIS_SINCE = 11, 13
_LONG = {6: ((2, 70001), 1), 7: ((1, 1300, 24), 1)}
"""By draw: lines that a GPU kernel is likely to cut into parts."""


def _sweep(draw: Draw) -> Sample:
    shape = draw.shape(1)
    axis: int | None = draw.axis(len(shape), negative=draw.version >= _NEGATIVE_AXES_SINCE)
    shape, axis = _LONG.get(draw.number, (shape, draw.choice(axis, axis, None) if len(shape) > 1 else axis))
    x = draw.array(0, shape)
    # Whole numbers make ties. The specification does not order NaN.
    wide = np.nan_to_num(x.astype(np.float64), nan=0, posinf=np.inf, neginf=-np.inf)
    return draw.node(draw.typed(0, np.rint(wide) if draw.number % 2 else wide), axis=axis)


def _reference(sample: Sample) -> list[Array]:
    """ONNX's does not flatten before version 13."""
    (x,) = sample.arguments
    axis = sample.settings["axis"] % x.ndim
    if not x.size:
        return [x]
    inner = math.prod(x.shape[axis + 1 :]) if sample.schema.version >= _ONE_AXIS_SINCE else 1
    lines = x.astype(np.float64).reshape(math.prod(x.shape[:axis]), -1, inner)
    is_first = np.arange(lines.shape[1])[:, None] == lines.argmax(1, keepdims=True)
    return [is_first.astype(np.float64).reshape(x.shape)]


_CUBE = floats([[[1, 4], [3, 2]]])
_EDGES = (
    edge("Hardmax", 11, "flattens", [_CUBE], floats([[[0, 1], [0, 0]]]), axis=1),
    edge("Hardmax", 13, "keeps_axes", [_CUBE], floats([[[0, 1], [1, 0]]]), axis=1),
    edge("Hardmax", 13, "minus_infinity", [floats([[-np.inf] * 3])], floats([[1, 0, 0]])),
    edge("Hardmax", 13, "equal_zeros", [floats([[-1, -0.0, 0]])], floats([[0, 1, 0]])),
)

SUITES = {"Hardmax": Suite(_sweep, 8, _EDGES, _reference, Accuracy.EXACT)}
