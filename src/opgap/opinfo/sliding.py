"""Pools and convolutions slide a window over their input. This module says where it goes, and draws such windows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.values import Array

WINDOWS: dict[str, Any] = {
    "padding": (None, "even", "start", "end", "uneven", "SAME_UPPER", "SAME_LOWER", "VALID"),
    "window": ("two", "three", "uneven", "whole", Apart("one")),
    "stride": (None, "one", "two", "uneven"),
    "dilated": (False, True),
    "rank": (1, 2, 2, 3, Apart(4)),
}
"""These are the options of `draw_window`. Images are listed twice, as kernels have most paths for them."""
BATCHES = (1, 2, Apart(0))


def spatial(settings: Mapping[str, Any], name: str, rank: int) -> list[int]:
    """Returns the strides or the dilations, with their default."""
    return list(settings.get(name) or [1] * rank)


def span_of(settings: Mapping[str, Any], axis: int) -> int:
    kernel = settings["kernel_shape"]
    return int((kernel[axis] - 1) * spatial(settings, "dilations", len(kernel))[axis] + 1)


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """Returns the pads before and after. An odd one goes to the end only for `SAME_UPPER`."""
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def padding_of(settings: Mapping[str, Any], axis: int, length: int) -> tuple[int, int]:
    rank = len(settings["kernel_shape"])
    if not settings.get("auto_pad", "").startswith("SAME"):
        before, after = (settings["pads"] or [0] * 2 * rank)[axis::rank]
        return before, after
    stride = spatial(settings, "strides", rank)[axis]
    total = (math.ceil(length / stride) - 1) * stride + span_of(settings, axis) - length
    return split_padding(max(total, 0), settings["auto_pad"])


def coordinates(settings: Mapping[str, Any], axis: int, length: int) -> Array:
    """Returns a row for each window along a spatial axis, with the coordinates of its elements."""
    kernel, rank = settings["kernel_shape"][axis], len(settings["kernel_shape"])
    stride, dilation = (spatial(settings, name, rank)[axis] for name in ("strides", "dilations"))
    before, after = padding_of(settings, axis, length)
    room = length + before + after - span_of(settings, axis)
    count = room // stride + 1
    if settings.get("ceil_mode") and settings["auto_pad"] == "NOTSET":
        count = math.ceil(room / stride + 1)
        if (count - 1) * stride - before >= length:  # The last window would start in the padding.
            count -= 1
    return np.asarray(np.add.outer(np.arange(count) * stride - before, np.arange(kernel) * dilation))


def draw_window(
    draw: HardDraw, rank: int, window: str, stride: str | None, dilated: bool, padding: str | None
) -> tuple[list[int], dict[str, Any]]:
    """Returns the lengths of the spatial axes, and the attributes of a window whose pads are shorter than itself."""
    sizes = {"one": 1, "two": 2, "three": 3}
    kernel = [sizes.get(window) or draw.integer(1 if axis else 2, 5 if rank < 3 else 3) for axis in range(rank)]
    dilations = (
        [draw.integer(1, 2) for _ in kernel[1:]] + [draw.integer(2, 3)] if dilated and draw.has("dilations") else None
    )
    spans = [span_of({"kernel_shape": kernel, "dilations": dilations}, axis) for axis in range(rank)]
    strides = [sizes.get(stride) or draw.integer(1, 4) for _ in kernel] if stride else None
    auto_pad = padding if padding and padding.isupper() else None
    if strides and auto_pad and auto_pad != "VALID":  # A longer stride would make the formula's padding negative.
        strides = [min(pair) for pair in zip(strides, spans, strict=True)]
    most, none = [length - 1 for length in kernel], [0] * rank
    pads = {
        "even": [length // 2 for length in kernel] * 2,
        "start": most + none,
        "end": none + most,
        "uneven": [draw.integer(0, one) for one in most * 2],
    }
    extra = [0 if window == "whole" else draw.integer(0, (40, 9, 3, 1)[rank - 1]) for _ in kernel]
    if window != "whole" and rank < 3 and draw.choice(True, False):
        extra[-1] = draw.choice(7, 8, 15, 16, 32)  # The row of outputs ends around a vector's width.
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "auto_pad": auto_pad}
    return [span + more for span, more in zip(spans, extra, strict=True)], attributes | {
        "pads": pads.get(padding or "")
    }


def coordinates_inside(settings: dict[str, Any], lengths: Sequence[int]) -> list[Array]:
    """Returns `coordinates` for each spatial axis, with -1 for whatever lies in the padding."""
    along = (coordinates(settings, axis, length) for axis, length in enumerate(lengths))
    return [np.where((each >= 0) & (each < length), each, -1) for each, length in zip(along, lengths, strict=True)]
