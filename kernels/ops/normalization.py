"""InstanceNormalization: the host half of cuda/normalize.cu."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.device import WIDEST_ACCESS, DeviceArray
from opgap.kernels.elementwise import FLOAT_FORMATS
from opgap.kernels.fields import holding
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields
from opgap.kernels.ops.dense import WARP, densifier

_FEW_CHUNKS, _MANY_CHUNKS = 4, 8
"""What a thread holds."""
_MOST_LANES = 1024
_PIECE_LANES = 64
_SMALLEST_BLOCK = 128
_SHARED_BYTES = 3 * WARP * 8
_MOMENTS = np.dtype(np.float64)


class _Stage(IntEnum):
    WHOLE = 0
    MEASURE = 1
    APPLY = 2


class _Cut(NamedTuple):
    """How a plane is spread over threads."""

    piece: int
    lanes: int
    chunks: int


def _cut(length: int, per_chunk: int) -> _Cut:
    # A plane may begin within a chunk.
    slack = per_chunk - math.gcd(length, per_chunk)
    chunks = ceil_div(length + slack, per_chunk)
    if chunks > _MOST_LANES * _MANY_CHUNKS:
        return _Cut((_PIECE_LANES * _MANY_CHUNKS - bool(slack)) * per_chunk, _PIECE_LANES, _MANY_CHUNKS)
    each = _FEW_CHUNKS if chunks <= WARP * _FEW_CHUNKS else _MANY_CHUNKS
    lanes = ceil_div(chunks, each)
    return _Cut(length, ceil_div(lanes, WARP) * WARP if lanes > WARP else 1 << (lanes - 1).bit_length(), each)


def instance_normalization(call: Call) -> Plan:
    x, scale, bias = call.operands
    if len(x.shape) < 2:
        raise OpgapError(f"the input needs a batch axis and a channel axis, but its shape is {list(x.shape)}")
    for name, operand in ("scale", scale), ("B", bias):
        if operand.shape != x.shape[1:2]:
            raise OpgapError(f"{name} must have shape [{x.shape[1]}], one for each channel, not {list(operand.shape)}")
    count = element_count(x.shape)
    if count == 0:
        return no_launch(x.shape, x.dtype)

    length = math.prod(x.shape[2:])
    piece, lanes, chunks = _cut(length, WIDEST_ACCESS // x.dtype.itemsize)
    planes, pieces = count // length, ceil_div(length, piece)
    threads = lanes if lanes > WARP else _SMALLEST_BLOCK
    bits = index_bits(count + _MOST_LANES * _MANY_CHUNKS * WIDEST_ACCESS)
    fields = [count, length, piece, planes * pieces, *extent_fields(pieces, bits), *extent_fields(x.shape[1], bits)]
    fields += [
        *extent_fields(lanes, 32),
        *scale.strides,
        *bias.strides,
        holding(call.attributes["epsilon"], np.float64),
    ]
    kernels = {
        each: Kernel("normalize.cu", "normalize_planes", (FLOAT_FORMATS[x.dtype.name], each))
        for each in (_FEW_CHUNKS, _MANY_CHUNKS)
    }
    pooling = Kernel("normalize.cu", "pool_moments", ("double",))
    family = (*kernels.values(), pooling)

    def launch(kernel: Kernel, blocks: int, threads: int, stage: _Stage, output: Output) -> Launch:
        return Launch(kernel, bits, blocks, threads, structure([stage, *fields]), *output, _SHARED_BYTES, family)

    output, dense = Output(x.shape, x.dtype), densifier(x)
    blocks = ceil_div(planes * pieces, threads // lanes)
    whole, measure, apply = (launch(kernels[chunks], blocks, threads, stage, output) for stage in _Stage)
    if pieces == 1:
        return Filling((output,), lambda y, x, *factors: whole(dense(x), *factors, y, out=y))

    pool_threads = min(ceil_div(pieces, WARP) * WARP, _MOST_LANES)
    pool = launch(pooling, planes, pool_threads, _Stage.MEASURE, Output((planes, 2), _MOMENTS))

    def fill(y: DeviceArray, x: DeviceArray, *factors: DeviceArray) -> None:
        x, moments = dense(x), device.empty((planes, pieces, 2), _MOMENTS)
        measure(x, *factors, moments, out=y)
        apply(x, *factors, pool(moments), out=y)

    return Filling((output,), fill)


OPERATORS = {"InstanceNormalization": Operator(instance_normalization, versions=(1, 6, 22))}
