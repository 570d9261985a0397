"""Works out, for every mode of Resize, how long each axis becomes and where each output lies in the input.

The arithmetic is exact. In floating point, a coordinate that is a tie can land on either side of it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.planning import Node, normal_axes

HALF = Fraction(1, 2)
CROP = "tf_crop_and_resize"


class Line(NamedTuple):
    """Output position x lies at the input coordinate `start + x * step`."""

    start: Fraction
    step: Fraction


@dataclass(frozen=True)
class Axis:
    """An axis of this `length` is resized to the length `resized`."""

    length: int
    resized: int
    scale: Fraction
    region: tuple[Fraction, Fraction]


def _half_pixel(axis: Axis) -> Line:
    return Line(HALF / axis.scale - HALF, 1 / axis.scale)


def _half_pixel_symmetric(axis: Axis) -> Line:
    start, step = _half_pixel(axis)
    return Line(start + (axis.length - axis.resized / axis.scale) / 2, step)


def _corner_to_corner(axis: Axis, begin: Fraction, end: Fraction) -> Line:
    return Line(begin * (axis.length - 1), (end - begin) * (axis.length - 1) / (axis.resized - 1))


def _crop(axis: Axis) -> Line:
    if axis.resized > 1:
        return _corner_to_corner(axis, *axis.region)
    return Line(HALF * sum(axis.region) * (axis.length - 1), Fraction(0))


_ORIGIN = Line(Fraction(0), Fraction(0))
_WHOLE = (Fraction(0), Fraction(1))

_TRANSFORMS: dict[str, Callable[[Axis], Line]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda axis: _half_pixel(axis) if axis.resized > 1 else _ORIGIN,
    "align_corners": lambda axis: _corner_to_corner(axis, *_WHOLE) if axis.resized > 1 else _ORIGIN,
    "asymmetric": lambda axis: Line(Fraction(0), 1 / axis.scale),
    "tf_half_pixel_for_nn": lambda axis: Line(HALF / axis.scale, 1 / axis.scale),
    CROP: _crop,
}

# These transforms exist only from the first schema version to the second.
_LIFETIMES = {"half_pixel_symmetric": (19, math.inf), "tf_half_pixel_for_nn": (11, 12)}

_COMMON_SCALES: dict[str, Callable[[list[Fraction]], Fraction]] = {"not_larger": min, "not_smaller": max}


def transform(node: Node) -> str:
    """Return the coordinate transformation mode. Version 10 has no such attribute, and is asymmetric."""
    absent = {name for name, (first, last) in _LIFETIMES.items() if not first <= node.version <= last}
    allowed = [name for name in _TRANSFORMS if name not in absent]
    return node.choice("coordinate_transformation_mode", allowed) or "asymmetric"


def line(mode: str, axis: Axis) -> Line:
    """The axis must have at least one output."""
    return _TRANSFORMS[mode](axis)


def resized_axes(node: Node) -> dict[int, Axis]:
    """Return the axes that the node names, by their number."""
    shape = node.inputs[0].shape
    named = node.attributes.get("axes")
    numbers = normal_axes(range(len(shape)) if named is None else named, len(shape))
    lengths = [shape[number] for number in numbers]
    resized, scales = _lengths_and_scales(node, lengths)
    regions = [_WHOLE] * len(numbers)
    if transform(node) == CROP:
        roi = _numbers(node, "roi", 2 * len(numbers))
        regions = list(zip(roi[: len(numbers)], roi[len(numbers) :], strict=True))
    return dict(zip(numbers, map(Axis, lengths, resized, scales, regions), strict=True))


def _lengths_and_scales(node: Node, lengths: list[int]) -> tuple[list[int], list[Fraction]]:
    policy = node.choice("keep_aspect_ratio_policy", ["stretch", *_COMMON_SCALES])
    # Version 11 cannot omit `scales`, so an empty tensor also means "not given".
    given = [name for name in ("scales", "sizes") if name in node.host_inputs and node.host_inputs[name].size]
    if not given and not lengths:
        return [], []
    if len(given) != 1:
        raise OpgapError("exactly one of scales and sizes must be given")
    numbers = _numbers(node, given[0], len(lengths))
    if given == ["scales"]:
        if min(numbers) <= 0:
            raise OpgapError(f"scales {node.host_inputs['scales'].tolist()} must be greater than 0")
        # The region plays no part in the length, as in ONNX's shape inference.
        return [math.floor(length * scale) for length, scale in zip(lengths, numbers, strict=True)], numbers

    sizes = list(map(int, numbers))
    if any(size < 0 or (size > 0 and length == 0) for size, length in zip(sizes, lengths, strict=True)):
        raise OpgapError(f"cannot resize lengths {lengths} to sizes {sizes}")
    scales = [Fraction(size, length or 1) for size, length in zip(sizes, lengths, strict=True)]
    if policy not in _COMMON_SCALES:
        return sizes, scales
    # An empty axis has no ratio to keep.
    scale = _COMMON_SCALES[policy]([scale for scale, length in zip(scales, lengths, strict=True) if length] or scales)
    return [math.floor(scale * length + HALF) for length in lengths], [scale] * len(lengths)


def _numbers(node: Node, name: str, count: int) -> list[Fraction]:
    value = node.host_inputs.get(name)
    if value is None or value.shape != (count,):
        found = "it is omitted" if value is None else f"its shape is {list(value.shape)}"
        raise OpgapError(f"{name} must hold {count} numbers, but {found}")
    if not all(map(math.isfinite, value.tolist())):
        raise OpgapError(f"{name} {value.tolist()} must be finite")
    return list(map(Fraction, value.tolist()))
