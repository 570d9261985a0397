"""These operators reduce each whole plane of an image."""

from functools import partial

import numpy as np

from opgap.opinfo.core.hard_draws import SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, ones
from opgap.opinfo.core.workloads import Shape, Tensor, TorchFormula, Workload, functional
from opgap.opinfo.layer_norms import image_shape
from opgap.opinfo.lines import by_lines

_SHAPES = (2, 3, 7, 7), (3, 50, 5), (1, 2, 9, 10, 11), (0, 2, 3, 3), (2, 2, 1, 1), (1, 2, 101, 203)
_NO_IMAGES = ones(0, 2, 3, 3)


def _sweep(draw: Draw) -> Sample:
    x = draw.array(0, _SHAPES[draw.number], -0.5, 0.5, special=False)
    return draw.node(x, p=draw.choice(None, 1, 3, 1.5 if draw.version == 1 else 6))


@hard_sweep(shape=SHAPES, channels=(1, 3, 17), values=("ordinary", "positive", "negative", "large", "infinite"))
def _hard_sweep(draw: HardDraw, shape: str, channels: int, values: str, p: int | None = None) -> Sample:
    return draw.node(draw.values(0, image_shape(draw, shape, channels), values), p=p)


def _lp_pool(sample: Sample) -> list[Array]:
    x, p = abs(sample.operands[0].astype(np.float64)), sample.settings["p"]
    return [(x**p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)]


def _workload(op: str, type: str, shape: Shape, torch: TorchFormula) -> Workload:
    x = Tensor(type, shape)
    return Workload(op, str(x), [x], torch=torch, spot_check=partial(by_lines, axes=(2, 3)))


OPINFOS = [
    OpInfo(
        "GlobalAveragePool",
        sweep=_sweep,
        hard_sweep=_hard_sweep,
        edge_cases=[
            edge_case("GlobalAveragePool", 1, "empty_batch", [_NO_IMAGES], ones(0, 2, 1, 1)),
            edge_case("GlobalAveragePool", 1, "long_sum", [ones(1, 1, 300, 300)]),
            edge_case("GlobalAveragePool", 1, "volume", [floats(range(16)).reshape(1, 2, 2, 2, 2)]),
        ],
        workloads=[_workload("GlobalAveragePool", "float16", (256, 2048, 7, 7), functional("adaptive_avg_pool2d", 1))],
    ),
    OpInfo(
        "GlobalLpPool",
        reference=_lp_pool,
        sweep=_sweep,
        hard_sweep=_hard_sweep.with_options(p=(None, 1, 3)),
        edge_cases=[
            edge_case("GlobalLpPool", 2, "negative_values", [floats([[[-3, -4, -5]]])], floats([[[6]]]), p=3),
            edge_case("GlobalLpPool", 2, "zeros", [floats([[[0, 0]]])], floats([[[0]]]), p=7),
        ],
        workloads=[
            _workload(
                "GlobalLpPool",
                "float32",
                (64, 256, 56, 56),
                lambda torch: partial(torch.linalg.vector_norm, dim=(2, 3), keepdim=True),
            )
        ],
        cpp_samples=[cpp_sample("Y = GlobalLpPool (X)", [[[[1, -2], [2, 4]], [[0, 6], [-8, 0]]]])],
    ),
    OpInfo(
        "GlobalMaxPool",
        accuracy=Accuracy.EXACT,
        sweep=_sweep,
        hard_sweep=_hard_sweep,
        edge_cases=[
            edge_case("GlobalMaxPool", 1, "empty_batch", [_NO_IMAGES], ones(0, 2, 1, 1)),
            edge_case("GlobalMaxPool", 1, "negative_values", [floats([[[[-3, -2], [-5, -4]]]])]),
            edge_case("GlobalMaxPool", 1, "only_infinities", [floats([[[[-np.inf] * 2]], [[[-np.inf, 1]]]])]),
        ],
    ),
]
