"""These operators change or report a tensor's shape."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, int64s, ones
from opgap.opinfo.pointwise_sweeps import BROADCASTS, broadcast_shapes

_SHAPES = ("short", "deep", Apart("least"), Apart("empty"))


@hard_sweep(shape=_SHAPES, target=("stated", "inferred", "copied", "copied and inferred"), allowzero=(None, 1))
def _reshape_sweep(draw: HardDraw, shape: str, target: str, allowzero: int | None) -> Sample:
    """The axes after the first are shuffled, and two of them merged."""
    x, keeps_zero = draw.array(0, draw.lengths(shape)), allowzero and draw.has("allowzero")
    rest = draw.shuffled(x.shape[1:])
    wanted = [*x.shape[:1], math.prod(rest[:2]), *rest[2:]] if x.ndim else draw.choice([], [1, 1])
    if not x.size and not keeps_zero:  # A zero would copy the input's length, so it can stand only where that is 0.
        wanted = list(x.shape)
    if "copied" in target and x.ndim and not keeps_zero:
        wanted[0] = 0
    if "inferred" in target and len(wanted) > 1 and x.size:
        wanted[draw.integer(1, len(wanted) - 1)] = -1
    if "shape" in draw.schema.attributes:
        return draw.node(x, shape=wanted or [1])
    return draw.node(x, int64s(wanted), allowzero=allowzero)


def _reshape(sample: Sample) -> list[Array]:
    x, keeps_zero = sample.operands[0], sample.settings.get("allowzero")
    return [x.reshape([n if n or keeps_zero else x.shape[axis] for axis, n in enumerate(sample.argument("shape"))])]


@hard_sweep(shape=_SHAPES, axis=(None, "front", "inside", "back"))
def _flatten_sweep(draw: HardDraw, shape: str, axis: str | None) -> Sample:
    x = draw.array(0, draw.lengths(shape, 1 if axis is None else 0))
    cut = {"front": 0, "inside": draw.integer(0, x.ndim), "back": x.ndim}.get(axis or "")
    is_negative = cut is not None and cut < x.ndim and draw.version >= NEGATIVE_AXES_SINCE and draw.integer(0, 1)
    return draw.node(x, axis=cut - x.ndim if cut is not None and is_negative else cut)


def _flatten(sample: Sample) -> list[Array]:
    x, axis = sample.operands[0], sample.settings["axis"]
    return [x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))]


@hard_sweep(**BROADCASTS)
def _expand_sweep(draw: HardDraw, shape: str, pattern: str, swapped: bool) -> Sample:
    first, second = broadcast_shapes(draw, shape, pattern, swapped)
    return draw.node(draw.array(0, first), int64s(second))


def _expand(sample: Sample) -> list[Array]:
    x, shape = sample.operands
    return [np.broadcast_to(x, np.broadcast_shapes(x.shape, shape.tolist())).copy()]


@hard_sweep(shape=FEW_SHAPES)
def _whole_tensor_sweep(draw: HardDraw, shape: str) -> Sample:
    return draw.node(draw.array(0, draw.lengths(shape)))


@hard_sweep(start=(None, 1, -1, -9, 9), end=(None, 0, 2, -1, -9, 9))
def _shape_sweep(draw: HardDraw, **attributes: Any) -> Sample:
    return draw.node(draw.array(0, draw.lengths(draw.choice("short", "deep", "least", "empty"))), **attributes)


def _shape(sample: Sample) -> list[Array]:
    return [int64s(sample.operands[0].shape[sample.settings.get("start") : sample.settings.get("end")])]


_copy = partial(OpInfo, accuracy=Accuracy.COPY)

OPINFOS = [
    _copy("Constant"),
    _copy("Expand", reference=_expand, hard_sweep=_expand_sweep.for_copies()),
    _copy(
        "Flatten",
        reference=_flatten,
        hard_sweep=_flatten_sweep.for_copies(),
        edge_cases=[edge_case("Flatten", 13, "empty", [np.zeros((0, 2, 3, 3), np.float32)], ones(0, 18))],
    ),
    _copy("Identity", hard_sweep=_whole_tensor_sweep.for_copies()),
    _copy("Reshape", reference=_reshape, hard_sweep=_reshape_sweep.for_copies()),
    _copy("Shape", reference=_shape, hard_sweep=_shape_sweep.for_copies()),
    _copy(
        "Size",
        reference=lambda sample: [int64s(sample.operands[0].size)],
        hard_sweep=_whole_tensor_sweep.for_copies(),
        edge_cases=[edge_case("Size", 13, "strings", [array("string", ["a", "b"])], int64s(2))],
    ),
]
