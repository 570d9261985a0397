"""The record of Det."""

from typing import Any

import numpy as np

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array, floats, ones
from opgap.opinfo.core.workloads import Shape, Tensor, Workload

_SHAPES = [(131, 4, 4), (2, 3, 3, 3), (7, 7), (0, 4, 4), (3, 9, 9), (2, 70, 70)]


def _sweep(draw: Draw) -> Sample:
    """A shuffled diagonal with some noise needs pivoting, is well conditioned, and has a determinant near 1 or -1."""
    shape = _SHAPES[draw.number]
    x = draw.rng.uniform(-1, 1, shape) / shape[-1]
    for matrix in x.reshape(-1, *shape[-2:]):
        matrix += draw.rng.permutation(np.diag(draw.rng.choice([-1, 1], shape[-1])))
    return draw.node(draw.cast(0, x))


def _det(sample: Sample) -> list[Array]:
    return [np.asarray(np.linalg.det(sample.operands[0].astype(np.float64)))]


def _with(size: int, index: int | tuple[int, int], value: float) -> Array:
    x = np.eye(size, dtype=np.float32)[::-1] + np.float32(0.25)
    x[index] = value
    return x


def _workload(shape: Shape) -> Workload:
    """The matrices are those of the sweep, with noise from a hash of the position."""
    size = shape[-1]

    def generate(at: Any) -> Any:
        noise = (at % 65521 * (at % 8191) % 2003 / 1001 - 1) / size
        return noise + (at // size % size == (at + 1) % size)

    x = Tensor("float32", shape, generate=generate)
    return Workload("Det", str(x), [x], torch=lambda torch: torch.linalg.det)


OPINFOS = [
    OpInfo(
        "Det",
        reference=_det,
        sweep=_sweep,
        draws=len(_SHAPES),
        edge_cases=[
            edge_case("Det", 22, "no_rows", [ones(2, 0, 0)], ones(2)),
            *(
                edge_case("Det", 22, f"{name}_{size}", [_with(size, index, value)], floats(value))
                for name, index, value in (("zero_row", 1, 0), ("nan", (1, 0), np.nan))
                for size in (4, 40)
            ),
        ],
        workloads=[_workload(shape) for shape in ((4_000_000, 4, 4), (20_000, 32, 32), (16, 256, 256))],
    )
]
