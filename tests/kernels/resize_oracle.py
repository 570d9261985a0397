"""Nearest Resize written straight from the specification's formulas, one coordinate at a time, in fractions."""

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


def resize_nearest(
    data,
    roi,
    scales,
    sizes,
    *,
    axes=None,
    coordinate_transformation_mode="half_pixel",
    nearest_mode="round_prefer_floor",
    keep_aspect_ratio_policy="stretch",
    extrapolation_value=0.0,
):
    axes = range(data.ndim) if axes is None else axes
    lengths = [data.shape[axis] for axis in axes]
    if sizes is None:
        scales = [Fraction(float(np.float32(scale))) for scale in scales]
        sizes = [int(scale * length) for scale, length in zip(scales, lengths, strict=True)]
    else:
        scales = list(map(Fraction, sizes, lengths))
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * len(scales)
            sizes = [_rounded("round_prefer_ceil", scales[0] * length) for length in lengths]
    roi = [0] * 2 * len(axes) if roi is None else list(map(Fraction, roi.tolist()))
    for i, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
        geometry = length, sizes[i], scales[i], roi[i], roi[len(axes) + i]
        coordinates = [_coordinate(coordinate_transformation_mode, x, *geometry) for x in range(sizes[i])]
        indices = [min(max(_rounded(nearest_mode, c), 0), length - 1) for c in coordinates]
        data = np.take(data, np.array(indices, np.intp), axis)
        if coordinate_transformation_mode == "tf_crop_and_resize":
            outside = np.array([not 0 <= c <= length - 1 for c in coordinates], bool)
            np.moveaxis(data, axis, 0)[outside] = extrapolation_value
    return data
