"""The host half of cuda/elementwise.cuh."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.call import Operand, Plan
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, span, strided_fields

FLOAT_FORMATS = {"float16": "Float16", "bfloat16": "BFloat16", "float32": "Float32", "float64": "Float64"}
"""The types of cuda/floats.cuh."""

_THREADS = 128
_CHUNK_BYTES = 16
_CHUNKS_PER_THREAD = 2


def kernel(file: str, function: str, operation: str, itemsize: int, prelude: str = "") -> Kernel:
    """The instantiation that applies the C++ type `operation` to inputs of this element size."""
    return Kernel(file, function, (operation, _CHUNK_BYTES // itemsize, _CHUNKS_PER_THREAD), prelude)


def plan(
    kernel: Kernel, operands: Sequence[Operand], shape: tuple[int, ...], dtype: np.dtype[Any], more: Sequence[int] = ()
) -> Plan:
    """Launch `kernel` over an output to whose shape every operand broadcasts. `more` fields follow the loop's."""
    count = element_count(shape)
    if count == 0:
        return no_launch(shape, dtype)
    per_block = _THREADS * _CHUNKS_PER_THREAD * _CHUNK_BYTES // operands[0].dtype.itemsize
    bits = index_bits(max(count + per_block, *(span(operand.shape, operand.strides) for operand in operands)))
    fields = [count]
    for operand in operands:
        fields += strided_fields(shape, broadcast_strides(operand, shape), bits)
    return Launch(kernel, bits, ceil_div(count, per_block), _THREADS, structure([*fields, *more]), shape, dtype)


def common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """What they broadcast to."""
    given = list(shapes)
    lengths = [set(axis) - {1} for axis in zip_longest(*map(reversed, given), fillvalue=1)]
    if any(len(own) > 1 for own in lengths):
        raise OpgapError(f"shapes {' and '.join(str(list(shape)) for shape in given)} do not broadcast")
    return tuple(max(own, default=1) for own in reversed(lengths))


def broadcast_strides(operand: Operand, shape: tuple[int, ...]) -> list[int]:
    strides = [stride if size > 1 else 0 for size, stride in zip(operand.shape, operand.strides, strict=True)]
    return [0] * (len(shape) - len(strides)) + strides
