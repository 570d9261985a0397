"""The references and the hard sweep of AveragePool, LpPool and MaxPool."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from opgap.audit.meaning import window_may_start_in_padding
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import Dispute, UndefinedError
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, is_integer, limits
from opgap.opinfo.sliding import BATCHES, WINDOWS, coordinates, coordinates_inside, draw_window, padding_of

CEIL_DROPS_A_WINDOW_SINCE = 22


@hard_sweep(**WINDOWS, batch=BATCHES, ceil_mode=(None, 1), values=("ordinary", "negative", "infinite"))
def _sweep(draw: HardDraw, batch: int, ceil_mode: int | None, values: str, outputs: int = 1, **options: Any) -> Sample:
    """With `auto_pad`, the text's formula ignores `ceil_mode` and onnx's inference does not, so they never meet."""
    lengths, attributes = draw_window(draw, **{name: options.pop(name) for name in WINDOWS})
    x = draw.values(0, (batch, draw.choice(1, 2, 3), *lengths), values)
    ceil_mode = None if attributes["auto_pad"] else ceil_mode
    return draw.node(x, outputs=min(outputs, len(draw.schema.outputs)), ceil_mode=ceil_mode, **attributes, **options)


# `ceil_mode` matters only where explicit pads and a stride leave the last window hanging over.
hard_pool_sweep = _sweep.also_with(
    ceil_mode=(1,),
    stride=("two", "three", "uneven"),
    padding=(None, "even", "end", "uneven"),
    window=("two", "three", "uneven"),
    rank=(1, 2, 3),
    batch=(1,),
    values=("negative",),
)


def drops_a_window_early(sample: Sample) -> bool:
    """Before version 22, onnx's shape inference counts a last window that holds no element of the input."""
    return sample.schema.version < CEIL_DROPS_A_WINDOW_SINCE and window_may_start_in_padding(sample.facts)


def _padding_has_a_result(sample: Sample) -> bool:
    """A window without any element has no maximum and no mean, so there the only answer is to drop it."""
    if not drops_a_window_early(sample) or sample.op == "LpPool":
        return drops_a_window_early(sample)
    end_pads = (sample.settings["pads"] or [])[len(sample.settings["kernel_shape"]) :]
    return bool(sample.settings["count_include_pad"] and any(end_pads))


WINDOW_OF_PADDING = Dispute(
    "only version 22 says that no window starts in the padding, and such a window has a sum", _padding_has_a_result
)


def average_pool(sample: Sample) -> list[Array]:
    """The part of a window that `ceil_mode` puts beyond the padding is never counted."""
    x, settings, counts = sample.operands[0], sample.settings, []
    for axis, length in enumerate(x.shape[2:]):
        before, after = padding_of(settings, axis, length) if settings.get("count_include_pad") else (0, 0)
        along = coordinates(settings, axis, length)
        counts.append(((along >= -before) & (along < length + after)).sum(1))
    if not all(each.all() for each in counts):
        raise UndefinedError
    return [_values(x, _windows(sample), 0).sum(-1) / reduce(np.multiply.outer, counts)]


def _windows(sample: Sample) -> Array:
    """Returns, for each output, the positions of its window's elements in the flat input. The padding is -1."""
    x = sample.operands[0]
    along = coordinates_inside(sample.settings, x.shape[2:])
    positions = np.pad(np.arange(x.size).reshape(x.shape), [(0, 0)] * 2 + [(0, 1)] * len(along), constant_values=-1)
    return np.stack([positions[..., *np.ix_(*tap)] for tap in product(*(each.T for each in along))], -1)


def _values(x: Array, positions: Array, padding: float) -> Array:
    return np.append(x.astype(np.float64), padding)[positions]


def max_pool(sample: Sample) -> list[Array]:
    """Of equal maxima the first is chosen, and of NaNs the last."""
    x, positions = sample.operands[0], _windows(sample)
    values = _values(x, positions, limits(x.dtype).min if is_integer(x.dtype) else -np.inf)
    if (positions < 0).all(-1).any():
        raise UndefinedError
    largest = values.max(-1, keepdims=True)
    first = np.where((values == largest) & (positions >= 0), positions, x.size).min(-1)
    indices = np.where(first < x.size, first, np.where(np.isnan(values), positions, -1).max(-1))
    if sample.settings.get("storage_order"):
        numbers = np.arange(x.size).reshape(*x.shape[:2], *x.shape[:1:-1])
        indices = numbers.transpose(0, 1, *range(x.ndim - 1, 1, -1)).ravel()[indices]
    return [largest[..., 0], indices][: len(sample.node.output)]


def lp_pool(sample: Sample) -> list[Array]:
    p = sample.settings["p"]
    return [(abs(_values(sample.operands[0], _windows(sample), 0)) ** p).sum(-1) ** (1 / p)]
