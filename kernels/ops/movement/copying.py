"""Plans copies between layouts, for the kernels that cannot read or write a tensor where it is."""

import math

from opgap.kernels.layout import ceil_div, strided_layout
from opgap.kernels.plan import Copy
from opgap.kernels.planning import PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct
from opgap.registry import dtypes

_THREADS = 256


def copy(plan: PlanBuilder, target: Tensor, source: Tensor) -> Tensor:
    """Fill and return `target`, which has the source's shape and type. Either may have any strides and address."""
    if source.size and target.is_contiguous and source.is_contiguous:
        plan.steps.append(Copy(target.slot, source.slot, source.size * source.dtype.itemsize))
    elif source.size:
        word = dtypes.BY_NAME[f"uint{8 * math.gcd(8, _alignment(target), _alignment(source))}"]
        to, origin = _as_words(target, word), _as_words(source, word)
        bits = index_bits(to.size + _THREADS, to.span, origin.span)
        to_layout, origin_layout = (strided_layout(each.shape, each.strides, bits) for each in (to, origin))
        params = struct(count=to.size, target=to_layout, source=origin_layout)
        (kernel,) = compile_together("movement/copying.cu", ("CopyKernel", word.cuda))
        plan.launch(kernel, bits, ceil_div(to.size, _THREADS), _THREADS, target=to, source=origin, params=params)
    return target


def contiguous(plan: PlanBuilder, x: Tensor, *, aligned: bool = False) -> Tensor:
    """Return `x` if it is contiguous, and starts on a pack where that is asked for. Otherwise return a copy that is."""
    is_fit = x.is_contiguous and not (aligned and x.misalignment)
    return x if is_fit else copy(plan, plan.temporary(x.shape, x.dtype), x)


def realigned(plan: PlanBuilder, x: Tensor) -> Tensor:
    """Copy `x` if its address or a stride is not a multiple of the element size, which no other kernel can read."""
    return x if _alignment(x) == x.dtype.itemsize else copy(plan, plan.temporary(x.shape, x.dtype), x)


def _alignment(x: Tensor) -> int:
    return math.gcd(x.dtype.itemsize, x.misalignment, *x.byte_strides)


def _as_words(x: Tensor, word: dtypes.ElementType) -> Tensor:
    """Split each element into words, along one more axis."""
    size = word.dtype.itemsize
    return Tensor(x.slot, word.dtype, (*x.shape, x.dtype.itemsize // size), (*x.byte_strides, size))
