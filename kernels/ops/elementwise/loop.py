"""Plans the loop of include/elementwise.cuh. templates/kernel/planning/elementwise.j2 does the same in C++."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, strided_layout
from opgap.kernels.planning import PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, array, struct

THREADS = 128
PACKS_PER_THREAD = 2
_PACKS_PER_BLOCK = THREADS * PACKS_PER_THREAD
_ENOUGH_BYTES = 8
"""A thread of the flat loop is quickest with one pack, at any size, if it loads this much of an input for it."""
_KERNELS = {1: "UnaryKernel", 2: "BinaryKernel", 3: "TernaryKernel"}
_NO_MEMBERS = struct()


class _Loop(NamedTuple):
    layout: str
    per_pack: int
    packs: int

    def __str__(self) -> str:
        return f"ElementwiseLoop<{self.layout}, {self.per_pack}, {self.packs}>"


def launch(
    plan: PlanBuilder,
    file: str,
    op: str,
    y: Tensor,
    *inputs: Tensor,
    members: Struct = _NO_MEMBERS,
    prelude: str = "",
    name: str | None = None,
    **pointers: Tensor | None,
) -> None:
    """Apply the C++ type `op`, which has these data members, to at most three inputs that broadcast to `y`.

    An operator may `name` a kernel of its own, which takes the `pointers` after the inputs.
    """
    if not y.size:
        return
    operands = [broadcast(x, y.shape) for x in inputs]
    per_pack, is_flat = min(x.per_pack for x in (y, *inputs)), all(map(_is_flat, operands))
    loaded_bytes = per_pack * max(x.dtype.itemsize for x in inputs)
    flat = _Loop("FlatLayout", per_pack, 1 if loaded_bytes >= _ENOUGH_BYTES else PACKS_PER_THREAD)
    strided = _Loop("StridedLayout", per_pack, PACKS_PER_THREAD)
    loop = flat if is_flat else strided
    # A new shape must compile nothing, and only with several inputs does a shape decide between the loops.
    loops = [flat, strided] if len(inputs) > 1 else [loop]
    words = [x.element.cuda_word for x in (y, *inputs)]
    templates = [(name or _KERNELS[len(inputs)], one, op, *words) for one in loops]
    kernel = compile_together(file, *templates, prelude=prelude)[loops.index(loop)]

    per_block = _PACKS_PER_BLOCK * per_pack
    bits = index_bits(y.size + per_block, *(x.span for x in inputs))
    layouts = [
        struct(stride=int(x.span > 0)) if is_flat else strided_layout(x.shape, x.strides, bits) for x in operands
    ]
    params = struct(count=y.size, op=members, layouts=array(layouts))
    arguments = {"y": y, **dict(zip("abc", inputs, strict=False)), **pointers, "params": params}
    plan.launch(kernel, bits, ceil_div(y.size, per_block), _PACKS_PER_BLOCK // loop.packs, **arguments)


def _is_flat(x: Tensor) -> bool:
    return not x.span or (x.is_contiguous and not x.misalignment)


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
