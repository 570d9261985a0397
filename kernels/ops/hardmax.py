"""The host half of cuda/hardmax.cuh. templates/kernel/hardmax/impl.cu.j2 is its twin in C++."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opgap.kernels import device, portable
from opgap.kernels.call import Call, Operator, Plan, normal_axes
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div
from opgap.kernels.portable import PACK_BYTES

_THREADS, _WARP = 256, 32
_ONE_AXIS_SINCE = 13


class _Grain(NamedTuple):
    loads: int
    """The fewest that make a thread worth having. A part is worth having with four times as many."""
    blocks: int
    """With so many, no line is cut into parts."""


_ROWS, _COLUMNS = _Grain(2, 8192), _Grain(4, 2048)


@dataclass(frozen=True)
class _Passes:
    search: Launch
    finish: Launch | None
    maxima: Output
    is_strided: bool

    def __call__(self, y: DeviceArray, x: DeviceArray) -> None:
        maxima = device.empty(*self.maxima) if self.finish else y
        self.search(maxima, contiguous_copy(x) if self.is_strided else x, out=y)
        if self.finish:
            self.finish(maxima, out=y)


def _team(loads: int, most: int, grain: _Grain) -> int:
    """A power of two: the threads that share this many loads."""
    return min(most, 1 << (max(loads // grain.loads, 1).bit_length() - 1))


def hardmax(call: Call) -> Plan:
    (x,) = call.operands
    shape, dtype = x.shape, x.dtype
    (axis,) = normal_axes([call.attributes["axis"]], len(shape))
    if not (count := element_count(shape)):
        return no_launch(shape, dtype)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]) if call.version >= _ONE_AXIS_SINCE else 1
    length, pack = count // (outer * inner), PACK_BYTES // dtype.itemsize
    is_strided = not x.is_contiguous
    rows, finish = portable.kernel("HardmaxRowsKernel", dtype), portable.kernel("HardmaxFinishKernel", dtype)
    columns = {width: portable.kernel("HardmaxColumnsKernel", dtype, width) for width in (1, pack)}
    if inner == 1:
        kernel, width, loads, grain = rows, 1, length // pack, _ROWS
        team = _team(loads, _THREADS, grain)
    else:
        width = pack if inner % pack == 0 and (x.is_aligned or is_strided) else 1
        kernel, loads, grain = columns[width], length, _COLUMNS
        # Neighbouring threads take neighbouring lines, up to a warp of them.
        team = _team(loads, _THREADS // min(_WARP, 1 << (inner // width - 1).bit_length()), grain)
    blocks = ceil_div(outer * inner // width * team, _THREADS)
    part_length = ceil_div(length, max(1, min(grain.blocks // blocks, loads // (4 * team * grain.loads))))
    parts = ceil_div(length, part_length)
    bits, family = index_bits(count + 8 * _THREADS * pack), (rows, *columns.values(), finish)

    def launch(kernel: Kernel, blocks: int, team: int, width: int) -> Launch:
        fields = structure([outer, length, inner, parts, part_length, team.bit_length() - 1])
        shared = _THREADS * width * PACK_BYTES if team > 1 else 0
        return Launch(kernel, bits, blocks, _THREADS, fields, shape, dtype, shared, family)

    last_team = _team(parts, _THREADS, _COLUMNS)
    last = launch(finish, ceil_div(outer * inner * last_team, _THREADS), last_team, 1) if parts > 1 else None
    maxima = Output((outer * inner, parts, 2), np.dtype(np.int64))
    return Filling(
        (Output(shape, dtype),), _Passes(launch(kernel, blocks * parts, team, width), last, maxima, is_strided)
    )


OPERATORS = {"Hardmax": Operator(hardmax, versions=(1, 11, 13))}
