"""GridSample reads an image at the coordinates that a grid gives."""

from itertools import product
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, is_float, is_integer, limits, rounded
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, functional

_ANY_RANK_SINCE = 20
_CUBIC_A = -0.75


def _sweep(draw: Draw) -> Sample:
    is_old = draw.version < _ANY_RANK_SINCE
    mode = ("linear", "nearest", "cubic", "linear")[draw.number]
    rank = 3 if draw.number == 3 and not is_old else 2
    x = draw.array(0, [draw.integer(1, 2), *(draw.integer(2, 6) for _ in range(rank + 1))], special=False)
    grid = draw.array(1, (len(x), *draw.shape(rank, rank, empty=False), rank), -1.6, 1.6, special=False)
    padding, mode = draw.choice(None, "border", "reflection"), f"bi{mode}" if is_old and mode != "nearest" else mode
    return draw.node(x, grid, mode=mode, padding_mode=padding, align_corners=draw.maybe(1))


@hard_sweep(
    mode=(None, "linear", "nearest", "cubic"),
    padding_mode=(None, "zeros", "border", "reflection"),
    align_corners=(None, 0, 1),
    points=("inside", "far", "on pixels"),
    is_thin=(False, True),
    rank=(2, 3, Apart(1)),
    batch=(1, 2, Apart(0)),
)
def _hard_sweep(
    draw: HardDraw, mode: str | None, points: str, is_thin: bool, rank: int, batch: int, **attributes: Any
) -> Sample:
    """Points on pixels are multiples of an eighth, so some are exactly on a border or halfway between two pixels."""
    is_old = draw.version < _ANY_RANK_SINCE
    rank, reach = 2 if is_old or mode == "cubic" else rank, {"inside": 1, "far": 6}.get(points, 1.5)
    lengths = draw.shuffled([1 if is_thin else 4, *(draw.integer(2, 5) for _ in range(rank - 1))])
    grid = draw.rng.uniform(-reach, reach, (batch, *[2] * (rank - 1), draw.choice(3, 8, 17), rank))
    x, grid = (
        draw.uniform(0, (batch, draw.integer(1, 3), *lengths), -8, 8),
        np.rint(grid * 8) / 8 if points == "on pixels" else grid,
    )
    return draw.node(
        x, draw.cast(1, grid), mode=f"bi{mode}" if is_old and mode in ("linear", "cubic") else mode, **attributes
    )


def _is_nearest(sample: Sample) -> bool:
    return bool(sample.settings["mode"] == "nearest")


def _taps(sample: Sample, normal: Array, length: int) -> list[tuple[Array, Any]]:
    """Returns each tap's index on one axis, which may lie outside it, with its weight."""
    # ONNX's reference and PyTorch's CPU kernel find the nearest pixel in the grid's own type.
    is_numbered = length <= 2 ** (limits(normal.dtype).nmant + 1) or normal.itemsize > 2
    kind = (normal.dtype if is_numbered else np.float32) if _is_nearest(sample) else np.float64
    one, two, size = np.array([1, 2, length], kind)
    shifted = normal.astype(kind) + one
    exact = shifted / two * (size - one) if sample.settings["align_corners"] else (shifted * size - one) / two
    pixel = exact.astype(np.float64)
    if _is_nearest(sample):
        return [(np.rint(pixel), 1)]
    if "linear" in sample.settings["mode"]:
        return [(tap, 1 - abs(pixel - tap)) for tap in (np.floor(pixel), np.floor(pixel) + 1)]
    a, taps = _CUBIC_A, [np.floor(pixel) + step for step in (-1, 0, 1, 2)]
    near, far = [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]
    return [(tap, np.polyval(one, abs(pixel - tap))) for tap, one in zip(taps, (far, near, near, far), strict=True)]


def _padded(sample: Sample, taps: Array, length: int) -> tuple[Array, Array]:
    """Returns the pixel that each tap reads, and whether it reads one."""
    indices, padding = taps.astype(np.int64), sample.settings["padding_mode"]
    if padding == "reflection":
        rising = np.arange(length)
        cycle = np.concatenate([rising, rising[-2:0:-1] if sample.settings["align_corners"] else rising[::-1]])
        indices = cycle[indices % len(cycle)]
    return indices.clip(0, length - 1), ((indices >= 0) & (indices < length)) | (padding == "border")


def _reference(sample: Sample) -> list[Array]:
    """ONNX's reference finds coordinates in float, and holds the weights in the input's type."""
    x, grid = sample.operands
    if x.dtype.kind == "O" or (x.dtype.kind == "c" and not _is_nearest(sample)):
        raise UndefinedError
    lengths, channels_last = x.shape[2:], np.moveaxis(x, 1, -1)
    batches = np.arange(len(x)).reshape(-1, *[1] * len(lengths))
    terms = []
    for taps in product(*(_taps(sample, grid[..., -1 - k], length) for k, length in enumerate(lengths))):
        reads = [_padded(sample, tap, length) for (tap, _), length in zip(taps, lengths, strict=True)]
        is_read = np.all([is_inside for _, is_inside in reads], 0)[..., None]
        pixels = np.where(is_read, channels_last[(batches, *(index for index, _ in reads))], np.zeros((), x.dtype))
        weight = np.prod([weight for _, weight in taps], 0)
        terms.append(pixels if _is_nearest(sample) else pixels.astype(np.float64) * weight[..., None])
    y = np.moveaxis(terms[0] if _is_nearest(sample) else np.sum(terms, 0), -1, 1)
    if _is_nearest(sample) or is_float(x.dtype):
        return [y]
    y = np.where(abs(y - np.rint(y)) <= 1e-12 * np.maximum(abs(y), 1e3), np.rint(y), y)
    return [rounded(np.trunc(y), x.dtype) if is_integer(x.dtype) else y != 0]


def _accuracy(sample: Sample) -> Accuracy:
    return Accuracy.SUM if is_float(sample.operands[0].dtype) and not _is_nearest(sample) else Accuracy.EXACT


def _workload(type: str, shape: Shape) -> Workload:
    """The grid shears the image a little, as a warp by optical flow does."""
    image, (height, width) = Tensor(type, shape), shape[2:]

    def shear(positions: Any) -> Any:
        point = positions // 2
        across, down = point % width * (2 / width) - 1, point // width % height * (2 / height) - 1
        return across + down / 32 + positions % 2 * (down - across) * (31 / 32)

    grid = Tensor(type, (shape[0], height, width, 2), generate=shear)
    return Workload(
        "GridSample", f"linear {image}", [image, grid], torch=functional("grid_sample", align_corners=False)
    )


_VOLUME, _POINTS = [[[[[1, 5], [7, 3]], [[2, 8], [0, 6]]]]], [[[[[0, 0, 0], [-0.5, 0.25, 0.5], [0.75, -0.25, -0.5]]]]]

OPINFOS = [
    OpInfo(
        "GridSample",
        reference=_reference,
        accuracy=_accuracy,
        disputes=[
            Dispute(
                "the specification does not say in which type a narrow grid finds its nearest pixel",
                lambda s: _is_nearest(s) and s.operands[1].itemsize == 2,
            )
        ],
        sweep=_sweep,
        draws=4,
        hard_sweep=_hard_sweep,
        workloads=[_workload("float16", (64, 32, 128, 128))],
        # Only the prose of version 20 says that it allows a volume.
        cpp_samples=[
            cpp_sample('Y = GridSample <mode = "linear"> (X, grid)', _VOLUME, _POINTS, name="volumetric", reviews=[20])
        ],
    ),
]
