"""The outputs of EyeLike and AffineGrid follow from coordinates."""

from functools import partial

import numpy as np

from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.spot_checks import by_slices, scattered
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, int64s, ones, type_number
from opgap.opinfo.core.workloads import SQUARE, Shape, SpotCheck, Tensor, Workload, functional, shape_text


def _eye_sweep(draw: Draw) -> Sample:
    shape = draw.shape(2, 2)
    omits_dtype = draw.types["T1"] == draw.types["T2"] and draw.choice(True, False)
    k = draw.choice(None, 1, -1, draw.integer(-shape[0] - 1, shape[1] + 1))
    return draw.node(draw.array(0, shape), k=k, dtype=None if omits_dtype else type_number(draw.types["T2"]))


def _eye(sample: Sample) -> list[Array]:
    rows, columns = np.indices(sample.operands[0].shape)
    return [(columns - rows == sample.settings["k"]).astype(np.float64)]


def _eye_workload(type: str) -> Workload:
    tensor, step = Tensor(type, SQUARE, 0, 0), SQUARE[1] + 1

    def check(_workload: Workload) -> SpotCheck:
        positions = np.union1d(scattered(tensor), np.arange(0, tensor.size, step))
        return SpotCheck(positions, positions % step == 0)

    return Workload(
        "EyeLike",
        str(tensor),
        [tensor],
        torch=lambda torch: lambda x: torch.eye(*x.shape, dtype=x.dtype, device=x.device),
        spot_check=check,
        traffic=lambda workload: tensor.nbytes,  # The input is not read.
    )


def _grid_sweep(draw: Draw) -> Sample:
    rank = draw.choice(2, 3)
    lengths = draw.shape(rank, rank, empty=False)
    batch = 0 if draw.number == 3 else draw.integer(1, 3)
    theta = draw.array(0, (batch, rank, rank + 1), -2, 2, special=False)
    return draw.node(theta, int64s([batch, draw.integer(1, 3), *lengths]), align_corners=draw.maybe(1))


def _grid(sample: Sample) -> list[Array]:
    """A single pixel lies at 0, even with aligned corners."""
    theta, size = sample.operands
    ends = [1 if n > 1 and sample.settings["align_corners"] else 1 - 1 / n for n in size[2:]]
    mesh = np.meshgrid(*(np.linspace(-end, end, n) for end, n in zip(ends, size[2:], strict=True)), indexing="ij")
    points = np.stack([*reversed(mesh), np.ones(size[2:])], -1)
    return [np.einsum("nij,...j->n...i", theta.astype(np.float64), points)]


def _grid_workload(type: str, size: Shape) -> Workload:
    rank = len(size) - 2
    return Workload(
        "AffineGrid",
        f"{type} {shape_text(size)}",
        [Tensor(type, (size[0], rank, rank + 1), -1, 1)],
        constants={1: int64s(size)},
        torch=functional("affine_grid", list(size), align_corners=False),
        spot_check=partial(by_slices, constants={1: int64s([2, *size[1:]])}),
    )


OPINFOS = [
    OpInfo(
        "AffineGrid",
        reference=_grid,
        disputes=[
            Dispute(
                "a single pixel cannot lie at both corners",
                lambda s: s.settings["align_corners"] and 1 in s.operands[1][2:],
            )
        ],
        sweep=_grid_sweep,
        draws=8,
        workloads=[_grid_workload("float32", (128, 3, 512, 512)), _grid_workload("float16", (16, 1, 128, 128, 128))],
    ),
    OpInfo(
        "EyeLike",
        reference=_eye,
        accuracy=Accuracy.COPY,
        sweep=_eye_sweep,
        draws=4,
        edge_cases=[edge_case("EyeLike", 9, "no_rows", [ones(0, 4)])],
        workloads=[_eye_workload("float32")],
    ),
]
