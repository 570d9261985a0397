"""Plans Mean. templates/kernel/mean/planner.j2 does the same in C++."""

from opgap.kernels.layout import StridedAxis, merged, strided_layout
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.ops.elementwise.broadcasting import variadic_shape
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together
from opgap.kernels.structs import array, struct

_FILE = "elementwise/mean.cu"
_INPUTS_PER_LAUNCH = _MAX_AXES = 8


def plan_mean(node: Node, plan: PlanBuilder) -> None:
    given, shape = list(node.inputs.values()), variadic_shape(node)
    y = plan.output(shape, given[0].dtype)
    if not y.size:
        return
    bits, blocks = loop.grid(y, given, spare_blocks=2)
    inputs = [_with_few_axes(plan, loop.broadcast(x, shape)) for x in given]
    sums = None
    if len(inputs) > _INPUTS_PER_LAUNCH:
        sums = plan.temporary((blocks, loop.THREADS, loop.PACKS_PER_THREAD, y.per_pack), y.element.computed_as.dtype)
    (kernel,) = compile_together(_FILE, ("MeanKernel", y.element.cuda))
    for first in range(0, len(inputs), _INPUTS_PER_LAUNCH):
        own = inputs[first : first + _INPUTS_PER_LAUNCH]
        layouts = array([strided_layout(shape, x.strides, bits, _MAX_AXES) for x in own], _INPUTS_PER_LAUNCH)
        params = struct(count=y.size, inputs=len(own), previous=first, total=len(inputs), layouts=layouts)
        pointers = {f"x{n}": own[n] if n < len(own) else None for n in range(_INPUTS_PER_LAUNCH)}
        plan.launch(kernel, bits, blocks, loop.THREADS, y=y, sums=sums, **pointers, plan=params)


def _with_few_axes(plan: PlanBuilder, x: Tensor) -> Tensor:
    """An input with more axes than the kernel takes is expanded first."""
    if len(merged(map(StridedAxis, x.shape, x.strides))) <= _MAX_AXES:
        return x
    expanded = plan.temporary(x.shape, x.dtype)
    loop.launch(plan, _FILE, "ExpandOp", expanded, x)
    return expanded


OPERATORS = [Operator("Mean", plan_mean, [versions(1, 12), versions(13)], backing=Backing("mean", (_FILE,)))]
