"""Plans the loop of include/elementwise.cuh. templates/kernel/function/impl.cu.j2 does the same in C++."""

from collections.abc import Sequence
from itertools import zip_longest

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, strided_layout
from opgap.kernels.planning import PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, array, struct

THREADS = 128
PACKS_PER_THREAD = 2
_NO_MEMBERS = struct()


def launch(
    plan: PlanBuilder, file: str, op: str, y: Tensor, *inputs: Tensor, members: Struct = _NO_MEMBERS, prelude: str = ""
) -> None:
    """Apply the C++ type `op`, which has these data members, to one or two inputs that broadcast to `y`."""
    if not y.size:
        return
    name = "UnaryKernel" if len(inputs) == 1 else "BinaryKernel"
    (kernel,) = compile_together(file, (name, op, inputs[0].per_pack), prelude=prelude)
    bits, blocks = grid(y, inputs)
    layouts = [strided_layout(y.shape, broadcast(x, y.shape).strides, bits) for x in inputs]
    params = struct(count=y.size, layouts=array(layouts), op=members)
    plan.launch(kernel, bits, blocks, THREADS, y=y, **dict(zip("ab", inputs, strict=False)), params=params)


def grid(y: Tensor, inputs: Sequence[Tensor], spare_blocks: int = 1) -> tuple[int, int]:
    """Return the width of an index, which may run some blocks past the end, and the number of blocks."""
    per_block = THREADS * PACKS_PER_THREAD * inputs[0].per_pack
    return index_bits(y.size + spare_blocks * per_block, *(x.span for x in inputs)), ceil_div(y.size, per_block)


def common_shape(*inputs: Tensor) -> tuple[int, ...]:
    """Return the shape to which the inputs broadcast."""
    lengths = [set(axis) - {1} for axis in zip_longest(*(reversed(x.shape) for x in inputs), fillvalue=1)]
    if any(len(own) > 1 for own in lengths):
        raise OpgapError(f"shapes {' and '.join(str(list(x.shape)) for x in inputs)} do not broadcast")
    return tuple(max(own, default=1) for own in reversed(lengths))


def broadcast(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(x.shape, x.byte_strides, strict=True))
    return x._replace(shape=shape, byte_strides=(0,) * (len(shape) - len(strides)) + strides)
