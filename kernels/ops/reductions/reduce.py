"""Plans the Reduce operators, ArgMax, ArgMin and the global pools."""

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.reductions import reducers
from opgap.kernels.ops.reductions.passes import Reducer, reduce
from opgap.kernels.ops.reductions.reducers import GREATEST, LEAST, Ending, Term
from opgap.kernels.planning import Node, PlanBuilder, Tensor, normal_axes

_MakeReducer = Callable[[Tensor, int], Reducer]


def plan_reduce(node: Node, plan: PlanBuilder, *, make: _MakeReducer) -> None:
    x = node.inputs[0]
    given = node.integers("axes") if "axes" in node.host_inputs else node.attributes.get("axes")
    # With no axes each line is one element, which is still squared by ReduceSumSquare, for example.
    default = () if node.attributes.get("noop_with_empty_axes") else range(len(x.shape))
    axes = normal_axes(given or default, len(x.shape))
    y = plan.output(_reduced_shape(x, axes, node.attributes["keepdims"]), x.dtype)
    reduce(plan, y, x, axes, make(x, math.prod(x.shape[axis] for axis in axes)))


def plan_position(node: Node, plan: PlanBuilder, *, direction: int) -> None:
    x = node.inputs[0]
    if not x.shape:
        raise OpgapError("data must have an axis, but it is a scalar")
    (axis,) = axes = normal_axes([node.attributes["axis"]], len(x.shape))
    y = plan.output(_reduced_shape(x, axes, node.attributes["keepdims"]), np.dtype(np.int64))
    if y.size and not x.size:
        raise OpgapError(f"axis {axis} has no elements, so it has no position of an extreme")
    prefers_last = bool(node.attributes.get("select_last_index"))
    reduce(plan, y, x, axes, reducers.extreme_position(x, x.shape[axis], direction, prefers_last=prefers_last))


def plan_global_pool(node: Node, plan: PlanBuilder, *, make: _MakeReducer) -> None:
    x = node.inputs[0]
    if len(x.shape) < 2:
        raise OpgapError(f"the input needs a batch axis and a channel axis, but its shape is {list(x.shape)}")
    axes = range(2, len(x.shape))
    y = plan.output(_reduced_shape(x, axes, keepdims=1), x.dtype)
    reduce(plan, y, x, axes, make(x, math.prod(x.shape[2:])))


def plan_global_lp_pool(node: Node, plan: PlanBuilder) -> None:
    if not 0 < (p := node.attributes["p"]) < math.inf:
        raise OpgapError(f"p must be positive and finite, not {p}")
    plan_global_pool(node, plan, make=partial(reducers.norm, p=p))


def _reduced_shape(x: Tensor, axes: Collection[int], keepdims: int) -> tuple[int, ...]:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)


_LP_POOL_BACKING = Backing("global_lp_pool", ("reductions/norms.cu",))
"""templates/kernel/global_lp_pool/planner.j2 makes the same plan in C++."""
_MEAN = partial(reducers.summation, ending=Ending.MEAN)
_LOG_SUM = partial(reducers.summation, ending=Ending.LOGARITHM)
_L1, _SUM_SQUARE = (partial(reducers.summation, term=term) for term in (Term.MAGNITUDE, Term.SQUARE))
_MAX, _MIN = (partial(reducers.extreme, direction=direction) for direction in (GREATEST, LEAST))
_AXES = {"axes"}


def _by(make: _MakeReducer) -> Callable[[Node, PlanBuilder], None]:
    return partial(plan_reduce, make=make)


OPERATORS = [
    Operator("ReduceSum", _by(reducers.summation), [versions(1, 12), versions(13)], host_inputs=_AXES),
    Operator("ReduceMean", _by(_MEAN), [versions(1, 17), versions(18)], host_inputs=_AXES),
    Operator("ReduceL1", _by(_L1), [versions(1, 17), versions(18)], host_inputs=_AXES),
    Operator("ReduceSumSquare", _by(_SUM_SQUARE), [versions(1, 17), versions(18)], host_inputs=_AXES),
    Operator("ReduceLogSum", _by(_LOG_SUM), [versions(1, 27), versions(28)], host_inputs=_AXES),
    Operator("ReduceLogSumExp", _by(reducers.log_sum_exp), [versions(1, 27), versions(28)], host_inputs=_AXES),
    Operator("ReduceL2", _by(reducers.norm), [versions(1, 17), versions(18)], host_inputs=_AXES),
    Operator("ReduceProd", _by(reducers.multiplication), [versions(1, 17), versions(18)], host_inputs=_AXES),
    Operator("ReduceMax", _by(_MAX), [versions(1, 19), versions(20)], host_inputs=_AXES),
    Operator("ReduceMin", _by(_MIN), [versions(1, 19), versions(20)], host_inputs=_AXES),
    Operator("ArgMax", partial(plan_position, direction=GREATEST), [versions(1, 12), versions(13)]),
    Operator("ArgMin", partial(plan_position, direction=LEAST), [versions(1, 12), versions(13)]),
    Operator("GlobalAveragePool", partial(plan_global_pool, make=_MEAN), [versions(1, 21), versions(22)]),
    Operator("GlobalMaxPool", partial(plan_global_pool, make=_MAX), [versions(1, 21), versions(22)]),
    Operator("GlobalLpPool", plan_global_lp_pool, [versions(1, 21), versions(22)], backing=_LP_POOL_BACKING),
]
