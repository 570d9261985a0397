"""Plans MelWeightMatrix. templates/kernel/mel_weight_matrix/planner.j2 does the same in C++."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.signal.scalars import at_least, output_type, scalar
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "signal/mel.cu"
_THREADS = 256
_LEAST = {"num_mel_bins": 0, "dft_length": 0, "sample_rate": 1}
_EDGES = "lower_edge_hertz", "upper_edge_hertz"


def plan_mel_weight_matrix(node: Node, plan: PlanBuilder) -> None:
    bands, length, rate = (at_least(least, name, scalar(node, name)) for name, least in _LEAST.items())
    lower, upper = (float(scalar(node, name)) for name in _EDGES)
    if not 0 <= lower <= upper < math.inf:
        raise OpgapError(f"the edges must be finite and rise from 0 or more, not from {lower} to {upper}")
    y = plan.output((length // 2 + 1, bands), output_type(node))
    if not y.size:
        return
    lowest, highest = (2595 * math.log10(1 + hertz / 700) for hertz in (lower, upper))
    bits = index_bits(y.size + _THREADS)
    params = struct(
        count=y.size,
        bands=extent(bands, bits),
        lowest_mel=np.float64(lowest),
        # ONNX's reference divides by the number of corners, so the last one stays below the upper edge.
        mel_step=np.float64((highest - lowest) / (bands + 2)),
        dft_length=np.float64(length),
        sample_rate=np.float64(rate),
    )
    (kernel,) = compile_together(_FILE, ("MelKernel", y.element.cuda))
    plan.launch(kernel, bits, ceil_div(y.size, _THREADS), _THREADS, y=y, params=params)


_BACKING = Backing("mel_weight_matrix", (_FILE,))
OPERATORS = [Operator("MelWeightMatrix", plan_mel_weight_matrix, [versions(17)], {*_LEAST, *_EDGES}, backing=_BACKING)]
