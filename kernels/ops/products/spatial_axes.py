"""Describes the spatial axes of a convolution for spatial_axes.cuh."""

from collections.abc import Sequence

from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import extent
from opgap.kernels.ops.windows.windows import SlidingAxis
from opgap.kernels.structs import Struct, array, struct

MAX_AXES = 16


def spatial_axis(axis: SlidingAxis, step: int, bits: int) -> Struct:
    """Neighbours along the axis are `step` elements apart."""
    window = axis.window
    extents = {"extent": extent(axis.outputs, bits), "taps": extent(window.length, bits)}
    members = {"length": axis.length, "stride": window.stride, "dilation": window.dilation, "pad": window.before}
    return struct(**extents, **members, step=step)


def spatial_axes(axes: Sequence[SlidingAxis], steps: Sequence[int], bits: int) -> dict[str, int | Struct]:
    """Return the members `rank` and `axes`. An array needs one item, even if there is no axis."""
    if len(axes) > MAX_AXES:
        raise UnsupportedError(f"more than {MAX_AXES} spatial axes are longer than 1")
    structs = [spatial_axis(*pair, bits) for pair in zip(axes, steps, strict=True)]
    return {"rank": len(axes), "axes": array(structs[::-1] or [spatial_axis(SlidingAxis(1, 1), 0, bits)], MAX_AXES)}


def reach(axis: SlidingAxis) -> int:
    """Return how many positions the windows span, from the start of the first to the end of the last."""
    return (axis.outputs - 1) * axis.window.stride + axis.window.span


def bound(axes: Sequence[SlidingAxis]) -> int:
    """No coordinate along these axes is further from 0 than this."""
    return max(reach(axis) + axis.window.before + axis.length for axis in axes)
