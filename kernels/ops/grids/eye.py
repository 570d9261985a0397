"""Plans EyeLike."""

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.planning import Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import struct, to_bits

_THREADS = 256
_PACKS_PER_THREAD = 2


def plan_eye_like(node: Node, plan: PlanBuilder) -> None:
    x, k = node.inputs[0], node.attributes["k"]
    if len(x.shape) != 2:
        raise OpgapError(f"the input must have 2 axes, not shape {list(x.shape)}")
    y = plan.output(x.shape, x.dtype if node.attributes["dtype"] is None else node.dtype("dtype"))
    if not y.size or y.element.kind == "string":  # The output's type is checked against the schema afterwards.
        return
    rows, columns = y.shape
    ones = min(rows + min(k, 0), columns - max(k, 0))
    start = 0 if ones <= 0 else k if k > 0 else -k * columns
    end, per_block = start + max(ones, 0) * (columns + 1), _THREADS * _PACKS_PER_THREAD * y.per_pack
    bits = index_bits(y.size + per_block + 2 * (columns + 1))
    params = struct(count=y.size, start=start, end=end, one=to_bits(1, y.dtype), step=extent(columns + 1, bits))
    (kernel,) = compile_together("grids/eye.cu", ("EyeLikeKernel", y.element.cuda_word, _PACKS_PER_THREAD))
    plan.launch(kernel, bits, ceil_div(y.size, per_block), _THREADS, y=y, params=params)


OPERATORS = [Operator("EyeLike", plan_eye_like, [versions(9, 21), versions(22)])]
