"""Plans Multinomial. templates/kernel/multinomial/planner.j2 does the same in C++."""

from itertools import pairwise

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import Slot
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import array, struct

_FILE = "sampling/multinomial.cu"
_THREADS = 128
_CHILDREN = 16
_MOST_LEVELS = 10


def plan_multinomial(node: Node, plan: PlanBuilder) -> None:
    x, samples, given = node.inputs[0], node.attributes["sample_size"], node.attributes["seed"]
    if len(x.shape) != 2 or samples < 0:
        raise OpgapError(f"cannot draw {samples} samples for each row of an input of shape {list(x.shape)}")
    (rows, classes), y = x.shape, plan.output((x.shape[0], samples), node.dtype("dtype"))
    if not y.size:
        return
    if not classes:
        raise OpgapError("there is no class to draw")
    lengths = [classes, ceil_div(classes, _CHILDREN)]
    while lengths[-1] > 1:
        lengths.append(ceil_div(lengths[-1], _CHILDREN))
    x, bits = contiguous(plan, x), index_bits(x.size + _THREADS, y.size + _THREADS)
    shares = plan.temporary((rows, sum(lengths[1:]), _CHILDREN), np.dtype(np.float32))
    weights = plan.temporary((rows, sum(lengths[1:]), 2), x.element.computed_as.dtype)
    weigh, draw = compile_together(_FILE, ("WeighKernel", x.element.cuda), ("MultinomialKernel",))
    levels, offset = [], 0
    for children, branches in pairwise(lengths):
        count, below = rows * branches, max(offset - rows * children, 0)
        params = struct(
            count=count, offset=offset, children=children, children_offset=below, branches=extent(branches, bits)
        )
        blocks = ceil_div(count, _THREADS)
        plan.launch(weigh, bits, blocks, _THREADS, shares=shares, weights=weights, x=x, params=params)
        levels.append(struct(offset=offset, branches=branches))
        offset += count

    params = struct(
        count=y.size,
        depth=len(levels),
        is_int64=int(y.dtype == np.int64),
        samples=extent(samples, bits),
        levels=array(levels, _MOST_LEVELS),
    )
    seed = Slot("seed") if given is None else struct(low=np.float32(given).view(np.uint32), high=np.uint32(0))
    blocks = ceil_div(y.size, _THREADS)
    plan.launch(draw, bits, blocks, _THREADS, y=y, shares=shares, seed=seed, runs=Slot("runs"), params=params)


_BACKING = Backing("multinomial", (_FILE,))
OPERATORS = [Operator("Multinomial", plan_multinomial, [versions(7, 21), versions(22)], backing=_BACKING)]
