"""These operators cut a tensor along its axes, or join such parts."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, dtype, int64s, limits

_CLAMPING_DEFINED_SINCE = 13


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return *shape[:axis], length, *shape[axis + 1 :]


def parts_of(draw: HardDraw, length: int, count: int) -> list[int]:
    """Returns lengths, which may be 0, that add up to `length`."""
    return list(map(int, np.diff([0, *sorted(draw.rng.randint(0, length + 1, count - 1)), length])))


@hard_sweep(shape=FEW_SHAPES, axis=AXES, count=(1, 2, 3, 40), lengths=("equal", "uneven", "some empty"))
def _concat_sweep(draw: HardDraw, shape: str, axis: str, count: int, lengths: str) -> Sample:
    first, along = draw.along(shape, axis)
    others = {"uneven": (1, 2, 5), "some empty": (0, 0, 3)}.get(lengths, first[along : along + 1])
    shapes = [first, *(with_length(first, along, draw.choice(*others)) for _ in range(count - 1))]
    inputs = (draw.array(0, shapes[number]) for number in draw.shuffled(range(count)))
    return draw.node(*inputs, axis=draw.spelled(along, len(first)))


def _concat(sample: Sample) -> list[Array]:
    axis = sample.settings["axis"]
    return [np.concatenate(sample.operands, 1 if axis is None else axis)]


@hard_sweep(shape=FEW_SHAPES, axis=AXES, count=(1, 2, 3, 35), parts=("equal", "listed", "last smaller"))
def _split_sweep(draw: HardDraw, shape: str, axis: str, count: int, parts: str) -> Sample:
    lengths, along = draw.along(shape, axis)
    split = parts_of(draw, lengths[along], count) if parts == "listed" else None
    if split is None:
        each = min(lengths[along], 9)
        short = draw.integer(0, min(each, count) - 1) if each and parts != "equal" and draw.has("num_outputs") else 0
        lengths = with_length(lengths, along, each * count - short)
    as_input = int64s(split) if split and "split" not in draw.schema.attributes else None
    attributes = {"axis": draw.spelled(along, len(lengths)), "split": split, "num_outputs": None if split else count}
    return draw.node(draw.array(0, lengths), as_input, outputs=count, **attributes)


def _split(sample: Sample) -> list[Array]:
    x, split, axis = sample.operands[0], sample.argument("split"), sample.settings["axis"] or 0
    count = len(sample.node.output)
    lengths = [math.ceil(x.shape[axis] / count)] * count if split is None else list(map(int, split))
    return np.split(x, np.cumsum(lengths[:-1], dtype=int), axis)


@hard_sweep(
    shape=FEW_SHAPES,
    axes=(None, "one", "some", "all"),
    steps=(None, "ones", "forward", "backward", "reversed", "huge"),
    bounds=("inside", "negative", "beyond", "open", Apart("any")),
)
def _slice_sweep(draw: HardDraw, shape: str, axes: str | None, steps: str | None, bounds: str) -> Sample:
    x, has_steps = draw.array(0, draw.lengths(shape, 1)), draw.has("steps")
    chosen = {"one": [draw.axis(x.ndim, negative=False)], "some": draw.some_axes(x.ndim)}
    along = chosen.get(axes or "", draw.shuffled(range(x.ndim)) if axes else list(range(x.ndim)))
    info = limits(dtype(draw.element(1) if has_steps else "int64"))
    kinds = {"forward": (2, 3), "backward": (-2, -3, -1, 1), "reversed": (-1,), "huge": (info.max, -info.max, 1)}
    rows = []
    for length in (x.shape[axis] for axis in along):
        step = draw.choice(*kinds.get(steps or "", (1,))) if has_steps else 1
        start, end = draw.integer(0, max(length - 1, 0) // 2), draw.integer((length + 1) // 2, length)
        start, end = (start, end) if step > 0 else (max(end - 1, 0), draw.integer(0, start))
        if bounds == "negative":
            start, end = start - length, end - length if end < length else end
        elif bounds in ("open", "beyond"):
            far = length + 3 if bounds == "beyond" else info.max
            start, end = (start, far) if step > 0 else (far, -far - 1)
        elif bounds == "any" and draw.version >= _CLAMPING_DEFINED_SINCE:
            start, end = (draw.choice(0, -1, length, -length - 2, info.min, info.max) for _ in range(2))
        rows.append((start, end, step))
    starts, ends, strides = map(list, zip(*rows, strict=True))
    named = [draw.spelled(axis, x.ndim) for axis in along] if axes else None
    if not has_steps:
        return draw.node(x, starts=starts, ends=ends, axes=named)
    given = (starts, ends, named, strides if steps else None)
    return draw.node(x, *(None if one is None else np.array(one, dtype(draw.element(1))) for one in given))


def _slice(sample: Sample) -> list[Array]:
    """Unlike NumPy, the specification clamps a start before the first element to it, when it steps backward."""
    y, (starts, ends, axes, steps) = sample.operands[0], map(sample.argument, ("starts", "ends", "axes", "steps"))
    axes, steps = range(len(starts)) if axes is None else axes, [1] * len(starts) if steps is None else steps
    for axis, *bounds, step in zip(*(map(int, one) for one in (axes, starts, ends, steps)), strict=True):
        length = y.shape[axis]
        start, end = (bound + length if bound < 0 else bound for bound in bounds)
        last = length if step > 0 else length - 1
        taken = range(min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last), step)
        y = y.take(int64s(taken), axis)
    return [y]


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), condition=("some", "all", "none", "shorter", Apart("empty")))
def _compress_sweep(draw: HardDraw, shape: str, axis: str | None, condition: str) -> Sample:
    lengths, along = draw.along(shape, axis or "last")
    length = lengths[along] if axis else math.prod(lengths)
    length = {"shorter": (length + 1) // 2, "empty": 0}.get(condition, length)
    is_kept = draw.rng.uniform(size=length) < {"all": 1, "none": 0}.get(condition, 0.6)
    return draw.node(draw.array(0, lengths), is_kept, axis=draw.spelled(along, len(lengths)) if axis else None)


@hard_sweep(shape=FEW_SHAPES, names_axes=(False, True), change=("crop", "pad", "both"))
def _center_sweep(draw: HardDraw, shape: str, names_axes: bool, change: str) -> Sample:
    x = draw.array(0, draw.lengths(shape, 1, 5))
    axes = draw.some_axes(x.ndim) if names_axes else list(range(x.ndim))
    low, high = {"crop": (-3, 0), "pad": (0, 3), "both": (-3, 3)}[change]
    wanted = draw.cast(1, [max(x.shape[axis] + draw.integer(low, high), 1) for axis in axes])
    return draw.node(x, wanted, axes=[draw.spelled(axis, x.ndim) for axis in axes] if names_axes else None)


def _center_crop_pad(sample: Sample) -> list[Array]:
    x, wanted = sample.operands
    shape = np.array(x.shape)
    shape[sample.settings["axes"] or slice(None)] = wanted

    def middle(lengths: Any) -> tuple[slice, ...]:
        common = np.minimum(shape, x.shape)
        return tuple(map(slice, (lengths - common) // 2, (lengths - common) // 2 + common))

    y = zeros_like(x, tuple(shape))
    y[middle(shape)] = x[middle(x.shape)]
    return [y]


def zeros_like(x: Array, shape: tuple[int, ...]) -> Array:
    return np.full(shape, "" if x.dtype == object else 0, x.dtype)


_copy = partial(OpInfo, accuracy=Accuracy.COPY)

OPINFOS = [
    _copy("CenterCropPad", reference=_center_crop_pad, hard_sweep=_center_sweep.for_copies()),
    _copy(
        "Compress",
        reference=lambda sample: [sample.operands[0].compress(sample.operands[1], sample.settings["axis"])],
        hard_sweep=_compress_sweep.for_copies(),
    ),
    _copy("Concat", reference=_concat, hard_sweep=_concat_sweep.for_copies()),
    _copy("Slice", reference=_slice, hard_sweep=_slice_sweep.for_copies()),
    _copy("Split", reference=_split, hard_sweep=_split_sweep.for_copies()),
]
