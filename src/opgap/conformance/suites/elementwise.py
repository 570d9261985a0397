"""Operators that map each element to one result."""

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite
from opgap.conformance.values import Array


def unary(draw: Draw) -> Sample:
    return draw.node(draw.array(0, draw.shape()))


def broadcast_part(draw: Draw, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape that broadcasts to `shape`, or that shape itself."""
    if draw.choice(True, False, False):
        return shape
    return tuple(draw.choice(1, length, length) for length in shape[draw.integer(0, len(shape)) :])


def _equal_sweep(draw: Draw) -> Sample:
    shape = draw.shape()
    if "broadcast" in draw.schema.attributes:
        start = draw.integer(0, len(shape))
        axis = draw.maybe(start) if start < len(shape) else None
        other = shape[start:] if axis is None else shape[start : draw.integer(start + 1, len(shape))]
        return draw.node(draw.array(0, shape, 0, 2), draw.array(1, other, 0, 2), broadcast=1, axis=axis)
    a = draw.array(0, broadcast_part(draw, shape))
    # Half of the pairs are equal, the NaNs and the limits among them.
    b = np.where(draw.rng.rand(*shape) < 0.5, a, draw.array(1, shape))
    return draw.node(*draw.choice((a, b), (b, a)))


def _equal(sample: Sample) -> list[Array]:
    a, b = sample.arguments
    if (axis := sample.settings.get("axis")) is not None:
        b = b.reshape(b.shape + (1,) * (a.ndim - axis - b.ndim))
    return [np.asarray(a == b)]


SUITES = {
    "Equal": Suite(_equal_sweep, reference=_equal, accuracy=Accuracy.EXACT),
    "Round": Suite(unary, 24, accuracy=Accuracy.COPY),
}
