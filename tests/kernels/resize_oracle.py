"""Resize written straight from the specification's formulas, one coordinate at a time, in fractions."""

import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def _coordinate(mode, x, length, resized, scale, start, end):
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
        case "tf_crop_and_resize":
            return start * (length - 1) + x * (end - start) * (length - 1) / (resized - 1)


def _rounded(mode, coordinate):
    below, above = math.floor(coordinate), math.ceil(coordinate)
    if mode in ("floor", "ceil"):
        return below if mode == "floor" else above
    if coordinate - below == HALF:
        return below if mode == "round_prefer_floor" else above
    return round(coordinate)


def _coordinates(
    shape,
    roi,
    scales,
    sizes,
    axes=None,
    coordinate_transformation_mode="half_pixel",
    keep_aspect_ratio_policy="stretch",
):
    """For each axis: its number, its scale, the coordinate of each output, and which outputs are extrapolated."""
    axes = range(len(shape)) if axes is None else axes
    lengths = [shape[axis] for axis in axes]
    if sizes is None:
        scales = [Fraction(float(np.float32(scale))) for scale in scales]
        sizes = [int(scale * length) for scale, length in zip(scales, lengths, strict=True)]
    else:
        scales = list(map(Fraction, sizes, lengths))
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * len(scales)
            sizes = [_rounded("round_prefer_ceil", scales[0] * length) for length in lengths]
    roi = [0] * 2 * len(axes) if roi is None else list(map(Fraction, roi.tolist()))
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    for i, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
        geometry = length, sizes[i], scales[i], roi[i], roi[len(axes) + i]
        coordinates = [_coordinate(coordinate_transformation_mode, x, *geometry) for x in range(sizes[i])]
        yield axis, scales[i], coordinates, np.array([crops and not 0 <= c <= length - 1 for c in coordinates], bool)


def resize_nearest(data, *inputs, nearest_mode="round_prefer_floor", extrapolation_value=0.0, **geometry):
    for axis, _, coordinates, outside in _coordinates(data.shape, *inputs, **geometry):
        indices = [min(max(_rounded(nearest_mode, c), 0), data.shape[axis] - 1) for c in coordinates]
        data = np.take(data, np.array(indices, np.intp), axis)
        if outside.any():
            np.moveaxis(data, axis, 0)[outside] = extrapolation_value
    return data


def _linear(d, _a):
    return np.maximum(1 - d, 0)


def _cubic(d, a):
    """Equation 4 of Keys, "Cubic convolution interpolation for digital image processing"."""
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a
    return np.select([d <= 1, d < 2], [near, far])


def resize_interpolated(
    data, *inputs, mode, antialias=0, exclude_outside=0, cubic_coeff_a=-0.75, extrapolation_value=0.0, **geometry
):
    """In float64, and not rounded to the type. Each axis is one dense matrix."""
    data = data.astype(np.float64)
    for axis, scale, coordinates, outside in _coordinates(data.shape, *inputs, **geometry):
        length, shrink = data.shape[axis], float(min(scale, 1)) if antialias else 1
        margin = math.ceil(2 / shrink) + 2
        taps = np.arange(-margin, length + margin)
        whole, fraction = np.array([divmod(c, 1) for c in coordinates], np.float64).reshape(-1, 2)[~outside].T
        distances = abs(taps - whole[:, None] - fraction[:, None]) * shrink
        weights = {"linear": _linear, "cubic": _cubic}[mode](distances, float(np.float32(cubic_coeff_a)))
        if exclude_outside:
            weights[:, (taps < 0) | (taps >= length)] = 0
        padded = np.moveaxis(data, axis, 0)[taps.clip(0, length - 1)]
        result = np.full((len(coordinates), *padded.shape[1:]), extrapolation_value, np.float64)
        result[~outside] = np.tensordot(weights / weights.sum(1, keepdims=True), padded, 1)
        data = np.moveaxis(result, 0, axis)
    return data
