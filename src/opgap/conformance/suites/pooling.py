"""MaxPool, LpPool and MaxUnpool."""

import math
from itertools import product
from typing import Any

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError, array, edge, floats, longs
from opgap.conformance.values import Array, is_integer, limits

_CEIL_DROPS_A_WINDOW_SINCE = 22


def _sweep(draw: Draw) -> Sample:
    """Images mostly. One draw has a wide window, one an empty batch, and one of MaxPool's has NaN."""
    rank, is_max = (2, 2, 1, 3, 2, 2, 2, 4)[draw.number], draw.schema.op == "MaxPool"
    kernel = [draw.integer(*((6, 9) if draw.number == 4 else (1, 5 if rank < 3 else 3))) for _ in range(rank)]
    strides = [draw.choice(1, 2, 2, 3, length) for length in kernel]
    auto_pad = draw.choice("SAME_UPPER", "SAME_LOWER", "VALID") if draw.number == 1 else None
    dilations = [draw.choice(1, 1, 2, 3) if "dilations" in draw.schema.attributes else 1 for _ in kernel]
    spans = [(length - 1) * dilation + 1 for length, dilation in zip(kernel, dilations, strict=True)]
    shape = [0 if draw.number == 6 else draw.integer(1, 2), draw.integer(1, 3)]
    shape += [span + draw.integer(0, (90, 14, 4, 2)[rank - 1]) for span in spans]
    x = draw.array(0, shape, edges=is_max and draw.number == 5)
    if is_max and draw.number in (0, 3):  # Few values, so that maxima tie.
        x = draw.typed(0, draw.rng.randint(-3, 2, shape))
    rounds_up = draw.version >= _CEIL_DROPS_A_WINDOW_SINCE and not auto_pad
    return draw.node(
        x,
        outputs=draw.integer(1, len(draw.schema.outputs)),
        kernel_shape=kernel,
        strides=[min(pair) for pair in zip(strides, spans, strict=True)] if auto_pad else strides,
        dilations=dilations if max(dilations) > 1 else None,
        pads=None if auto_pad else [draw.integer(0, length // 2) for length in kernel * 2],
        auto_pad=auto_pad,
        ceil_mode=draw.maybe(1) if rounds_up else None,
        storage_order=draw.maybe(1) if rank < 4 else None,
        p=draw.choice(None, 1, 3, 1.5 if draw.version == 1 else 6),
    )


def _coordinates(settings: dict[str, Any], axis: int, length: int) -> Array:
    """Of each window's elements along a spatial axis."""
    kernel, rank = settings["kernel_shape"][axis], len(settings["kernel_shape"])
    stride, dilation = ((settings.get(name) or [1] * rank)[axis] for name in ("strides", "dilations"))
    before, after = (settings["pads"] or [0] * 2 * rank)[axis::rank]
    span = (kernel - 1) * dilation + 1
    if settings["auto_pad"].startswith("SAME"):
        count = math.ceil(length / stride)
        total = max((count - 1) * stride + span - length, 0)
        before = total // 2 if settings["auto_pad"] == "SAME_UPPER" else total - total // 2
    elif settings.get("ceil_mode") and settings["auto_pad"] == "NOTSET":
        count = math.ceil((length + before + after - span) / stride + 1)
        count -= (count - 1) * stride - before >= length
    else:
        count = math.floor((length + before + after - span) / stride + 1)
    return np.add.outer(np.arange(count) * stride - before, np.arange(kernel) * dilation)  # type: ignore[no-any-return]


def _windows(sample: Sample) -> Array:
    """For each output, the flat positions in the input of its window's elements. -1 is the padding."""
    x = sample.arguments[0]
    along = [_coordinates(sample.settings, axis, length) for axis, length in enumerate(x.shape[2:])]
    along = [np.where((each >= 0) & (each < n), each, -1) for each, n in zip(along, x.shape[2:], strict=True)]
    places = np.pad(np.arange(x.size).reshape(x.shape), [(0, 0)] * 2 + [(0, 1)] * len(along), constant_values=-1)
    return np.stack([places[..., *np.ix_(*tap)] for tap in product(*(each.T for each in along))], -1)


def _values(x: Array, places: Array, padding: float) -> Array:
    return np.append(x.astype(np.float64), padding)[places]


def _max_pool(sample: Sample) -> list[Array]:
    """Of equal maxima the first is chosen, and of NaNs the last."""
    x, places = sample.arguments[0], _windows(sample)
    values = _values(x, places, limits(x.dtype).min if is_integer(x.dtype) else -np.inf)
    if (places < 0).all(-1).any():
        raise UndefinedError
    largest = values.max(-1, keepdims=True)
    first = np.where((values == largest) & (places >= 0), places, x.size).min(-1)
    indices = np.where(first < x.size, first, np.where(np.isnan(values), places, -1).max(-1))
    if sample.settings.get("storage_order"):
        numbers = np.arange(x.size).reshape(*x.shape[:2], *x.shape[:1:-1])
        indices = numbers.transpose(0, 1, *range(x.ndim - 1, 1, -1)).ravel()[indices]
    return [largest[..., 0], indices][: len(sample.node.output)]


def _lp_pool(sample: Sample) -> list[Array]:
    p = sample.settings["p"]
    return [(abs(_values(sample.arguments[0], _windows(sample), 0)) ** p).sum(-1) ** (1 / p)]


def _unpooled_shape(shape: tuple[int, ...], kernel: list[int], strides: Any, pads: Any) -> tuple[int, ...]:
    cut = np.reshape(pads or [0] * 2 * len(kernel), (2, -1)).sum(0)
    return (*shape[:2], *map(int, (np.array(shape[2:]) - 1) * (strides or 1) + kernel - cut))


def _unpool_sweep(draw: Draw) -> Sample:
    rank = (2, 1, 3, 2)[draw.number]
    kernel = [draw.integer(2, 3) for _ in range(rank)]
    strides, pads = draw.maybe(kernel), draw.maybe([0] * rank + [1] * rank)
    lengths = [draw.integer(1, (300, 20, 5)[rank - 1]) for _ in kernel]
    x = draw.array(0, (0 if draw.number == 3 else draw.integer(1, 2), draw.integer(1, 3), *lengths))
    shape = _unpooled_shape(x.shape, kernel, strides, pads)
    given = draw.maybe((*shape[:2], *(length + draw.integer(0, 2) for length in shape[2:])))
    indices = longs(draw.rng.permutation(math.prod(given or shape))[: x.size]).reshape(x.shape)
    return draw.node(x, indices, longs(given) if given else None, kernel_shape=kernel, strides=strides, pads=pads)


def _max_unpool(sample: Sample) -> list[Array]:
    (x, indices, given), settings = sample.arguments, sample.settings
    inferred = _unpooled_shape(x.shape, settings["kernel_shape"], settings["strides"], settings["pads"])
    y = np.zeros(inferred if given is None else given, x.dtype)
    y.reshape(-1)[indices] = x
    return [y]


def _row(*values: float) -> Array:
    return floats([[values]])


_INF, _TINY = np.inf, 1e-45
_MAX_EDGES = [
    edge("MaxPool", 12, "minus_infinity", [_row(-_INF, -_INF)], _row(-_INF), longs([[[0]]]), kernel_shape=[2]),
    edge(
        "MaxPool",
        12,
        "index_of_zeros",
        [array("uint8", [[[0, 0, 0, 1]]])],
        array("uint8", [[[0, 1]]]),
        longs([[[0, 3]]]),
        kernel_shape=[2],
        strides=[2],
    ),
    edge("MaxPool", 12, "subnormal", [_row(0, _TINY)], _row(_TINY), longs([[[1]]]), kernel_shape=[2]),
    edge(
        "MaxPool",
        12,
        "same_dilated",
        [_row(1, 2, 3)],
        _row(2, 3, 2),
        kernel_shape=[2],
        dilations=[2],
        auto_pad="SAME_UPPER",
    ),
]
_LP_EDGES = [edge("LpPool", 18, "negative_values", [_row(-3, -4, -5)], _row(6), kernel_shape=[3], p=3)]

SUITES = {
    "LpPool": Suite(_sweep, 8, _LP_EDGES, _lp_pool),
    "MaxPool": Suite(_sweep, 8, _MAX_EDGES, _max_pool, Accuracy.EXACT),
    "MaxUnpool": Suite(_unpool_sweep, 4, (), _max_unpool, Accuracy.COPY),
}
