"""Makes the benchmark's workloads for Resize."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.values import Array, floats, int64s, limits, rounded
from opgap.opinfo.core.workloads import AMPLITUDE, Formula, Shape, SpotCheck, Workload, full_range, shape_text
from opgap.opinfo.resize_reference import taps_along

_TORCH_MODES = {("linear", 2): "bilinear", ("linear", 3): "trilinear", ("cubic", 2): "bicubic"}
_ORT_FAULT = "the CUDA provider misreads channels-last data when it interpolates"
"""Its kernel takes the last axes for the image, so it reads past its input and can fault the GPU."""
_SKIPPABLE_BYTES = 64
"""A shorter stretch of memory is fetched with its neighbours, whether it is wanted or not."""


def resize_workload(
    mode: str,
    type: str,
    shape: Shape,
    by: float | Shape,
    *,
    antialias: bool = False,
    channels_last: bool = False,
    align_corners: bool = False,
) -> Workload:
    """The node resizes every axis but the batch and the channels, by one scale or to the given lengths."""
    channels, rank = -1 if channels_last else 1, len(shape) - 2
    constants: dict[int, Array | None]
    target: dict[str, Any]
    if isinstance(by, tuple):
        sizes = (shape[0], *by, shape[-1]) if channels_last else (*shape[:2], *by)
        how, target, constants = f"to {shape_text(by)}", {"size": by}, {1: None, 2: None, 3: int64s(sizes)}
    else:
        scales = (1, *[by] * rank, 1) if channels_last else (1, 1, *[by] * rank)
        how, target, constants = f"x{by}", {"scale_factor": float(by)}, {1: None, 2: floats(scales)}
    attributes: dict[str, Any] = {"mode": mode}
    if align_corners:
        attributes["coordinate_transformation_mode"] = "align_corners"
        how, target["align_corners"] = f"{how} align_corners", True
    if mode == "nearest":
        attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if antialias:  # With these the filter is PyTorch's, so that every runner computes the same function.
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    filter_name, layout = f"{mode} antialias" if antialias else mode, " channels-last" if channels_last else ""
    torch_mode = _TORCH_MODES.get((mode, rank), mode)

    def in_torch(torch: Any) -> Formula:
        def resize(x: Any) -> Any:
            y = torch.nn.functional.interpolate(x.movedim(channels, 1), mode=torch_mode, antialias=antialias, **target)
            return y.movedim(1, channels).contiguous()

        return resize

    workload = Workload(
        "Resize",
        f"{filter_name} {type} {shape_text(shape)}{layout} {how}",
        [full_range(type, shape)],
        attributes,
        constants=constants,
        torch=in_torch,
        ort_fault=_ORT_FAULT if channels_last and mode != "nearest" else None,
        spot_check=_spot_check,
        traffic=_traffic,
    )
    return replace(workload, expression=partial(_in_cupy, workload))


def _taps(workload: Workload) -> list[tuple[Array, Array]]:
    """Returns the reference's input indices and weights for each axis."""
    lengths, scales = workload.inputs[0].shape, workload.constants[2]
    ratios = map(Fraction, workload.output.shape, lengths) if scales is None else scales.tolist()
    return [taps_along(length, ratio, **workload.attributes) for length, ratio in zip(lengths, ratios, strict=True)]


def _traffic(workload: Workload) -> int:
    """Rows and planes that no output needs are not read."""
    (x,), read = workload.inputs, workload.inputs[0].nbytes
    for axis, (indices, weights) in enumerate(_taps(workload)):
        if math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize >= _SKIPPABLE_BYTES:
            read = read * len(set(indices[weights != 0])) // x.shape[axis]
    return read + workload.output.nbytes


def _spot_check(workload: Workload) -> SpotCheck:
    """No small Resize computes scattered outputs of a large one, so the reference's weights are applied to them."""
    (x,), y, positions = workload.inputs, workload.output, scattered(workload.output)
    sources, weights = np.zeros((len(positions), 1), np.int64), np.ones((len(positions), 1))
    for length, at, (indices, factors) in zip(
        x.shape, np.unravel_index(positions, y.shape), _taps(workload), strict=True
    ):
        sources = (sources[:, :, None] * length + indices[at, None]).reshape(len(positions), -1)
        weights = (weights[:, :, None] * factors[at, None]).reshape(len(positions), -1)
    exact = (x.at(sources).astype(np.float64) * weights).sum(1)
    # A float32 coordinate in the thousands is good to about 1e-4.
    error = AMPLITUDE * max(4 * float(limits(y.dtype).eps), 1e-3) if y.element.is_float else 1
    allowed = 0 if workload.attributes["mode"] == "nearest" else error
    return SpotCheck(positions, exact if y.element.is_float else rounded(exact, y.dtype), allowed, allowed)


def _in_cupy(workload: Workload, cupy: Any, cast: Callable[[Any, str], Any]) -> Formula:
    """Each axis is a weighted sum of `take`s, since cupyx.scipy.ndimage has other filters and coordinates."""
    output, passes = workload.output, []
    is_float, weight_type = output.element.is_float, output.dtype if output.element.is_float else np.float32
    for axis, (indices, weights) in enumerate(_taps(workload)):
        if output.shape[axis] != workload.inputs[0].shape[axis]:
            along = weights.T.reshape(*weights.T.shape, *(1 for _ in output.shape[axis + 1 :]))
            passes.append((axis, cupy.asarray(indices.T.copy()), cupy.asarray(along.astype(weight_type, order="C"))))

    def nearest(x: Any) -> Any:
        for axis, (sources,), _ in passes:
            x = x.take(sources, axis)
        return x

    def interpolate(x: Any) -> Any:
        for axis, sources, factors in passes:
            x = reduce(iadd, (x.take(each, axis) * factor for each, factor in zip(sources, factors, strict=True)))
        return x if is_float else cast(cupy.rint(x).clip(*output.limits), output.type)

    return nearest if workload.attributes["mode"] == "nearest" else interpolate
