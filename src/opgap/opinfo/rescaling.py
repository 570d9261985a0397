"""These operators rescale each line by what a reduction finds."""

from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array, floats
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, functional, shape_text
from opgap.opinfo.layer_norms import EPSILONS, STATISTICS
from opgap.opinfo.lines import AXIS_PATTERNS, by_lines, draw_lines, hard_lines

_EPSILON = 1e-9


def _lp_sweep(draw: Draw) -> Sample:
    shape, axes = draw_lines(draw, min_rank=1)
    return draw.node(draw.array(0, shape, special=False), axis=axes[0], p=draw.choice(None, 1, 2))


@hard_sweep(**STATISTICS, axis=(*AXES, None), p=(None, 1, 2))
def _hard_lp_sweep(draw: HardDraw, shape: str, values: str, axis: str | None, p: int | None) -> Sample:
    lengths, (named,) = hard_lines(draw, shape, axis or "last")
    return draw.node(draw.values(0, lengths, values), axis=named if axis else None, p=p)


def _lp(sample: Sample) -> list[Array]:
    """Before onnx 1.24, the reference took no absolute values."""
    x = sample.operands[0].astype(np.float64)
    norm = np.linalg.norm(x, sample.settings["p"], sample.settings["axis"], keepdims=True)
    return [x / np.where(norm == 0, 1, norm)]


def _mean_variance_sweep(draw: Draw) -> Sample:
    shape, axes = draw_lines(draw, min_rank=1)
    return draw.node(draw.array(0, shape, -2, 3, special=False), axes=axes, epsilon=draw.maybe(0.25))


@hard_sweep(**STATISTICS, axes=(*AXIS_PATTERNS, None), epsilon=EPSILONS)
def _hard_mean_variance_sweep(draw: HardDraw, shape: str, values: str, axes: str | None, epsilon: float) -> Sample:
    lengths, listed = hard_lines(draw, shape, axes, 1) if axes else (draw.lengths(shape, 4, 4), None)
    # A line of two gives 1 and -1 for any values, so its conditioning would not allow for a rounded mean.
    lengths = tuple(3 if length == 2 else length for length in lengths)
    return draw.node(draw.values(0, lengths, values), axes=listed, epsilon=epsilon)


def _mean_variance(sample: Sample) -> list[Array]:
    """Before version 29, the function body subtracts two squares, which cancel."""
    x, axes = sample.operands[0].astype(np.float64), tuple(sample.settings["axes"]) or None
    deviation = x - x.mean(axes, keepdims=True)
    return [deviation / (np.sqrt((deviation**2).mean(axes, keepdims=True)) + sample.settings.get("epsilon", _EPSILON))]


def _lp_workload(type: str, shape: Shape, axis: int) -> Workload:
    x, check = Tensor(type, shape), partial(by_lines, axes=[axis])
    formula = functional("normalize", dim=axis)
    return Workload("LpNormalization", f"{x} axis {axis}", [x], {"axis": axis}, torch=formula, spot_check=check)


def _mean_variance_workload(type: str, shape: Shape, *axes: int) -> Workload:
    def formula(torch: Any, x: Any) -> Any:
        deviation, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
        return (x - mean) / (deviation + _EPSILON)

    x = Tensor(type, shape, -3, 5)
    return Workload(
        "MeanVarianceNormalization",
        f"{x} axes {shape_text(axes)}",
        [x],
        {"axes": axes},
        torch=lambda torch: partial(formula, torch),
        spot_check=partial(by_lines, axes=axes),
    )


_IMAGES = floats([[[[1, 5], [7, 3]], [[2, 8], [0, 6]]]])

OPINFOS = [
    OpInfo(
        "LpNormalization",
        reference=_lp,
        sweep=_lp_sweep,
        hard_sweep=_hard_lp_sweep,
        edge_cases=[
            edge_case("LpNormalization", 22, "zeros", [floats([[0, 0], [-1, 3]])], floats([[0, 0], [-0.25, 0.75]]), p=1)
        ],
        workloads=[_lp_workload("float16", (65536, 768), 1)],
    ),
    OpInfo(
        "MeanVarianceNormalization",
        reference=_mean_variance,
        sweep=_mean_variance_sweep,
        hard_sweep=_hard_mean_variance_sweep,
        edge_cases=[
            edge_case(
                "MeanVarianceNormalization",
                13,
                "far_from_zero",
                [floats([99_999, 100_001] * 8)],
                floats([-1, 1] * 8),
                axes=[0],
            )
        ],
        workloads=[
            _mean_variance_workload("float32", (32, 256, 64, 64), 2, 3),
            _mean_variance_workload("float32", (32, 256, 64, 64), 0, 2, 3),
        ],
        cpp_samples=[cpp_sample("Y = MeanVarianceNormalization <axes = [0, 2, 3]> (X)", _IMAGES)],
    ),
]
