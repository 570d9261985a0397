"""Computes Resize from the specification's formulas, one coordinate at a time, in fractions.

ONNX's reference makes NaN of an infinity, rounds large integers, and misplaces ties.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from opgap.opinfo.core.values import Array

HALF = Fraction(1, 2)
CROP = "tf_crop_and_resize"


def _coordinate(mode: str, x: int, length: int, resized: int, scale: Fraction, *region: Fraction) -> Fraction:
    start, end = region
    match mode:
        case "asymmetric":
            return x / scale
        case "tf_half_pixel_for_nn":
            return (x + HALF) / scale
        case "half_pixel_symmetric":
            return Fraction(length, 2) * (1 - resized / (scale * length)) + (x + HALF) / scale - HALF
        case "pytorch_half_pixel" | "align_corners" if resized == 1:
            return Fraction(0)
        case "half_pixel" | "pytorch_half_pixel":
            return (x + HALF) / scale - HALF
        case "align_corners":
            return Fraction(x * (length - 1), resized - 1)
        case "tf_crop_and_resize" if resized == 1:
            return HALF * (start + end) * (length - 1)
    return start * (length - 1) + x * (end - start) * (length - 1) / (resized - 1)


def _rounded(mode: str, coordinate: Fraction) -> int:
    below, above = math.floor(coordinate), math.ceil(coordinate)
    if mode in ("floor", "ceil"):
        return below if mode == "floor" else above
    if coordinate - below == HALF:
        return below if mode == "round_prefer_floor" else above
    return round(coordinate)


def _coordinates(
    shape: Sequence[int],
    roi: Array | None,
    scales: Any,
    sizes: Any,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    keep_aspect_ratio_policy: str = "stretch",
) -> Iterator[tuple[int, Fraction, list[Fraction], Array]]:
    """Yields for each axis its number, its scale, the coordinate of each output, and which outputs are extrapolated."""
    axes = range(len(shape)) if axes is None else axes
    lengths = [shape[axis] for axis in axes]
    if sizes is None:
        scales = [Fraction(float(np.float32(scale))) for scale in scales]
        sizes = [int(scale * length) for scale, length in zip(scales, lengths, strict=True)]
    else:
        sizes = list(map(int, sizes))
        scales = [Fraction(size, length) if size else Fraction(1) for size, length in zip(sizes, lengths, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * len(scales)
            sizes = [_rounded("round_prefer_ceil", scales[0] * length) for length in lengths]
    crops = coordinate_transformation_mode == CROP
    regions = [Fraction(0)] * 2 * len(axes) if roi is None or not crops else list(map(Fraction, roi.tolist()))
    for axis, length, *geometry in zip(
        axes, lengths, sizes, scales, regions[: len(axes)], regions[len(axes) :], strict=True
    ):
        coordinates = [_coordinate(coordinate_transformation_mode, x, length, *geometry) for x in range(geometry[0])]
        yield axis, geometry[1], coordinates, np.array([crops and not 0 <= c <= length - 1 for c in coordinates], bool)


def resize_nearest(
    data: Array, *inputs: Any, nearest_mode: str = "round_prefer_floor", extrapolation_value: float = 0, **geometry: Any
) -> Array:
    """`inputs` are roi, scales and sizes. Resize-10's mode, `by_scale`, rounds up where an axis shrinks."""
    for axis, scale, coordinates, outside in _coordinates(data.shape, *inputs, **geometry):
        mode = ("ceil" if scale < 1 else "floor") if nearest_mode == "by_scale" else nearest_mode
        indices = [min(max(_rounded(mode, c), 0), data.shape[axis] - 1) for c in coordinates]
        data = np.take(data, np.array(indices, np.intp), axis)
        if outside.any():
            np.moveaxis(data, axis, 0)[outside] = extrapolation_value
    return data


def _weights(
    taps: Array, coordinates: Sequence[Fraction], length: int, shrink: float, mode: str, exclude_outside: int, a: float
) -> Array:
    """Returns a row for each coordinate, with the weight of each tap. A tap is the index of an input element."""
    whole, fraction = np.array([divmod(c, 1) for c in coordinates], np.float64).reshape(-1, 2).T
    d, a = abs(taps - whole[:, None] - fraction[:, None]) * shrink, float(np.float32(a))
    if mode == "linear":
        weights = np.maximum(1 - d, 0)
    else:  # This is equation 4 of Keys, "Cubic convolution interpolation for digital image processing".
        near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a
        weights = np.select([d <= 1, d < 2], [near, far])
    if exclude_outside:
        weights = np.where((taps >= 0) & (taps < length), weights, 0)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def taps_along(length: int, scale: float | Fraction, mode: str, **attributes: Any) -> tuple[Array, Array]:
    """Returns a row for each output along one axis, with only the nearby input indices, and with their weights.

    A fraction stands for a node that has `sizes`.
    """
    scales, sizes = (None, [int(length * scale)]) if isinstance(scale, Fraction) else ([scale], None)
    transform = attributes.get("coordinate_transformation_mode", "half_pixel")
    if mode == "nearest" or scale == 1:
        rounding = attributes if mode == "nearest" else {}
        indices = resize_nearest(np.arange(length), None, scales, sizes, **rounding)
        return indices[:, None], np.ones((len(indices), 1))
    ((_, _, coordinates, _),) = _coordinates([length], None, scales, sizes, None, transform)
    shrink = min(float(scale), 1) if attributes.get("antialias") else 1
    reach = math.ceil((1 if mode == "linear" else 2) / shrink)
    taps = np.add.outer(list(map(math.floor, coordinates)), np.arange(1 - reach, 1 + reach))
    exclude_outside, a = attributes.get("exclude_outside", 0), attributes.get("cubic_coeff_a", -0.75)
    return taps.clip(0, length - 1), _weights(taps, coordinates, length, shrink, mode, exclude_outside, a)


def resize_interpolated(
    data: Array,
    *inputs: Any,
    mode: str,
    antialias: int = 0,
    exclude_outside: int = 0,
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0,
    **geometry: Any,
) -> Array:
    """The result is in float64, and is not rounded to the input's type. Each axis is one dense matrix."""
    data = data.astype(np.float64)
    for axis, scale, coordinates, outside in _coordinates(data.shape, *inputs, **geometry):
        length, shrink = data.shape[axis], min(float(scale), 1) if antialias else 1
        margin = math.ceil(2 / shrink) + 2
        taps = np.arange(-margin, length + margin) if length else np.arange(0)
        inside = [c for c, is_outside in zip(coordinates, outside, strict=True) if not is_outside]
        weights = _weights(taps, inside, length, shrink, mode, exclude_outside, cubic_coeff_a)
        padded = np.moveaxis(data, axis, 0)[taps.clip(0, length - 1)]
        result = np.full((len(coordinates), *padded.shape[1:]), extrapolation_value, np.float64)
        result[~outside] = np.tensordot(weights, padded, 1)
        data = np.moveaxis(result, 0, axis)
    return data
