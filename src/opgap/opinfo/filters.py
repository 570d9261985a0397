"""These operators apply filters of floats to an image: Conv, ConvTranspose, DeformConv and CausalConvWithState."""

import math
from itertools import product
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw, Shape
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.values import Array, ones
from opgap.opinfo.sliding import (
    BATCHES,
    WINDOWS,
    coordinates,
    coordinates_inside,
    draw_window,
    span_of,
    spatial,
    split_padding,
)

_SPLIT_CORRECTED_IN = 11
_GIVEN = (False, True)
FILTERS: dict[str, Any] = {
    **WINDOWS,
    "groups": ("one", "wide", "several", "depthwise", "multiplied"),
    "batch": BATCHES,
    "names_kernel": _GIVEN,
}
"""These are the options of `draw_filter`."""
_FILTERS = {**FILTERS, "has_bias": _GIVEN}


def _channels(draw: HardDraw, groups: str, rank: int) -> tuple[int, int, int]:
    """Returns the number of groups, and the channels that go into and come out of each."""
    wide = draw.choice(15, 16, 17) if rank < 3 else 5
    few, others = draw.integer(1, 3), draw.integer(1, 3)
    kinds = {"one": (1, few, others), "wide": (1, wide, draw.choice(1, 8, 17)), "several": (2, few + 1, others)}
    return (kinds | {"depthwise": (wide, 1, 1), "multiplied": (3, 1, 2)})[groups]


def _with_kernel(sample: Sample) -> dict[str, Any]:
    return sample.settings | {"kernel_shape": sample.operands[1].shape[2:]}


def _grouped(sample: Sample) -> tuple[Array, Array]:
    """Returns the input and the weights in float64, each with an axis for the groups before its channels."""
    (x, w), groups = (one.astype(np.float64) for one in sample.operands[:2]), sample.settings["group"]
    return x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])


def _with_bias(y: Array, bias: Array | None) -> list[Array]:
    """Merges the groups of the output again."""
    y = y.reshape(len(y), y.shape[1] * y.shape[2], *y.shape[3:])
    return [y if bias is None else y + bias.astype(np.float64).reshape(-1, *[1] * (y.ndim - 2))]


def draw_filter(
    draw: HardDraw, groups: str, batch: int, names_kernel: bool, **window: Any
) -> tuple[Shape, Shape, dict[str, Any]]:
    """Returns the shapes of a convolution's input and weights, and its attributes."""
    lengths, attributes = draw_window(draw, **window)
    (count, channels, filters), kernel = _channels(draw, groups, len(lengths)), attributes["kernel_shape"]
    if attributes["pads"] and draw.choice(True, False, False):  # Some windows then hold only padding.
        attributes["pads"] = [pad + draw.integer(0, 2) for pad in attributes["pads"]]
    attributes |= {"group": count if count > 1 else draw.maybe(1), "kernel_shape": kernel if names_kernel else None}
    return (batch, count * channels, *lengths), (count * filters, channels, *kernel), attributes


@hard_sweep(**_FILTERS)
def _conv_sweep(draw: HardDraw, has_bias: bool, **options: Any) -> Sample:
    x, w, attributes = draw_filter(draw, **options)
    return draw.node(draw.uniform(0, x), draw.uniform(1, w), draw.uniform(2, w[:1]) if has_bias else None, **attributes)


def _conv(sample: Sample) -> list[Array]:
    (x, w), settings = _grouped(sample), _with_kernel(sample)
    # The index -1 reaches a zero that is put after the end of each axis.
    along = coordinates_inside(settings, x.shape[3:])
    padded: Any = np.pad(x, [(0, 0)] * 3 + [(0, 1)] * len(along))
    y = np.zeros((len(x), *w.shape[:2], *map(len, along)))
    for tap in np.ndindex(w.shape[3:]):
        under = padded[..., *np.ix_(*(each[:, at] for each, at in zip(along, tap, strict=True)))]
        y += np.einsum("ngc...,gmc->ngm...", under, w[..., *tap])
    return _with_bias(y, sample.operands[2])


@hard_sweep(**_FILTERS | {"padding": (*WINDOWS["padding"], "by shape")}, pads_output=_GIVEN)
def _transpose_sweep(
    draw: HardDraw, groups: str, batch: int, has_bias: bool, names_kernel: bool, pads_output: bool, **window: Any
) -> Sample:
    lengths, attributes = draw_window(draw, **window)
    lengths = [(length + 1) // 2 + (1 if attributes["pads"] else 0) for length in lengths]
    (count, channels, filters), rank = _channels(draw, groups, len(lengths)), len(lengths)
    strides, kernel = spatial(attributes, "strides", rank), attributes["kernel_shape"]
    more = [draw.integer(0, stride - 1) if pads_output else 0 for stride in strides]
    attributes |= {"output_padding": more if pads_output else None, "kernel_shape": kernel if names_kernel else None}
    if window["padding"] == "by shape":
        spans = [span_of(attributes | {"kernel_shape": kernel}, axis) for axis in range(rank)]
        whole = (np.array(lengths) - 1) * strides + spans + more
        attributes["output_shape"] = [max(int(length) - draw.integer(0, 3), 1) for length in whole]
    x, w = draw.uniform(0, (batch, count * channels, *lengths)), draw.uniform(1, (count * channels, filters, *kernel))
    return draw.node(x, w, draw.uniform(2, [count * filters]) if has_bias else None, group=count, **attributes)


def _kept_part(sample: Sample, axis: int, whole: int) -> slice:
    """Returns the part of an axis that the pads of a ConvTranspose leave."""
    settings, lengths = sample.settings, sample.operands[0].shape[2:]
    is_same = settings["auto_pad"].startswith("SAME")
    if not settings["output_shape"] and not is_same:
        before, after = (settings["pads"] or [0] * 2 * len(lengths))[axis :: len(lengths)]
        return slice(before, whole - after)
    stride = spatial(settings, "strides", len(lengths))[axis]
    wanted = settings["output_shape"][axis - len(lengths)] if settings["output_shape"] else lengths[axis] * stride
    # Version 1 splits an odd padding the other way than its own attribute says, and wants the input's size.
    if sample.schema.version < _SPLIT_CORRECTED_IN and ((whole - wanted) % 2 or (is_same and stride > 1)):
        raise UndefinedError
    before = split_padding(max(whole - wanted, 0), settings["auto_pad"])[0]
    return slice(before, before + wanted)


def _conv_transpose(sample: Sample) -> list[Array]:
    (x, w), settings = _grouped(sample), _with_kernel(sample)
    lengths, rank = np.array(x.shape[3:]), x.ndim - 3
    strides, dilations = (np.array(spatial(settings, name, rank)) for name in ("strides", "dilations"))
    whole = (
        (lengths - 1) * strides + [span_of(settings, axis) for axis in range(rank)] + (settings["output_padding"] or 0)
    )
    kept = [_kept_part(sample, axis, int(length)) for axis, length in enumerate(whole)]
    if any(part.stop <= part.start for part in kept):
        raise UndefinedError
    y: Any = np.zeros((len(x), len(w), w.shape[2], *np.maximum(whole, [part.stop for part in kept])))
    for tap in np.ndindex(w.shape[3:]):
        starts = tap * dilations
        reached = map(slice, starts, starts + lengths * strides, strides)
        y[..., *reached] += np.einsum("ngc...,gcm->ngm...", x, w[..., *tap])
    return _with_bias(y[..., *kept], sample.operands[2])


@hard_sweep(
    **_FILTERS | {"padding": WINDOWS["padding"][:5], "rank": (2, Apart(1), Apart(3))},
    offsets=("fractions", "whole", "far"),
    has_mask=_GIVEN,
    splits_offsets=_GIVEN,
)
def _deform_sweep(draw: HardDraw, offsets: str, has_mask: bool, splits_offsets: bool, **options: Any) -> Sample:
    """Offsets, a mask and groups of them are added to a node of Conv."""
    plain = _conv_sweep.make(draw, **options)
    (x, w, bias), settings = plain.operands[:3], _with_kernel(plain)
    groups = next((n for n in (2, 3, 5, 17) if splits_offsets and x.shape[1] % n == 0), 1)
    outputs = [len(coordinates(settings, axis, length)) for axis, length in enumerate(x.shape[2:])]
    taps, reach = groups * math.prod(w.shape[2:]), 12 if offsets == "far" else 1.5
    moves = draw.rng.uniform(-reach, reach, (len(x), taps * len(outputs), *outputs))
    moves = draw.cast(2, np.rint(moves) if offsets == "whole" else moves)
    mask = draw.uniform(4, (len(x), taps, *outputs), 0, 1) if has_mask else None
    return draw.node(x, w, moves, bias, mask, offset_group=groups, **plain.attributes)


def _interpolated(x: Array, points: Array) -> Array:
    """Reads each plane of `x` at its own points, whose coordinates are on the first axis. Zeros lie around it."""
    lengths, result = x.shape[2:], np.zeros(points.shape[1:])
    planes = np.indices(result.shape, sparse=True)[:2]
    for corner in product((0, 1), repeat=len(lengths)):
        weight, at = np.ones_like(result), []
        for along, step, length in zip(points, corner, lengths, strict=True):
            index = np.floor(along) + step
            weight *= (1 - abs(along - index)) * (index >= 0) * (index < length)
            at.append(index.clip(0, length - 1).astype(int))
        result += weight * x[*planes, *at]
    return result


def _deform_conv(sample: Sample) -> list[Array]:
    (x, _, offsets, bias, mask), settings, w = sample.operands, _with_kernel(sample), _grouped(sample)[1]
    along = [coordinates(settings, axis, length) for axis, length in enumerate(x.shape[2:])]
    outputs, groups, taps = offsets.shape[2:], settings["offset_group"], list(np.ndindex(w.shape[3:]))

    def by_channel(values: Array, *parts: int) -> Array:
        shaped = values.astype(np.float64).reshape(len(x), groups, len(taps), *parts, *outputs)
        return shaped.repeat(x.shape[1] // groups, 1)

    moves, y = by_channel(offsets, len(along)), np.zeros((len(x), *w.shape[:2], *outputs))
    for number, tap in enumerate(taps):
        grid = np.meshgrid(*(each[:, at] for each, at in zip(along, tap, strict=True)), indexing="ij")
        under = _interpolated(x.astype(np.float64), np.moveaxis(moves[:, :, number] + np.array(grid), 2, 0))
        under *= 1 if mask is None else by_channel(mask)[:, :, number]
        y += np.einsum("ngc...,gmc->ngm...", under.reshape(len(x), len(w), w.shape[2], *outputs), w[..., *tap])
    return _with_bias(y, bias)


@hard_sweep(
    length=("least", "short", "aligned", "over"),
    kernel=(1, 2, 4, 9),
    activation=(None, "none", "silu", "swish"),
    dilation=(None, 2),
    has_bias=_GIVEN,
    has_state=_GIVEN,
    batch=BATCHES,
)
def _causal_sweep(
    draw: HardDraw, length: str, kernel: int, has_bias: bool, has_state: bool, batch: int, **attributes: Any
) -> Sample:
    channels, reach = draw.choice(1, 3, 17), (kernel - 1) * ((draw.has("dilation") and attributes["dilation"]) or 1)
    x, w = draw.uniform(0, (batch, channels, draw.length(length))), draw.uniform(1, (channels, 1, kernel))
    bias, state = draw.uniform(2, [channels]), draw.uniform(3, (batch, channels, reach))
    return draw.node(x, w, bias if has_bias else None, state if has_state else None, outputs=2, **attributes)


_NO_IMAGES, _FILTER = ones(0, 2, 3, 3), [[[[1, 2], [-1, 3]]]]

OPINFOS = [
    OpInfo(
        "Conv",
        has_weights=True,
        reference=_conv,
        hard_sweep=_conv_sweep,
        edge_cases=[edge_case("Conv", 11, "empty_batch", [_NO_IMAGES, ones(1, 2, 2, 2)], ones(0, 1, 2, 2))],
        cpp_samples=[cpp_sample("Y = Conv (X, W)", [[[[1, 5, 2], [7, 3, 4], [0, 6, 9]]]], _FILTER)],
    ),
    OpInfo(
        "ConvTranspose",
        has_weights=True,
        reference=_conv_transpose,
        hard_sweep=_transpose_sweep,
        edge_cases=[edge_case("ConvTranspose", 11, "empty_batch", [_NO_IMAGES, ones(2, 1, 2, 2)], ones(0, 1, 4, 4))],
        cpp_samples=[cpp_sample("Y = ConvTranspose (X, W)", [[[[1, 5], [7, 3]]]], _FILTER)],
    ),
    OpInfo("DeformConv", reference=_deform_conv, hard_sweep=_deform_sweep),
    OpInfo("CausalConvWithState", hard_sweep=_causal_sweep),
]
