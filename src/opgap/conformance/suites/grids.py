"""EyeLike and AffineGrid, whose outputs follow from positions."""

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, longs
from opgap.conformance.values import Array, code


def _eye_sweep(draw: Draw) -> Sample:
    shape = draw.shape(2, 2)
    follows = draw.types["T1"] == draw.types["T2"] and draw.choice(True, False)
    k = draw.choice(None, 1, -1, draw.integer(-shape[0] - 1, shape[1] + 1))
    return draw.node(draw.array(0, shape), k=k, dtype=None if follows else code(draw.types["T2"]))


def _eye(sample: Sample) -> list[Array]:
    rows, columns = np.indices(sample.arguments[0].shape)
    return [(columns - rows == sample.settings["k"]).astype(np.float64)]


def _grid_sweep(draw: Draw) -> Sample:
    rank = draw.choice(2, 3)
    lengths = draw.shape(rank, rank, empty=False)
    batch = 0 if draw.number == 3 else draw.integer(1, 3)
    theta = draw.array(0, (batch, rank, rank + 1), -2, 2, edges=False)
    return draw.node(theta, longs([batch, draw.integer(1, 3), *lengths]), align_corners=draw.maybe(1))


def _grid(sample: Sample) -> list[Array]:
    """A single pixel lies at 0, even with aligned corners."""
    theta, size = sample.arguments
    ends = [1 - (n == 1 or not sample.settings["align_corners"]) / n for n in size[2:]]
    mesh = np.meshgrid(*(np.linspace(-end, end, n) for end, n in zip(ends, size[2:], strict=True)), indexing="ij")
    points = np.stack([*reversed(mesh), np.ones(size[2:])], -1)
    return [np.einsum("nij,...j->n...i", theta.astype(np.float64), points)]


SUITES = {
    "AffineGrid": Suite(_grid_sweep, 8, (), _grid),
    "EyeLike": Suite(_eye_sweep, 4, (), _eye, Accuracy.COPY),
}
