"""Plans GatherND."""

from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.movement.indexing import by_tuples
from opgap.kernels.ops.movement.strided import word_of
from opgap.kernels.planning import Node, PlanBuilder, compile_together


def plan_gather_nd(node: Node, plan: PlanBuilder) -> None:
    x, indices = contiguous(plan, node.inputs[0]), contiguous(plan, node.inputs[1])
    indexing, shape = by_tuples(x.shape, indices, node.attributes.get("batch_dims", 0))
    y = plan.output(shape, x.dtype)
    if y.size:
        size = indexing.widest_word(x)
        (kernel,) = compile_together("movement/gather.cu", ("GatherKernel", word_of(size)))
        indexing.grouped(size // x.dtype.itemsize).launch(plan, kernel, y=y, x=x)


OPERATORS = [Operator("GatherND", plan_gather_nd, [versions(11, 28), versions(29)])]
