"""These operators work on the boxes of a detector: RoiAlign and NonMaxSuppression."""

import math
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, int64s


@hard_sweep(
    regions=("inside", "overhanging", "tiny", Apart("none")),
    values=("ordinary", "negative"),
    mode=(None, "avg", "max"),
    coordinate_transformation_mode=(None, "half_pixel", "output_half_pixel"),
    sampling_ratio=(None, 1, 3),
    spatial_scale=(None, 0.25),
    output_height=(None, 3),
    output_width=(None, 2),
)
def _align_sweep(draw: HardDraw, regions: str, values: str, **attributes: Any) -> Sample:
    x, count = draw.values(0, (2, draw.choice(1, 3), 7, 9), values), 0 if regions == "none" else 3
    low, high = (-3, 7) if regions == "overhanging" else (0.5, 3)
    starts = draw.rng.uniform(low, high, (count, 2))
    ends = starts + draw.rng.uniform(1, 4, (count, 2)) / (5 if regions == "tiny" else 1)
    rois = draw.cast(1, np.hstack([starts, ends]) / (attributes["spatial_scale"] or 1))
    return draw.node(x, rois, int64s(draw.rng.randint(0, 2, count)), **attributes)


def _taps(start: float, size: float, bins: int, ratio: int, length: int) -> tuple[Array, Array]:
    """Returns the two neighbours of each point in each bin along one axis, and their weights."""
    count = ratio or math.ceil(size / bins)
    if count < 1:
        raise UndefinedError
    points = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * size / bins
    inside = points.clip(0, length - 1)
    low = np.floor(inside)
    weights = np.stack([1 - (inside - low), inside - low], -1) * ((points >= -1) & (points <= length))[..., None]
    return np.stack([low, low + 1], -1).clip(max=length - 1).astype(int), weights


def _roi_align(sample: Sample) -> list[Array]:
    """The maximum is that of the weighted neighbours, as in ONNX's node case."""
    (x, rois, images), settings = sample.operands, sample.settings
    is_shifted = settings.get("coordinate_transformation_mode") == "half_pixel"
    bins = [settings["output_height"], settings["output_width"]]
    y = np.zeros((len(rois), x.shape[1], *bins))
    corners = rois.astype(np.float64).reshape(-1, 2, 2)[..., ::-1] * settings["spatial_scale"] - is_shifted / 2
    for pooled, image, (start, end) in zip(y, x[images].astype(np.float64), corners, strict=True):
        sizes, ratios = end - start if is_shifted else np.maximum(end - start, 1), [settings["sampling_ratio"]] * 2
        (rows, down), (columns, across) = map(_taps, start, sizes, bins, ratios, x.shape[2:])
        terms = image[:, rows][..., columns] * np.multiply.outer(down, across)
        points = rows.shape[1] * columns.shape[1]
        pooled[:] = terms.max((2, 3, 5, 6)) if settings["mode"] == "max" else terms.sum((2, 3, 5, 6)) / points
    return [y]


@hard_sweep(
    count=(1, 9, 70, Apart(0)),
    most=(1, 4, 2**31, 2**63 - 1, Apart(0), Apart(None)),
    overlap=(None, 0, 0.25, 0.5, 1),
    least_score=(None, -0.25, 0.25),
    center_point_box=(None, 0, 1),
    is_flipped=(False, True),
)
def _suppression_sweep(
    draw: HardDraw, count: int, most: Any, overlap: Any, least_score: Any, center_point_box: int, is_flipped: bool
) -> Sample:
    """The corners are whole, so an overlap that equals the threshold does so in any precision. No scores are equal."""
    batch, classes = draw.integer(1, 2), draw.integer(1, 3)
    starts, sizes = draw.rng.randint(-3, 4, (batch, count, 2)), draw.rng.randint(1, 5, (batch, count, 2))
    corners = np.stack([starts, starts + sizes], 2)
    if is_flipped:
        corners = np.where(draw.rng.randint(0, 2, (batch, count, 1, 2)), corners, corners[:, :, ::-1])
    boxes = np.concatenate([starts + sizes / 2, sizes], -1) if center_point_box else corners.reshape(batch, count, 4)
    scores = (draw.rng.uniform(size=(batch, classes, count)).argsort() + 0.3) / max(count, 1) * 2 - 1
    shape = draw.choice((), (1,))
    limits = [
        None if x is None else np.full(shape, x, kind)
        for x, kind in ((most, "i8"), (overlap, "f4"), (least_score, "f4"))
    ]
    return draw.node(floats(boxes), floats(scores), *limits, center_point_box=center_point_box)


def _suppress(sample: Sample) -> list[Array]:
    boxes, scores, *given = sample.operands
    most, overlap, least = (
        default if x is None else x.item() for x, default in zip(given, (0, 0, -np.inf), strict=True)
    )
    first, second = boxes[..., :2], boxes[..., 2:]
    if sample.settings["center_point_box"]:
        first, second = first - second / 2, first + second / 2
    low, high, selected = np.minimum(first, second), np.maximum(first, second), []
    for image, kind in np.ndindex(scores.shape[:2]):
        lows, highs, areas = low[image], high[image], (high - low)[image].prod(1)
        shared = (np.minimum(highs[:, None], highs) - np.maximum(lows[:, None], lows)).clip(0).prod(2)
        is_close, kept = shared / (areas[:, None] + areas - shared) > overlap, list[int]()
        for box in np.argsort(-scores[image, kind], kind="stable"):
            if len(kept) < most and scores[image, kind, box] > least and not is_close[box, kept].any():
                kept.append(box)
        selected += [(image, kind, box) for box in kept]
    return [int64s(selected).reshape(-1, 3)]


_ROI_INPUTS = [[[[1, 5, 2, 8], [7, 3, 4, 1], [0, 6, 9, 2]]]], [[0.5, 0.5, 3, 2.5]], int64s([0])
_ROI_ALIGN = "Y = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 1{}> (X, rois, batch_indices)"
_MAXIMUM_OF_WHAT = Dispute(
    "the text takes the maximum of interpolated values, and ONNX's node case that of their weighted terms",
    lambda sample: sample.is_hard and sample.settings["mode"] == "max",
)

OPINFOS = [
    OpInfo("NonMaxSuppression", reference=_suppress, accuracy=Accuracy.EXACT, hard_sweep=_suppression_sweep),
    OpInfo(
        "RoiAlign",
        reference=_roi_align,
        disputes=[_MAXIMUM_OF_WHAT],
        hard_sweep=_align_sweep,
        cpp_samples=[
            cpp_sample(_ROI_ALIGN.format(""), *_ROI_INPUTS),
            cpp_sample(
                _ROI_ALIGN.format(', coordinate_transformation_mode = "output_half_pixel"'),
                *_ROI_INPUTS,
                name="output_half_pixel",
                reviews=[16],
            ),
        ],
    ),
]
