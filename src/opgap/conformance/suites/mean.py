"""Mean."""

import numpy as np

from opgap.conformance.samples import Sample
from opgap.conformance.suites.elementwise import broadcast_part
from opgap.conformance.suites.suite import Draw, Suite, array, edge, floats
from opgap.conformance.values import Array

_BROADCASTS_SINCE = 8
_COUNTS = (2, 3, 1, 4, 2, 9, 5, 17)


def _sweep(draw: Draw) -> Sample:
    shape, count = draw.shape(), _COUNTS[draw.number % len(_COUNTS)]
    shapes = [broadcast_part(draw, shape) if draw.version >= _BROADCASTS_SINCE else shape for _ in range(count)]
    # One input has the extremes, as the specification does not say whether a sum of two may overflow.
    extreme = draw.integer(0, count - 1)
    return draw.node(*(draw.array(0, own, edges=number == extreme) for number, own in enumerate(shapes)))


def _reference(sample: Sample) -> list[Array]:
    """ONNX's adds in place, so its first input cannot broadcast, and it rounds each sum."""
    return [np.asarray(sum(x.astype(np.float64) for x in sample.arguments) / len(sample.arguments))]


_LARGE = array("float16", [60000, -60000])
_EDGES = (
    edge("Mean", 13, "first_input_broadcasts", [floats([[2], [4]]), floats([0, 2])], floats([[1, 2], [2, 3]])),
    edge("Mean", 13, "sum_beyond_float16", [_LARGE] * 3, _LARGE),
)

SUITES = {"Mean": Suite(_sweep, len(_COUNTS), _EDGES, _reference)}
