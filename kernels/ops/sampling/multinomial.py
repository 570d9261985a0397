"""Plans Multinomial."""

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import Slot
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import array, struct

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
    lengths = [classes]
    while lengths[-1] > _CHILDREN:
        lengths.append(ceil_div(lengths[-1], _CHILDREN))
    offsets = [rows * sum(lengths[1:level]) for level in range(len(lengths))]
    levels = [struct(offset=offset, length=length) for offset, length in zip(offsets, lengths, strict=True)]

    x, bits = contiguous(plan, x), index_bits(x.size + _THREADS, y.size + _THREADS)
    tree = plan.temporary((rows, sum(lengths[1:]), 2), x.element.computed_as.dtype)
    templates = (("WeighKernel", x.element.cuda), ("MultinomialKernel", x.element.cuda))
    weigh, draw = compile_together("sampling/multinomial.cu", *templates)
    for below, (offset, length) in enumerate(zip(offsets[1:], lengths[1:], strict=True)):
        count, branches = rows * length, extent(length, bits)
        params = struct(count=count, is_input=int(not below), offset=offset, branches=branches, children=levels[below])
        plan.launch(weigh, bits, ceil_div(count, _THREADS), _THREADS, tree=tree, x=x, params=params)

    params = struct(
        count=y.size,
        depth=len(levels),
        is_int64=int(y.dtype == np.int64),
        samples=extent(samples, bits),
        levels=array(levels, _MOST_LEVELS),
    )
    seed = Slot("seed") if given is None else struct(low=np.float32(given).view(np.uint32), high=np.uint32(0))
    blocks = ceil_div(y.size, _THREADS)
    plan.launch(draw, bits, blocks, _THREADS, y=y, tree=tree, x=x, seed=seed, runs=Slot("runs"), params=params)


OPERATORS = [Operator("Multinomial", plan_multinomial, [versions(7, 21), versions(22)])]
