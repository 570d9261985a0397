"""Transpose, Tile, DepthToSpace, SpaceToDepth and Upsample put each element of their input in other places."""

from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, int64s, is_float
from opgap.opinfo.core.workloads import Formula, Shape, TorchFormula, Workload, full_range, functional
from opgap.opinfo.resize_reference import resize_interpolated, resize_nearest

_REPEATS_SINCE = 6
_ANY_AXES_SINCE = 7


def _transpose_sweep(draw: Draw) -> Sample:
    shape = draw.shape(0, 5)
    perm = draw.rng.permutation(len(shape)).tolist()
    return draw.node(draw.array(0, shape), perm=draw.choice(perm, perm, None) or None)


@hard_sweep(shape=(*FEW_SHAPES, "aligned"), order=(None, "same", "inward", "outward", "last two", "any"))
def _hard_transpose_sweep(draw: HardDraw, shape: str, order: str | None) -> Sample:
    """Kernels have a path for moving one axis, and one for swapping the last two."""
    x = draw.array(0, draw.lengths(shape, 0 if order is None else 3))
    axes = list(range(x.ndim))
    orders = {
        "same": axes,
        "inward": axes[:1] + axes[2:] + axes[1:2],
        "outward": axes[:1] + axes[-1:] + axes[1:-1],
        "last two": axes[:-2] + axes[:-3:-1],
        "any": draw.shuffled(axes),
    }
    return draw.node(x, perm=orders.get(order or ""))


@hard_sweep(shape=FEW_SHAPES, repeated=("none", "first", "last", "first two", "all", Apart("zero")))
def _hard_tile_sweep(draw: HardDraw, shape: str, repeated: str) -> Sample:
    if draw.version < _REPEATS_SINCE:
        return _tile_sweep(draw)
    x = draw.array(0, draw.lengths(shape, 0, 5))
    repeats, parts = np.ones(x.ndim, np.int64), {"none": slice(0), "first two": slice(2), "all": slice(None)}
    part = parts.get(repeated, slice(-1, None) if repeated == "last" else slice(1))
    repeats[part] = 0 if repeated == "zero" else draw.rng.randint(2, 4, len(repeats[part]))
    return draw.node(x, repeats)


def _tile_sweep(draw: Draw) -> Sample:
    x = draw.array(0, draw.shape(1, 3))
    if draw.version < _REPEATS_SINCE:
        return draw.node(x, draw.cast(1, draw.integer(1, 3)), draw.cast(2, draw.axis(x.ndim, negative=False)))
    return draw.node(x, int64s([draw.choice(1, 2, 3) for _ in x.shape]))


def _tile(sample: Sample) -> list[Array]:
    x, repeats, *axis = sample.operands
    return [np.concatenate([x] * int(repeats), int(axis[0])) if axis else np.tile(x, repeats)]


def _blocks_sweep(draw: Draw) -> Sample:
    (batch, channels, height, width), block = draw.shape(4, 4), draw.choice(2, 2, 3, 1)
    if draw.schema.op == "DepthToSpace":
        shape = batch, channels * block**2, height, width
    else:
        shape = batch, channels, height * block, width * block
    return draw.node(draw.array(0, shape), blocksize=block, mode=draw.choice(None, "CRD"))


def _depth_to_space(sample: Sample) -> list[Array]:
    x, block = sample.operands[0], sample.settings["blocksize"]
    batch, depth, height, width = x.shape
    channels = depth // block**2
    if sample.settings.get("mode") == "CRD":
        blocks = x.reshape(batch, channels, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        blocks = x.reshape(batch, block, block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    return [blocks.reshape(batch, channels, height * block, width * block)]


def _space_to_depth(sample: Sample) -> list[Array]:
    x, block = sample.operands[0], sample.settings["blocksize"]
    (batch, channels), height, width = x.shape[:2], x.shape[2] // block, x.shape[3] // block
    order = (0, 1, 3, 5, 2, 4) if sample.settings.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    blocks = x.reshape(batch, channels, height, block, width, block).transpose(order)
    return [blocks.reshape(batch, channels * block**2, height, width)]


def _upsample_sweep(draw: Draw) -> Sample:
    x = draw.array(0, draw.shape(4, 4, empty=False), special=False)
    scales = [1.0, 1.0, draw.choice(1.0, 2.0, 2.5), draw.choice(2.0, 3.0, 1.5)]
    linear = "linear" if draw.version >= _ANY_AXES_SINCE else "bilinear"
    mode = linear if is_float(x.dtype) and draw.number % 2 else None
    as_input = floats(scales) if len(draw.schema.inputs) > 1 else None
    return draw.node(x, as_input, mode=mode, scales=scales, height_scale=scales[2], width_scale=scales[3])


def _upsample(sample: Sample) -> list[Array]:
    """The specification names no coordinates. These are those of Resize-10, which took the operator's place."""
    x, settings = sample.operands[0], sample.settings
    scales = settings.get("scales", sample.operands[-1])
    if "height_scale" in settings:
        scales = [1, 1, settings["height_scale"], settings["width_scale"]]
    inputs, asymmetric = (None, scales, None), "asymmetric"
    if settings["mode"] == "nearest":
        return [resize_nearest(x, *inputs, nearest_mode="floor", coordinate_transformation_mode=asymmetric)]
    if not is_float(x.dtype):
        raise UndefinedError
    return [resize_interpolated(x, *inputs, mode="linear", coordinate_transformation_mode=asymmetric)]


def _workload(op: str, type: str, shape: Shape, how: str, torch: TorchFormula, **fields: Any) -> Workload:
    tensor = full_range(type, shape)
    return Workload(op, f"{tensor} {how}", [tensor], torch=torch, **fields)


def _transposed(type: str, shape: Shape, *perm: int) -> Workload:
    how, torch = f"to {''.join(map(str, perm))}", lambda torch: lambda x: x.permute(perm).contiguous()
    return _workload("Transpose", type, shape, how, torch, attributes={"perm": perm})


def _tiled(type: str, shape: Shape, *repeats: int) -> Workload:
    how, torch = f"by {'x'.join(map(str, repeats))}", lambda torch: lambda x: x.repeat(repeats)
    return _workload("Tile", type, shape, how, torch, constants={1: int64s(repeats)})


def _shuffled(op: str, type: str, shape: Shape, block: int) -> Workload:
    torch = functional("pixel_shuffle" if op == "DepthToSpace" else "pixel_unshuffle", block)
    return _workload(op, type, shape, f"by {block}", torch, attributes={"blocksize": block, "mode": "CRD"}, opset=28)


def _doubled(type: str, shape: Shape) -> Workload:
    """PyTorch interpolates no signed bytes."""

    def repeated(_torch: Any) -> Formula:
        return lambda x: x[..., None, :, None].expand(-1, -1, -1, 2, -1, 2).reshape(*shape[:2], 2 * shape[2], -1)

    return _workload("Upsample", type, shape, "x2", repeated, constants={1: floats([1, 1, 2, 2])}, opset=9)


_copy = partial(OpInfo, accuracy=Accuracy.COPY, draws=2)

OPINFOS = [
    _copy(
        "Transpose",
        sweep=_transpose_sweep,
        draws=3,
        hard_sweep=_hard_transpose_sweep.for_copies(),
        edge_cases=[edge_case("Transpose", 13, "empty", [np.zeros((0, 2, 3, 3), np.float32)], perm=[0, 2, 3, 1])],
        workloads=[
            _transposed("bfloat16", (64, 256, 56, 56), 0, 2, 3, 1),
            _transposed("uint8", (256, 448, 448, 3), 0, 3, 1, 2),
        ],
    ),
    _copy(
        "Tile",
        reference=_tile,
        sweep=_tile_sweep,
        hard_sweep=_hard_tile_sweep.for_copies(),
        workloads=[_tiled("int8", (256, 1, 512, 512), 1, 4, 1, 1)],
    ),
    _copy(
        "DepthToSpace",
        reference=_depth_to_space,
        sweep=_blocks_sweep,
        workloads=[_shuffled("DepthToSpace", "bfloat16", (128, 64, 96, 96), 2)],
    ),
    _copy(
        "SpaceToDepth",
        reference=_space_to_depth,
        sweep=_blocks_sweep,
        workloads=[_shuffled("SpaceToDepth", "uint8", (128, 3, 640, 640), 2)],
    ),
    _copy(
        "Upsample",
        reference=_upsample,
        accuracy=lambda sample: Accuracy.COPY if sample.settings["mode"] == "nearest" else Accuracy.SUM,
        sweep=_upsample_sweep,
        workloads=[_doubled("int8", (128, 64, 64, 64))],
    ),
]
