"""Pad."""

from typing import Any

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError, edge, floats, longs
from opgap.conformance.values import Array

_WRAP_SINCE = 19


def _sweep(draw: Draw) -> Sample:
    """The modes in turn. The last two draws also crop, and pad by more than the length."""
    modes = ("constant", "edge", "reflect", "wrap")[: 3 + (draw.version >= _WRAP_SINCE)]
    is_extreme = draw.number >= 4
    mode = draw.choice(*modes) if is_extreme else modes[draw.number % len(modes)]
    shape = [draw.integer(2, 5) for _ in range(draw.integer(0, 3))] + [draw.choice(2, 3, 16, 21, 67)]
    if mode == "constant" and draw.choice(True, False, False, False):
        shape[draw.axis(len(shape))] = 0
    named = len(draw.schema.inputs) > 3 and draw.choice(True, False)
    axes = draw.rng.permutation(len(shape))[: draw.integer(1, len(shape))] if named else np.arange(len(shape))

    def ends(length: int) -> list[int]:
        least = -(max(length - 1, 0) // 2) if is_extreme and draw.version > 1 else 0
        most = min(3 * length, 12) if is_extreme else min(max(length - 1, 1), 5)
        return [draw.integer(least, most), draw.integer(least, most)] if draw.choice(True, True, False) else [0, 0]

    pads = np.transpose([ends(shape[axis]) for axis in axes]).ravel().tolist()
    x = draw.array(0, shape)
    if len(draw.schema.inputs) == 1:
        return draw.node(x, mode=mode, pads=pads, paddings=pads, value=draw.maybe(-1.5))
    value = draw.maybe(draw.array(0, (), edges=False)) if mode == "constant" else None
    given = np.array([axis - draw.choice(0, len(shape)) for axis in axes], draw.element(3)) if named else None
    return draw.node(x, longs(pads), value, given, mode=mode)


def _by_name(sample: Sample) -> dict[str, Any]:
    """The inputs that are present, and the attributes, which some of them once were."""
    inputs = zip(sample.schema.inputs, sample.arguments, strict=True)
    return sample.settings | {one.name: value for one, value in inputs if value is not None}


def pads_by_axis(sample: Sample) -> Array:
    """A row for each axis of the data, with the pads before and after."""
    given, ends = _by_name(sample), np.zeros((sample.arrays[0].ndim, 2), np.int64)
    ends[given.get("axes", slice(None))] = np.reshape(given.get("pads", given.get("paddings", ())), (2, -1)).T
    return ends


def _reference(sample: Sample) -> list[Array]:
    """Negative pads crop first. The places of the elements are padded, so that every type is treated alike."""
    x, value = sample.arrays[0], _by_name(sample).get("constant_value")
    settings, ends = sample.settings, pads_by_axis(sample)
    if value is None:
        if x.dtype.name == "float8_e8m0fnu" and settings["mode"] == "constant":  # It has no zero.
            raise UndefinedError
        value = np.array("" if x.dtype.kind == "O" else settings.get("value", 0)).astype(x.dtype)
    places: Any = np.arange(1, x.size + 1).reshape(x.shape)
    kept = places[*(slice(-min(a, 0), max(n + min(b, 0), 0)) for n, (a, b) in zip(x.shape, ends, strict=True))]
    if (ends.clip(max=0).sum(1) < np.negative(x.shape)).any():  # The crop eats into the other end's pad.
        return [np.full(x.shape + ends.sum(1), value.ravel()[0], x.dtype)]
    return [np.concatenate([value.ravel(), x.ravel()])[np.pad(kept, ends.clip(0), settings["mode"])]]


def _row(name: str, mode: str, pads: list[int], y: list[int]) -> Sample:
    return edge("Pad", 19, name, [floats([1, 2, 3, 4]), longs(pads)], floats(y), mode=mode)


_EDGES = [
    _row("wrap_longer_than_the_input", "wrap", [6, 5], [3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1]),
    _row("wrap_after_cropping", "wrap", [-1, 2], [2, 3, 4, 2, 3]),
    _row("reflect_after_cropping", "reflect", [2, -1], [3, 2, 1, 2, 3]),
    _row("crop_to_nothing", "constant", [-1, -3], []),
]

SUITES = {"Pad": Suite(_sweep, 6, _EDGES, _reference, Accuracy.COPY)}
