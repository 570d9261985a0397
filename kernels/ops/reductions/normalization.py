"""Plans InstanceNormalization."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.plan import Memset, Slot
from opgap.kernels.planning import PACK_BYTES, WARP, Kernel, Node, PlanBuilder, compile_together, index_bits
from opgap.kernels.structs import Struct, struct

# A thread holds either of these numbers of packs.
_FEW_PACKS, _MANY_PACKS = 4, 8
_MAX_LANES = 1024
_PIECE_LANES = 64
_TOGETHER_LANES, _MOST_TOGETHER = 512, 128
"""The blocks of a plane wait for each other, so they must be few enough for a GPU to run them all at once."""
_LOOKAHEAD_BYTES, _PREFETCHED = 12 * 2**20, 0.75
"""A waiting block prefetches this share of a piece, from about where the blocks that follow it will read."""
_MIN_THREADS = 128
_SHARED_BYTES = 3 * WARP * 4 * 8
_MOMENTS_BYTES = 16


class _Stage(IntEnum):
    WHOLE = 0
    MEASURE = 1
    APPLY = 2


class _Split(NamedTuple):
    """A plane is split into pieces of `piece` elements. Each of `lanes` threads holds `packs` packs of a piece."""

    piece: int
    lanes: int
    packs: int


def _split(length: int, per_pack: int) -> _Split:
    # A plane may begin within a pack.
    slack = per_pack - math.gcd(length, per_pack)
    packs = ceil_div(length + slack, per_pack)
    if packs > _MAX_LANES * _MANY_PACKS:
        together, apart = (
            _Split((lanes * _MANY_PACKS - min(slack, 1)) * per_pack, lanes, _MANY_PACKS)
            for lanes in (_TOGETHER_LANES, _PIECE_LANES)
        )
        return together if ceil_div(length, together.piece) <= _MOST_TOGETHER else apart
    each = _FEW_PACKS if packs <= WARP * _FEW_PACKS else _MANY_PACKS
    lanes = ceil_div(packs, each)
    return _Split(length, ceil_div(lanes, WARP) * WARP if lanes > WARP else 1 << (lanes - 1).bit_length(), each)


def plan_instance_normalization(node: Node, plan: PlanBuilder) -> None:
    x, scale, bias = node.inputs.values()
    if len(x.shape) < 2:
        raise OpgapError(f"the input needs a batch axis and a channel axis, but its shape is {list(x.shape)}")
    for name, tensor in ("scale", scale), ("B", bias):
        if tensor.shape != x.shape[1:2]:
            raise OpgapError(f"{name} must have shape [{x.shape[1]}], one for each channel, not {list(tensor.shape)}")
    y = plan.output(x.shape, x.dtype)
    if not y.size:
        return

    x, length = contiguous(plan, x, aligned=True), math.prod(x.shape[2:])
    piece, lanes, packs = _split(length, x.per_pack)
    planes, pieces = x.size // length, ceil_div(length, piece)
    bits = index_bits(x.size + _MAX_LANES * _MANY_PACKS * PACK_BYTES)
    few, many, together, merge = compile_together(
        "reductions/normalization.cu",
        *(("NormalizePlanesKernel", x.element.cuda, each) for each in (_FEW_PACKS, _MANY_PACKS)),
        ("NormalizeTogetherKernel", x.element.cuda, _MANY_PACKS),
        ("MergeMomentsKernel", "double"),
    )

    def params(stage: _Stage) -> Struct:
        return struct(
            stage=stage,
            count=x.size,
            length=length,
            piece=piece,
            total_pieces=planes * pieces,
            pieces=extent(pieces, bits),
            channels=extent(x.shape[1], bits),
            lanes=extent(lanes, 32),
            scale_stride=scale.strides[0],
            bias_stride=bias.strides[0],
            epsilon=np.float64(node.attributes["epsilon"]),
            lookahead=_LOOKAHEAD_BYTES // x.dtype.itemsize,
            prefetched=int(piece * _PREFETCHED),
        )

    def normalize(kernel: Kernel, stage: _Stage, moments: Slot | None) -> None:
        threads = lanes if lanes > WARP else _MIN_THREADS
        grid = ceil_div(planes * pieces, threads // lanes), threads, _SHARED_BYTES
        plan.launch(kernel, bits, *grid, y=y, x=x, scale=scale, bias=bias, moments=moments, params=params(stage))

    if pieces == 1:
        normalize(few if packs == _FEW_PACKS else many, _Stage.WHOLE, None)
        return
    moments = plan.scratch(planes * pieces * _MOMENTS_BYTES)
    if lanes == _TOGETHER_LANES:
        plan.steps.append(Memset(moments, 0, planes * pieces * _MOMENTS_BYTES))
        normalize(together, _Stage.WHOLE, moments)
        return
    merged = plan.scratch(planes * _MOMENTS_BYTES)
    normalize(many, _Stage.MEASURE, moments)
    threads = min(ceil_div(pieces, WARP) * WARP, _MAX_LANES)
    plan.launch(
        merge, bits, planes, threads, _SHARED_BYTES, merged=merged, moments=moments, params=params(_Stage.MEASURE)
    )
    normalize(many, _Stage.APPLY, merged)


OPERATORS = [Operator("InstanceNormalization", plan_instance_normalization, [versions(1, 21), versions(22)])]
