"""This is the record of Resize. Its sweep uses scales that a float holds exactly, so a tie is one in any precision."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.node_cases import ONNX_RELEASE
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import BEYOND_FLOAT, Array, array, dtype, floats, int64s, is_float, is_integer
from opgap.opinfo.core.workloads import STANDARD, VARIED, in_network, in_set
from opgap.opinfo.resize_reference import CROP, resize_interpolated, resize_nearest
from opgap.opinfo.resize_workloads import resize_workload

_TRANSFORM_SINCE = {
    "half_pixel": 11,
    "half_pixel_symmetric": 19,
    "pytorch_half_pixel": 11,
    "align_corners": 11,
    "asymmetric": 10,
    "tf_half_pixel_for_nn": 11,
    CROP: 11,
}
_TRANSFORM_UNTIL = {"tf_half_pixel_for_nn": 12}
_SCALES = (0.25, 0.5, 0.625, 0.75, 1, 1.125, 1.5, 2, 2, 2.5, 3)


def _interpolates(kind: np.dtype[Any]) -> bool:
    return is_float(kind) or is_integer(kind)


def _sweep(draw: Draw) -> Sample:
    kind = dtype(draw.element())
    modes = ("nearest", "linear") if draw.version == 10 else ("nearest", "linear", "cubic")
    mode = modes[draw.number % len(modes)] if _interpolates(kind) else "nearest"
    transforms = [name for name, since in _TRANSFORM_SINCE.items() if since <= draw.version]
    transform = draw.choice(*(name for name in transforms if draw.version <= _TRANSFORM_UNTIL.get(name, draw.version)))
    # Most draws are images and volumes, which is all that some kernels take.
    outer = draw.choice((), (1, 2), (2, 3), (2, 1), (0, 2) if draw.number == 3 else (1, 1))
    inner = [draw.choice(1, 2, 3, 4, 5, 8, 13, 20, 37) for _ in range(draw.choice(2, 2, 2, 2, 3, 1))]
    shape = (*outer, *inner)
    # A short axis must not shrink to nothing.
    scales = [1.0] * len(outer) + [max(draw.choice(*_SCALES), {1: 1, 2: 0.5, 3: 0.5}.get(n, 0)) for n in inner]
    named = "axes" in draw.schema.attributes and draw.choice(True, False, False)
    axes = [int(a) - draw.choice(0, len(shape)) for a in draw.rng.permutation(range(len(outer), len(shape)))]
    axes = axes if named else list(range(len(shape)))
    scaled = floats([scales[axis] for axis in axes])
    x = draw.array(0, shape, -100, 100, special=mode == "nearest")
    if draw.version == 10:
        return draw.node(x, scaled, mode=mode)

    # Version 11 has no optional inputs, and takes empty ones.
    absent = [draw.cast(1, []), floats([])] if draw.version == 11 else [None, None]
    roi = absent[0]
    if transform == CROP:
        ends = [(draw.integer(-2, 3) / 8, draw.integer(5, 10) / 8) if scales[a] != 1 else (0, 1) for a in axes]
        roi = draw.cast(1, np.transpose(ends).ravel())
    by_size = transform == CROP or draw.choice(True, False)
    sizes = int64s([shape[axis] if scales[axis] == 1 else draw.integer(1, 3 * shape[axis]) for axis in axes])
    return draw.node(
        x,
        roi,
        *((absent[1], sizes) if by_size else (scaled,)),
        mode=mode,
        coordinate_transformation_mode=transform,
        axes=axes if named else None,
        keep_aspect_ratio_policy=draw.choice(None, "not_larger", "not_smaller") if named and by_size else None,
        extrapolation_value=draw.choice(None, 1.0) if transform == CROP and kind.kind != "O" else None,
        nearest_mode=draw.choice(None, "round_prefer_ceil", "floor", "ceil") if mode == "nearest" else None,
        antialias=draw.choice(None, None, 1) if mode != "nearest" else None,
        cubic_coeff_a=draw.maybe(-0.5) if mode == "cubic" else None,
        exclude_outside=draw.maybe(1) if mode == "cubic" else None,
    )


_LAYOUTS = {"image": "--xx", "channels last": "-xx-", "matrix": "xx", "volume": "--xxx", "line": "--x", "rows": "--x-"}
"""Each `x` is an axis that is resized."""


@hard_sweep(
    transform=(None, *_TRANSFORM_SINCE),
    mode=(None, "round_prefer_ceil", "floor", "ceil", "linear", "cubic"),
    layout=tuple(_LAYOUTS),
    change=("double", "up", "down", "both", "to one", "from one"),
    given=("scales", "sizes", "not_larger", "not_smaller"),
    names_axes=(False, True),
    antialias=(None, 1),
    exclude_outside=(None, 1),
    cubic_coeff_a=(None, -0.5),
)
def _hard_sweep(
    draw: HardDraw,
    transform: str | None,
    mode: str | None,
    layout: str,
    change: str,
    given: str,
    names_axes: bool,
    **filtering: Any,
) -> Sample:
    """A `mode` that is no interpolation is a way of rounding to the nearest element."""
    if draw.version == 10:
        return _sweep(draw)
    if transform and not _TRANSFORM_SINCE[transform] <= draw.version <= _TRANSFORM_UNTIL.get(transform, draw.version):
        transform = None
    resized = [axis for axis, mark in enumerate(_LAYOUTS[layout]) if mark == "x"]
    shape, scales = [draw.integer(1, 3) for _ in _LAYOUTS[layout]], np.ones(len(_LAYOUTS[layout]))
    for axis in resized:
        shape[axis] = {"from one": 1, "to one": 4}.get(change) or draw.choice(4, 5, 7, 8, 17)
        choices = {"double": (2,), "down": _SCALES[:4], "both": _SCALES, "to one": (0.25,)}.get(change, _SCALES[5:])
        scales[axis] = draw.choice(*choices)
    has_policy = given.startswith("not") and draw.has("axes")
    names_axes = (names_axes or has_policy) and draw.has("axes")
    axes = draw.shuffled(resized) if names_axes else list(range(len(shape)))
    interpolates = mode in ("linear", "cubic") and _interpolates(dtype(draw.element()))
    roi = draw.cast(1, []) if draw.version == 11 or not draw.integer(0, 3) else None
    if transform == CROP:
        ends = [(draw.integer(-2, 3) / 8, draw.integer(5, 10) / 8) if axis in resized else (0, 1) for axis in axes]
        roi = draw.cast(1, np.transpose(ends).ravel())
    by_size = floats([]) if draw.version == 11 else None, int64s(np.ceil(scales * shape)[axes])
    return draw.node(
        draw.array(0, shape, -100, 100, special=not interpolates),
        roi,
        *((floats(scales[axes]),) if given == "scales" and transform != CROP else by_size),
        axes=[draw.spelled(axis, len(shape)) for axis in axes] if names_axes else None,
        coordinate_transformation_mode=transform,
        keep_aspect_ratio_policy=given if has_policy else None,
        extrapolation_value=draw.maybe(7.0) if transform == CROP and draw.element() != "string" else None,
        **_mode_attributes(mode if interpolates or mode not in ("linear", "cubic") else None, **filtering),
    )


def _mode_attributes(mode: str | None, antialias: int | None, **cubic: Any) -> dict[str, Any]:
    if mode not in ("linear", "cubic"):
        return {"nearest_mode": mode}
    return {"mode": mode, "antialias": antialias, **(cubic if mode == "cubic" else {})}


def _reference(sample: Sample) -> list[Array]:
    x, *inputs = sample.operands
    settings = dict(sample.settings)
    if sample.schema.version == 10:
        inputs = [None, *inputs, None]
        settings |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "by_scale"}
    if settings["mode"] == "nearest":
        if x.dtype.kind == "O" and settings["coordinate_transformation_mode"] == CROP:
            raise UndefinedError
        ignored = ("mode", "antialias", "exclude_outside", "cubic_coeff_a")
        return [resize_nearest(x, *inputs, **{name: settings[name] for name in settings.keys() - ignored})]
    if not _interpolates(x.dtype) or not np.isfinite(x.astype(np.float64)).all():
        raise UndefinedError
    del settings["nearest_mode"]
    return [resize_interpolated(x, *inputs, **settings)]


def _scaled(name: str, x: Array, scales: Sequence[float], y: Array, **attributes: Any) -> Sample:
    return edge_case("Resize", 19, name, [x, None, floats(scales)], y, **attributes)


def _sized(name: str, x: Array, sizes: Sequence[int], y: Array, **attributes: Any) -> Sample:
    return edge_case("Resize", 19, name, [x, None, None, int64s(sizes)], y, **attributes)


_SEVEN = array("uint8", [7])
_EDGES = [
    _scaled("nearest_copies_infinity", floats([1, np.inf]), [2], floats([1, 1, np.inf, np.inf])),
    _scaled("nearest_copies_int64", int64s([2**53 + 1]), [2], int64s([2**53 + 1] * 2)),
    _sized("nearest_tie", floats(range(20)), [6], floats([1, 5, 8, 11, 15, 18]), nearest_mode="round_prefer_ceil"),
    _scaled(
        "linear_same_shape",
        floats([[100, 200]]),
        [1, 1.3],
        floats([[111.53846, 188.46154]]),
        mode="linear",
        coordinate_transformation_mode="half_pixel_symmetric",
    ),
    _scaled("length_from_float32_scale", np.ones(10, np.float32), [0.7], np.ones(6, np.float32)),
    _scaled(
        "linear_rounds_integers",
        array("uint8", [[1, 2, 3, 4], [5, 6, 7, 8]]),
        [0.6, 0.6],
        array("uint8", [[3, 4]]),
        mode="linear",
    ),
    _scaled(
        "linear_on_channels",
        floats(range(4)).reshape(1, 2, 1, 2),
        [1, 2, 1, 1],
        floats([0, 1, 0.5, 1.5, 1.5, 2.5, 2, 3]).reshape(1, 4, 1, 2),
        mode="linear",
    ),
    _sized("more_outputs_than_a_float_counts", _SEVEN, [BEYOND_FLOAT], np.broadcast_to(_SEVEN, BEYOND_FLOAT)),
]

_DISPUTES = [
    Dispute(
        "onnx 1.24 changed this case's answer to ONNX Runtime's",
        lambda s: re.match("test_resize_downsample_scales_.*_align_corners", s.name) and ONNX_RELEASE < (1, 24),
    ),
    Dispute("version 10 names no coordinates and no rounding", lambda s: s.schema.version == 10),
]
_STANDARD = in_set(
    STANDARD,
    resize_workload("nearest", "float32", (1, 128, 48, 48, 48), 2),
    resize_workload("nearest", "float16", (1, 128, 48, 48, 48), 2),
    resize_workload("nearest", "float32", (1, 256, 24, 24, 24), 2),
    resize_workload("nearest", "float32", (1, 128, 48, 48, 48), 1.5),
    resize_workload("nearest", "float32", (1, 128, 96, 96, 96), 0.5),
    resize_workload("nearest", "float16", (8, 256, 128, 128), 2),
    resize_workload("linear", "float32", (8, 128, 128, 128), 2),
    resize_workload("linear", "float32", (1, 64, 48, 48, 48), 2),
    resize_workload("cubic", "float32", (8, 128, 128, 128), 2),
    resize_workload("linear", "float32", (16, 3, 1024, 1024), 0.25, antialias=True),
)
_VARIED = in_set(
    VARIED,
    resize_workload("nearest", "float32", (1, 125, 47, 49, 51), 1.75),
    resize_workload("nearest", "float16", (7, 251, 113, 127), 2.25),
    resize_workload("nearest", "uint8", (32, 3, 720, 1280), 2),
    resize_workload("nearest", "float16", (8, 128, 128, 256), 2, channels_last=True),
    resize_workload("linear", "float32", (7, 125, 113, 127), 1.75),
    resize_workload("linear", "float16", (8, 128, 128, 256), 2, channels_last=True),
    resize_workload("linear", "uint8", (16, 720, 1280, 3), 1.5, channels_last=True),
    resize_workload("linear", "float32", (1, 61, 47, 49, 51), 1.75),
    resize_workload("cubic", "float32", (3, 3, 1081, 1921), 1.25),
    resize_workload("cubic", "float32", (9, 3, 1080, 1920), 0.375, antialias=True),
)
_NETWORKS = [
    in_network("YOLOv8", resize_workload("nearest", "float16", (16, 512, 20, 20), 2)),
    in_network("Stable Diffusion", resize_workload("nearest", "float16", (1, 512, 128, 128), 2)),
    in_network("Mask R-CNN", resize_workload("nearest", "float32", (2, 256, 50, 67), (100, 134))),
    in_network("DeepLabV3", resize_workload("linear", "float32", (8, 21, 65, 65), (513, 513), align_corners=True)),
    in_network("DeepLabV3+", resize_workload("linear", "float32", (4, 256, 33, 33), (129, 129), align_corners=True)),
    in_network("PSPNet", resize_workload("linear", "float32", (4, 512, 6, 6), (60, 60), align_corners=True)),
    in_network("U-Net", resize_workload("linear", "float32", (8, 512, 28, 28), (56, 56), align_corners=True)),
    in_network("SegFormer", resize_workload("linear", "float16", (4, 256, 16, 16), (128, 128))),
    in_network("DPT", resize_workload("linear", "float16", (4, 256, 19, 19), (37, 37), align_corners=True)),
    in_network("DPT", resize_workload("linear", "float16", (1, 128, 296, 296), (518, 518), align_corners=True)),
    in_network("SAM", resize_workload("linear", "float32", (8, 3, 256, 256), (1024, 1024))),
    in_network("DINOv2", resize_workload("cubic", "float32", (1, 1024, 37, 37), (46, 62))),
    in_network("CLIP", resize_workload("cubic", "float32", (32, 3, 480, 640), (224, 224), antialias=True)),
    in_network("ViT", resize_workload("linear", "float32", (16, 3, 720, 1280), (224, 224), antialias=True)),
]

OPINFOS = [
    OpInfo(
        "Resize",
        has_weights=True,
        reference=_reference,
        accuracy=lambda sample: Accuracy.COPY if sample.settings["mode"] == "nearest" else Accuracy.SUM,
        disputes=_DISPUTES,
        sweep=_sweep,
        hard_sweep=_hard_sweep,
        draws=24,
        edge_cases=_EDGES,
        workloads=[*_STANDARD, *_VARIED, *_NETWORKS],
        host_workload=resize_workload("nearest", "float32", (1, 1, 4, 4), 2),
    )
]
