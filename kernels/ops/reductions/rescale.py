"""Plans LpNormalization and MeanVarianceNormalization, which rescale each line by what a reduction finds.

templates/kernel/planning/rescale.j2 does the same in C++.
"""

import math
from collections.abc import Collection

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, contiguous_strides, strided_layout
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.reductions import passes
from opgap.kernels.ops.reductions.passes import THREADS, Reducer
from opgap.kernels.ops.reductions.reducers import real_of
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits, normal_axes
from opgap.kernels.structs import struct

_FILE = "reductions/rescale.cu"
_PACKS_PER_THREAD = 2
_IN_CACHE = passes.Tuning(max_loads=4)
"""With few loads for each thread, the lines of all running blocks fit in the cache together."""
_EPSILON = 1e-9
"""The function body adds this to the deviation in the versions that have no attribute for it."""


def plan_lp_normalization(node: Node, plan: PlanBuilder) -> None:
    x, p = node.inputs[0], node.attributes["p"]
    if p not in (1, 2):
        raise OpgapError(f"p must be 1 or 2, not {p}")
    if not x.shape:
        raise OpgapError("the input must have an axis, but it is a scalar")
    axes, size = normal_axes([node.attributes["axis"]], len(x.shape)), real_of(x).itemsize
    _rescale(plan, x, axes, Reducer(_FILE, f"UnitNorm<{x.element.cuda}, {p}>", 3 * size), 2 * size)


def plan_mean_variance_normalization(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    axes, real = normal_axes(node.attributes["axes"] or range(len(x.shape)), len(x.shape)), real_of(x)
    settings = struct(epsilon=real.type(node.attributes.get("epsilon", _EPSILON)))
    size = 4 * real.itemsize
    _rescale(plan, x, axes, Reducer(_FILE, f"UnitVariance<{x.element.cuda}>", size, settings), size)


def _rescale(plan: PlanBuilder, x: Tensor, axes: Collection[int], reducer: Reducer, result_bytes: int) -> None:
    """One launch does it all if a block can have whole lines. Otherwise the input is reduced, and then read again."""
    y = plan.output(x.shape, x.dtype)
    if not y.size:
        return
    x = contiguous(plan, x, aligned=True)
    columns = {("Columns", n): f"RescaleColumnsKernel<{reducer.name}, {n}>" for n in (1, passes.widest_bundle(x))}
    kernels = {(kind, 1): f"Rescale{kind}Kernel<{reducer.name}>" for kind in ("Rows", "Tiles")} | columns
    (by_elements,) = compile_together(_FILE, ("RescaleElementsKernel", reducer.name))
    reducer = reducer._replace(other_kernels=(*kernels.values(), *by_elements.module.kernels))
    module = passes.module_of(x, reducer)

    runs = passes.runs_of((size, axis in axes) for axis, size in enumerate(x.shape))
    first, rest = passes.next_pass(runs, x, _IN_CACHE)
    if not any(run.is_reduced for run in rest):
        plan.steps.append(first.launch(module, kernels[first.kernel, first.bundle], x, reducer, y=y.slot))
        return
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    results = plan.scratch(math.prod(kept) * result_bytes)
    passes.reduce_runs(plan, results, x, runs, reducer)
    strides = [0 if axis in axes else stride for axis, stride in enumerate(contiguous_strides(kept))]
    per_block = THREADS * _PACKS_PER_THREAD * x.per_pack
    bits = index_bits(x.size + per_block)
    params = struct(count=x.size, layout=strided_layout(x.shape, strides, bits))
    kernel = by_elements._replace(module=module)
    plan.launch(kernel, bits, ceil_div(x.size, per_block), THREADS, y=y, x=x, results=results, params=params)


OPERATORS = [
    Operator(
        "LpNormalization",
        plan_lp_normalization,
        [versions(1, 21), versions(22)],
        backing=Backing("lp_normalization", (_FILE,)),
    ),
    Operator(
        "MeanVarianceNormalization",
        plan_mean_variance_normalization,
        [versions(9, 28), versions(29)],
        backing=Backing("mean_variance_normalization", (_FILE,)),
    ),
]
