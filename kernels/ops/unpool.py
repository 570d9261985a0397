"""MaxUnpool: the host half of cuda/unpool.cu."""

import math

from opgap.errors import OpgapError
from opgap.kernels import windows
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.fields import listed
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div

_THREADS = 256
_PER_THREAD = 2


def max_unpool(call: Call) -> Plan:
    x, indices = call.operands
    if indices.shape != x.shape:
        raise OpgapError(f"the indices have shape {list(indices.shape)}, but the values have {list(x.shape)}")
    shape = _output_shape(call)
    count, size = math.prod(x.shape), element_count(shape)
    if not size:
        return no_launch(shape, x.dtype)
    kernel, per_block = Kernel("unpool.cu", "unpool", (f"u{x.dtype.itemsize * 8}", _PER_THREAD)), _THREADS * _PER_THREAD
    bits, blocks = index_bits(count + per_block), ceil_div(count, per_block)
    launch = Launch(kernel, bits, blocks, _THREADS, structure([count, size]), shape, x.dtype)
    is_dense = all(map(windows.is_contiguous, call.operands))

    def fill(y: DeviceArray, *inputs: DeviceArray) -> None:
        y.data.memset_async(0, size * x.dtype.itemsize)
        if count:
            launch(*(inputs if is_dense else map(contiguous_copy, inputs)), out=y)

    return Filling((Output(shape, x.dtype),), fill)


def _output_shape(call: Call) -> tuple[int, ...]:
    x = call.operands[0]
    lengths = windows.spatial_shape(x)
    given = windows.windows_of(call, "kernel_shape", call.attributes["kernel_shape"], len(lengths))
    if "output_shape" in call.values:
        shape = tuple(listed(call, "output_shape"))
    else:
        spans = ((n - 1) * w.stride + w.span - w.before - w.after for n, w in zip(lengths, given, strict=True))
        shape = (*x.shape[:2], *spans)
    if len(shape) != len(x.shape) or min(shape) < 0:
        raise OpgapError(f"an input of shape {list(x.shape)} cannot have an output of shape {list(shape)}")
    return shape


OPERATORS = {"MaxUnpool": Operator(max_unpool, frozenset({"output_shape"}), versions=(9, 11, 22))}
