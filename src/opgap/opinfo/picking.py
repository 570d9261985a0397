"""These operators pick elements by index, by position or by rank."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, int64s, ones
from opgap.opinfo.indexing import signed_indices
from opgap.opinfo.lines import NAN_IS_UNORDERED
from opgap.opinfo.slicing import with_length, zeros_like
from opgap.opinfo.sliding import BATCHES


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), indices=((), (1,), (37,), (2, 3), Apart((2, 0))))
def _gather_sweep(draw: HardDraw, shape: str, axis: str | None, indices: tuple[int, ...]) -> Sample:
    lengths, along = draw.along(shape, axis or "first")
    length = lengths[along]
    positions = draw.rng.randint(0, length or 1, indices if length else (0,))
    x, named = draw.array(0, lengths), draw.spelled(along, len(lengths)) if axis else None
    return draw.node(x, signed_indices(draw, np.asarray(positions), length), axis=named)


def _gather(sample: Sample) -> list[Array]:
    x, indices = sample.operands
    return [np.asarray(x.take(indices, sample.settings["axis"]), x.dtype)]


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), count=(1, 3, 33, Apart(0)), is_smaller=(False, True))
def _elements_sweep(draw: HardDraw, shape: str, axis: str | None, count: int, is_smaller: bool) -> Sample:
    """The indices may be shorter than the data on the other axes."""
    lengths, along = draw.along(shape, axis or "first")
    others = tuple(draw.integer(min(length, 1), length) if is_smaller else length for length in lengths)
    positions = draw.rng.randint(0, lengths[along] or 1, with_length(others, along, count if lengths[along] else 0))
    x, named = draw.array(0, lengths), draw.spelled(along, len(lengths)) if axis else None
    return draw.node(x, signed_indices(draw, positions, lengths[along]), axis=named)


def _gather_elements(sample: Sample) -> list[Array]:
    x, indices = sample.operands
    selected = list(np.indices(indices.shape))
    selected[sample.settings["axis"]] = indices
    return [x[tuple(selected)]]


@hard_sweep(
    shape=FEW_SHAPES, k=(None, 0, 1, -2, 200, -200, 2**32 + 1, -(2**32) - 1, 2**63 - 1, -(2**63)), upper=(None, 0, 1)
)
def _trilu_sweep(draw: HardDraw, shape: str, k: int | None, upper: int | None) -> Sample:
    x = draw.array(0, draw.along(shape, draw.choice("middle", "last") if shape == "over" else "last", 2)[0])
    return draw.node(x, None if k is None else int64s(k), upper=upper)


def _trilu(sample: Sample) -> list[Array]:
    x, k = sample.operands
    diagonals, k = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None], 0 if k is None else k.item()
    return [np.where(diagonals >= k if sample.settings["upper"] else diagonals <= k, x, zeros_like(x, ()))]


@hard_sweep(shape=FEW_SHAPES, time_axis=(None, 0, 1), lengths=("whole", "some", "short"))
def _reverse_sweep(draw: HardDraw, shape: str, time_axis: int | None, lengths: str) -> Sample:
    x, time = draw.array(0, draw.along(shape, draw.choice("first", "last"), 2)[0]), time_axis or 0
    steps = x.shape[time]
    low, high = {"whole": (steps, steps), "some": (0, steps), "short": (0, min(steps, 1))}[lengths]
    counts = int64s(draw.rng.randint(low, high + 1, x.shape[1 - time]))
    return draw.node(x, counts, time_axis=time_axis, batch_axis=None if time_axis is None else 1 - time)


def _reverse_sequence(sample: Sample) -> list[Array]:
    y = sample.operands[0].copy()
    for sequence, length in zip(y.swapaxes(0, sample.settings["batch_axis"]), sample.operands[1], strict=True):
        sequence[:length] = sequence[:length][::-1].copy()
    return [y]


@hard_sweep(
    batch=BATCHES,
    axis=(None, 1, 2, -1),
    update=("one", "some", "all", Apart("none")),
    mode=(None, "linear", "circular"),
    has_indices=(False, True),
)
def _cache_sweep(draw: HardDraw, batch: int, axis: int | None, update: str, mode: str, has_indices: bool) -> Sample:
    shape = batch, *draw.lengths("short", 2, 3)
    along = (-2 if axis is None else axis) % len(shape)
    room = shape[along]
    count = {"one": 1, "some": draw.integer(1, room), "all": room, "none": 0}[update]
    starts = int64s(draw.rng.randint(0, (3 * room if mode == "circular" else room - count) + 1, batch))
    cache, new = draw.array(0, shape), draw.array(1, with_length(shape, along, count))
    return draw.node(cache, new, starts if has_indices else None, axis=axis, mode=mode)


def _tensor_scatter(sample: Sample) -> list[Array]:
    (cache, update, starts), axis = sample.operands, sample.settings["axis"]
    y = cache.copy()
    for number, (lines, new) in enumerate(zip(y.swapaxes(1, axis), update.swapaxes(1, axis), strict=True)):
        lines[(np.arange(len(new)) + (0 if starts is None else starts[number])) % len(lines)] = new
    return [y]


@hard_sweep(
    shape=SHAPES,
    axis=(*AXES, None),
    k=("one", "few", "half", "all"),
    values=("ties", "limits", "offset", "wide", Apart("nan")),
    largest=(None, 0, 1),
    sorted=(None, 0, 1),
)
def _top_k_sweep(draw: HardDraw, shape: str, axis: str | None, k: str, values: str, **attributes: Any) -> Sample:
    """A kernel chooses among a scan, a heap and a sort by the share of the line that it keeps."""
    lengths, along = draw.along(shape, axis or "last")
    if not lengths[along]:
        lengths, along = (0, *with_length(lengths, along, 3)), along + 1
    count = {"one": 1, "few": min(3, lengths[along]), "half": (lengths[along] + 1) // 2, "all": lengths[along]}[k]
    x, as_input = draw.values(0, lengths, values), int64s([count]) if draw.has("K") else None
    named = draw.spelled(along, len(lengths)) if axis else None
    return draw.node(x, as_input, outputs=2, k=count, axis=named, **attributes)


def _top_k(sample: Sample) -> list[Array]:
    """The values are replaced by their ranks, which can be negated in any type."""
    x, axis = sample.operands[0], sample.settings["axis"]
    count = sample.settings.get("k") or sample.operands[1].item()
    ranks = np.unique(x if x.dtype.kind in "iu" else x.astype(np.float64), return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if sample.settings.get("largest", 1) else ranks, axis, "stable").take(range(count), axis)
    return [np.take_along_axis(x, order, axis), order]


def _by_index_if_unsorted(sample: Sample, outputs: Sequence[Array]) -> Sequence[Array]:
    if sample.settings.get("sorted", 1):
        return outputs
    order = outputs[1].argsort(sample.settings["axis"])
    return [np.take_along_axis(one, order, sample.settings["axis"]) for one in outputs]


_copy = partial(OpInfo, accuracy=Accuracy.COPY)

OPINFOS = [
    _copy("Gather", reference=_gather, hard_sweep=_gather_sweep.for_copies()),
    _copy("GatherElements", reference=_gather_elements, hard_sweep=_elements_sweep.for_copies()),
    _copy("ReverseSequence", reference=_reverse_sequence, hard_sweep=_reverse_sweep.for_copies()),
    _copy("TensorScatter", reference=_tensor_scatter, hard_sweep=_cache_sweep.for_copies()),
    _copy("Trilu", reference=_trilu, hard_sweep=_trilu_sweep.for_copies()),
    OpInfo(
        "TopK",
        reference=_top_k,
        accuracy=Accuracy.EXACT,
        in_order=_by_index_if_unsorted,
        disputes=[NAN_IS_UNORDERED],
        hard_sweep=_top_k_sweep,
        edge_cases=[edge_case("TopK", 11, "empty_batch", [ones(0, 4), int64s([2])], ones(0, 2), int64s(ones(0, 2)))],
    ),
]
