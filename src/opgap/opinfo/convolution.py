"""This is the record of Col2Im, which sums sliding blocks into an image."""

import math
from itertools import product
from typing import Any

import numpy as np

from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, int64s, is_float, is_integer, limits
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, functional, shape_text


def _col2im_sweep(draw: Draw) -> Sample:
    rank = (2, 2, 3, 2, 2, 2)[draw.number]
    block = np.array([draw.integer(1, 4 if rank < 3 else 2) for _ in range(rank)])
    strides = np.array([draw.choice(1, 1, 2, 3, length) for length in block])
    dilations = np.array([draw.choice(1, 1, 2, 3) for _ in block])
    pads = np.array([[draw.choice(0, 0, 1, 2) for _ in block] for _ in range(2)])
    spans = (block - 1) * dilations + 1
    image = spans + [draw.integer(0, 12 if rank < 3 else 3) for _ in block]
    count = math.prod((image + pads.sum(0) - spans) // strides + 1)
    shape = 0 if draw.number == 3 else draw.integer(1, 2), draw.integer(1, 3) * math.prod(block), count
    x = draw.array(0, shape, -7, 7, special=False)
    x = np.rint(x) if x.dtype.kind == "c" else x  # Complex numbers are compared exactly.
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.ravel().tolist()}
    return draw.node(x, int64s(image), int64s(block), **attributes)


def _col2im(sample: Sample) -> list[Array]:
    """Adds each element of the block to every place that it has in the padded image."""
    (x, image, block), settings = sample.operands, sample.settings
    if x.dtype.kind == "O":
        raise UndefinedError
    strides, dilations = (np.array(settings[name] or [1] * len(image)) for name in ("strides", "dilations"))
    before, after = np.reshape(settings["pads"] or [0] * 2 * len(image), (2, -1))
    counts = (image + before + after - (block - 1) * dilations - 1) // strides + 1
    wide = np.float64 if is_float(x.dtype) else object if is_integer(x.dtype) else x.dtype
    columns = x.astype(wide).reshape(len(x), x.shape[1] // math.prod(block), *block, *counts)
    padded: Any = np.zeros((*columns.shape[:2], *(image + before + after)), wide)
    for element in product(*map(range, block)):
        starts = element * dilations
        padded[..., *map(slice, starts, starts + counts * strides, strides)] += columns[:, :, *element]
    y = padded[..., *map(slice, before, before + image)]
    if is_integer(x.dtype) and not ((y >= limits(x.dtype).min) & (y <= limits(x.dtype).max)).all():
        raise UndefinedError
    return [y]


def _col2im_workload(type: str, shape: Shape, length: int, stride: int, pad: int) -> Workload:
    blocks = math.prod((n + 2 * pad - length) // stride + 1 for n in shape[2:])
    return Workload(
        "Col2Im",
        f"{type} to {shape_text(shape)} block {length} stride {stride}",
        [Tensor(type, (shape[0], shape[1] * length**2, blocks))],
        {"strides": [stride] * 2, "pads": [pad] * 4},
        constants={1: int64s(shape[2:]), 2: int64s([length] * 2)},
        torch=functional("fold", shape[2:], length, padding=pad, stride=stride),
    )


OPINFOS = [
    OpInfo(
        "Col2Im",
        reference=_col2im,
        accuracy=lambda sample: Accuracy.SUM if is_float(sample.operands[0].dtype) else Accuracy.EXACT,
        sweep=_col2im_sweep,
        workloads=[
            _col2im_workload("float32", (32, 64, 56, 56), 3, 1, 1),
            _col2im_workload("float16", (32, 64, 112, 112), 4, 2, 1),
        ],
    ),
]
