"""Squeeze and Unsqueeze."""

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, edge, floats, longs
from opgap.conformance.values import Array

_NEGATIVE_AXES_SINCE = 11


def _sweep(draw: Draw) -> Sample:
    shape = list(draw.shape(0, 3))
    rank = len(shape) + draw.integer(1, 2)
    axes = [int(axis) for axis in draw.rng.permutation(rank)[len(shape) :]]
    if draw.schema.op == "Squeeze":
        for axis in sorted(axes):
            shape.insert(axis, 1)
        axes = axes[: draw.integer(0, 2)]
    if draw.version >= _NEGATIVE_AXES_SINCE:
        axes = [axis - draw.choice(0, rank) for axis in axes]
    as_input = longs(axes) if axes and "axes" not in draw.schema.attributes else None
    return draw.node(draw.array(0, shape), as_input, axes=axes or None)


def _reference(sample: Sample) -> list[Array]:
    """ONNX's applies the axes one by one, in the order given."""
    x, given = sample.arguments[0], sample.settings.get("axes", sample.arguments[-1])
    axes = None if given is None else tuple(map(int, np.ravel(given)))
    return [np.squeeze(x, axes) if sample.schema.op == "Squeeze" else np.expand_dims(x, axes or ())]


_COLUMN = floats([[[1], [2]]])
_EDGES = {
    "Squeeze": [
        edge("Squeeze", 13, "omitted_axes", [_COLUMN, None], _COLUMN.reshape(2)),
        edge("Squeeze", 13, "empty_axes", [_COLUMN, longs([])], _COLUMN),
    ],
    "Unsqueeze": [edge("Unsqueeze", 11, "unsorted_axes", [np.ones((2, 3))], np.ones((1, 1, 2, 3)), axes=[1, 0])],
}

SUITES = {op: Suite(_sweep, 5, edges, _reference, Accuracy.COPY) for op, edges in _EDGES.items()}
