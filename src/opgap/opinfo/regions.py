"""The record of MaxRoiPool."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.spot_checks import by_excerpt, end_slices
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array
from opgap.opinfo.core.workloads import SpotCheck, Tensor, Workload


def _sweep(draw: Draw) -> Sample:
    """In even draws, each region divides into whole windows. In odd ones, it may lie anywhere, or be inside out."""
    pooled, count = np.array([draw.integer(1, 3), draw.integer(1, 3)]), 0 if draw.number == 2 else 5
    x, scale = draw.array(0, (2, draw.choice(1, 6), 14, 15), special=False), draw.choice(None, 0.5)
    if draw.number % 2:
        corners = draw.rng.uniform(-4, 18, (count, 4))
    else:
        starts = draw.rng.randint(0, 5, (count, 2))
        corners = np.hstack([starts, starts + pooled[::-1] * draw.rng.randint(1, 4, (count, 2)) - 1])
    rois = np.hstack([draw.rng.randint(0, 2, (count, 1)), corners / (scale or 1)])
    return draw.node(x, draw.cast(1, rois), pooled_shape=pooled.tolist(), spatial_scale=scale)


def _corners(sample: Sample) -> Array:
    rois = sample.operands[1]
    return np.asarray(rois[:, 1:].astype("f8" if rois.itemsize == 8 else "f4") * sample.settings["spatial_scale"])


def _windows(first: int, last: int, count: int) -> Iterator[slice]:
    edges = np.arange(count + 1, dtype="f4") * (np.float32(max(last - first + 1, 1)) / np.float32(count))
    for start, end in zip(np.floor(edges[:-1]), np.ceil(edges[1:]), strict=True):
        yield slice(max(first + int(start), 0), max(first + int(end), 0))


def _max_roi_pool(sample: Sample) -> list[Array]:
    """Regions and windows are rounded as in Caffe, and an empty window gives 0."""
    (x, rois), (rows, columns), corners = sample.operands, sample.settings["pooled_shape"], _corners(sample)
    y = np.zeros((len(rois), x.shape[1], rows, columns), x.dtype)
    rounded = np.trunc(corners.astype(np.float64) + np.copysign(0.5, corners)).astype(int)
    for pooled, image, (left, top, right, bottom) in zip(y, rois[:, 0].astype(int), rounded, strict=True):
        for row, down in enumerate(_windows(top, bottom, rows)):
            for column, across in enumerate(_windows(left, right, columns)):
                if (window := x[image, :, down, across]).size:
                    pooled[:, row, column] = window.max((1, 2))
    return [y]


def _needs_rounding(sample: Sample) -> bool:
    corners, pooled = _corners(sample), sample.settings["pooled_shape"][::-1]
    sizes, limits = corners[:, 2:] - corners[:, :2] + 1, sample.operands[0].shape[:1:-1]
    is_inside = (corners[:, :2] >= 0).all() and (sizes > 0).all() and (corners[:, 2:] < limits).all()
    return bool((corners % 1).any() or (sizes % pooled).any() or not is_inside)


def _workload() -> Workload:
    """This is the head of Faster R-CNN with VGG-16."""

    def corners(at: Any) -> Any:
        column = at % 5
        return (column > 0) * (at * 7919 % 280 + (column > 2) * 300)

    def formula(_torch: Any) -> Any:
        roi_pool = importlib.import_module("torchvision.ops").roi_pool
        return lambda x, rois: roi_pool(x, rois, 7, 1 / 16)

    def check(workload: Workload) -> SpotCheck:
        x, rois = workload.inputs
        inputs = x.at(np.arange(x.size)).reshape(x.shape), rois.at(end_slices(rois, rois.shape[0])).reshape(2, 5)
        return by_excerpt(workload, inputs, end_slices(workload.output, rois.shape[0]))

    x, rois = Tensor("float32", (1, 512, 38, 50)), Tensor("float32", (300, 5), generate=corners)
    attributes = {"pooled_shape": [7, 7], "spatial_scale": 1 / 16}
    return Workload("MaxRoiPool", f"{x} 300 regions", [x, rois], attributes, torch=formula, spot_check=check)


OPINFOS = [
    OpInfo(
        "MaxRoiPool",
        reference=_max_roi_pool,
        accuracy=Accuracy.EXACT,
        disputes=[Dispute("the specification does not say how a region is rounded or clipped", _needs_rounding)],
        sweep=_sweep,
        draws=4,
        workloads=[_workload()],
        cpp_samples=[
            cpp_sample(
                "Y = MaxRoiPool <pooled_shape = [1, 2]> (X, rois)", [[[[1, 5, 2, 8], [7, 3, 4, 1]]]], [[0, 0, 0, 3, 1]]
            )
        ],
    )
]
