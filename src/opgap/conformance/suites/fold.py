"""Col2Im."""

import math
from itertools import product
from typing import Any

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError, longs
from opgap.conformance.values import Array, is_float, is_integer, limits


def _sweep(draw: Draw) -> Sample:
    rank = (2, 2, 3, 2, 2, 2)[draw.number]
    block = np.array([draw.integer(1, 4 if rank < 3 else 2) for _ in range(rank)])
    strides = np.array([draw.choice(1, 1, 2, 3, length) for length in block])
    dilations = np.array([draw.choice(1, 1, 2, 3) for _ in block])
    pads = np.array([[draw.choice(0, 0, 1, 2) for _ in block] for _ in range(2)])
    spans = (block - 1) * dilations + 1
    image = spans + [draw.integer(0, 12 if rank < 3 else 3) for _ in block]
    count = math.prod((image + pads.sum(0) - spans) // strides + 1)
    shape = 0 if draw.number == 3 else draw.integer(1, 2), draw.integer(1, 3) * math.prod(block), count
    x = draw.array(0, shape, -7, 7, edges=False)
    x = np.rint(x) if x.dtype.kind == "c" else x  # Complex numbers are compared exactly.
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.ravel().tolist()}
    return draw.node(x, longs(image), longs(block), **attributes)


def _reference(sample: Sample) -> list[Array]:
    """Adds each element of the block to every place that it has in the padded image."""
    (x, image, block), settings = sample.arguments, sample.settings
    if x.dtype.kind == "O":
        raise UndefinedError
    strides, dilations = (np.array(settings[name] or [1] * len(image)) for name in ("strides", "dilations"))
    before, after = np.reshape(settings["pads"] or [0] * 2 * len(image), (2, -1))
    counts = (image + before + after - (block - 1) * dilations - 1) // strides + 1
    wide = np.float64 if is_float(x.dtype) else object if is_integer(x.dtype) else x.dtype
    columns = x.astype(wide).reshape(len(x), x.shape[1] // math.prod(block), *block, *counts)
    padded: Any = np.zeros((*columns.shape[:2], *(image + before + after)), wide)
    for element in product(*map(range, block)):
        starts = element * dilations
        padded[..., *map(slice, starts, starts + counts * strides, strides)] += columns[:, :, *element]
    y = padded[..., *map(slice, before, before + image)]
    if is_integer(x.dtype) and not ((y >= limits(x.dtype).min) & (y <= limits(x.dtype).max)).all():
        raise UndefinedError
    return [y]


def _accuracy(sample: Sample) -> Accuracy:
    return Accuracy.SUM if is_float(sample.arrays[0].dtype) else Accuracy.EXACT


SUITES = {"Col2Im": Suite(_sweep, 6, (), _reference, _accuracy)}
