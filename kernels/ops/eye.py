"""EyeLike: the host half of cuda/eye.cu."""

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operator, Plan, named_dtype
from opgap.kernels.device import WIDEST_ACCESS
from opgap.kernels.fields import holding
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields

_THREADS = 256
_CHUNKS = 2


def eye_like(call: Call) -> Plan:
    (x,), k = call.operands, call.attributes["k"]
    if len(x.shape) != 2:
        raise OpgapError(f"the input must have 2 axes, not shape {list(x.shape)}")
    dtype = x.dtype if call.attributes["dtype"] is None else named_dtype(call, "dtype")
    (rows, columns), count = x.shape, element_count(x.shape)
    if not count or dtype.kind == "O":  # The dispatcher refuses an output of a type that the schema lacks.
        return no_launch(x.shape, dtype)
    ones = min(rows + min(k, 0), columns - max(k, 0))
    start = 0 if ones <= 0 else k if k > 0 else -k * columns
    per_block = _THREADS * _CHUNKS * WIDEST_ACCESS // dtype.itemsize
    bits = index_bits(count + per_block + 2 * (columns + 1))
    end = start + max(ones, 0) * (columns + 1)
    fields = structure([count, start, end, holding(1, dtype), *extent_fields(columns + 1, bits)])
    kernel = Kernel("eye.cu", "eye", (f"u{dtype.itemsize * 8}", _CHUNKS))
    launch = Launch(kernel, bits, ceil_div(count, per_block), _THREADS, fields, x.shape, dtype)
    return Filling((Output(x.shape, dtype),), lambda y, _x: launch(out=y))


OPERATORS = {"EyeLike": Operator(eye_like, versions=(9, 22))}
