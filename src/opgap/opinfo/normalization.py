"""This is the record of InstanceNormalization."""

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.spot_checks import by_excerpt, end_slices
from opgap.opinfo.core.sweeps import SEVERAL_BLOCKS, Draw
from opgap.opinfo.core.values import Array, floats, ones
from opgap.opinfo.core.workloads import Shape, SpotCheck, Tensor, Workload, in_network
from opgap.opinfo.layer_norms import EPSILONS, STATISTICS, image_shape


def _instance_norm_sweep(draw: Draw) -> Sample:
    """The last two draws have a huge plane, and planes whose mean is far from zero."""
    ranks = (4, 4) if draw.version == 1 else (3, 5)
    shape = {6: (1, 2, 1, SEVERAL_BLOCKS), 7: (2, 3, 9, 11)}.get(draw.number) or draw.shape(*ranks)
    centre = 20 if draw.number == 7 else 0
    x = draw.array(0, shape, centre - 2, centre + 2, special=False)
    scale, bias = (draw.array(input, shape[1:2], -2, 2, special=False) for input in (1, 2))
    return draw.node(x, scale, bias, epsilon=draw.maybe(0.01))


@hard_sweep(**STATISTICS, channels=(1, 3, 17), epsilon=EPSILONS)
def _hard_sweep(draw: HardDraw, shape: str, values: str, channels: int, epsilon: float | None) -> Sample:
    x = draw.values(0, image_shape(draw, shape, channels), values)
    if shape == "least":  # Even the usual folded scale and shift cancel for a single element.
        x = np.concatenate([x, -x], -1)
    return draw.node(x, draw.uniform(1, [channels]), draw.uniform(2, [channels]), epsilon=epsilon)


def _instance_norm(sample: Sample) -> list[Array]:
    x, scale, bias = (each.astype(np.float64) for each in sample.operands)
    plane, per_channel = tuple(range(2, x.ndim)), (-1,) + (1,) * (x.ndim - 2)
    deviation = x - x.mean(plane, keepdims=True)
    spread = np.sqrt((deviation**2).mean(plane, keepdims=True) + sample.settings["epsilon"])
    return [scale.reshape(per_channel) * deviation / spread + bias.reshape(per_channel)]


def _instance_norm_workload(type: str, shape: Shape) -> Workload:
    x, factors = Tensor(type, shape, -3, 5), [Tensor(type, shape[1:2], 0.5, 2, seed=seed) for seed in (1, 2)]

    def check(workload: Workload) -> SpotCheck:
        # The first and the last plane become the two channels of one image.
        positions = end_slices(x, shape[0] * shape[1])
        ends = (one.at(end_slices(one, one.size)) for one in factors)
        return by_excerpt(workload, [x.at(positions).reshape(1, 2, -1), *ends], positions)

    return Workload(
        "InstanceNormalization",
        str(x),
        [x, *factors],
        torch=lambda torch: lambda x, scale, bias: torch.nn.functional.instance_norm(x, weight=scale, bias=bias),
        spot_check=check,
    )


def _instance_norm_edge(name: str, x: list[int], y: list[int], **attributes: float) -> Sample:
    return edge_case("InstanceNormalization", 22, name, [floats([[x]]), ones(1), ones(1)], floats([[y]]), **attributes)


OPINFOS = [
    OpInfo(
        "InstanceNormalization",
        reference=_instance_norm,
        sweep=_instance_norm_sweep,
        draws=8,
        hard_sweep=_hard_sweep,
        edge_cases=[
            _instance_norm_edge("constant_plane", [3] * 7, [1] * 7),
            _instance_norm_edge("far_from_zero", [9999, 10001] * 8, [0, 2] * 8, epsilon=0.0),
        ],
        workloads=[
            _instance_norm_workload("float32", (32, 256, 64, 64)),
            _instance_norm_workload("float16", (1, 32, 128, 128, 128)),
            _instance_norm_workload("float16", (512, 2048, 7, 7)),
            # An exported group normalization has a long plane for each group.
            in_network("Stable Diffusion", _instance_norm_workload("float16", (2, 32, 40960))),
            in_network("Stable Diffusion XL", _instance_norm_workload("float16", (2, 32, 163840))),
            in_network("Stable Diffusion", _instance_norm_workload("float16", (1, 32, 1048576))),
            in_network("Stable Diffusion", _instance_norm_workload("float32", (1, 32, 262144))),
            in_network("CycleGAN", _instance_norm_workload("float32", (1, 64, 256, 256))),
        ],
    ),
]
