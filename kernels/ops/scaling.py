"""The host half of cuda/scaling.cuh: choose the loop that suits the granularity and the layouts."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opgap.kernels.call import Call, Operand, Plan
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import Kernel, Launch, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields, layout_fields, span
from opgap.kernels.ops.granularity import Granularity, granularity
from opgap.kernels.packed import PACKED_BITS

_STRIDED_THREADS = 128
_SHORTEST_STEP = 32
"""In packets: a warp's worth, so that its accesses are contiguous."""


class Loop(NamedTuple):
    packet: int
    """The elements that are converted together."""
    chunks: int
    """The packets of a thread."""
    threads: int


class Tuning(NamedTuple):
    runs: Loop
    columns: Loop


class _Rows(NamedTuple):
    """A contiguous x as a matrix. Its rows form groups, each cut into runs of rows that share a row of scales."""

    columns: int
    group: int
    run: int
    scale_rows: int
    """For each group; 0 if all groups share theirs."""

    def fields(self, bits: int) -> list[int]:
        return [*extent_fields(self.group, bits), *extent_fields(self.run, bits), self.scale_rows]


class _Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """Of x, the scale and the zero point."""
    is_blocked: bool = False


@dataclass(frozen=True)
class _Scaling:
    launch: Launch
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """With no zero point, the scale fills its place and is not read there."""
        return self.launch(inputs[0], inputs[1], inputs[-1], out=out)


def plan(call: Call, file: str, operation: str, dtype: np.dtype[Any], tuning: Tuning | None) -> Plan:
    """Launch the C++ type `operation`. With no `tuning`, it can only convert one element at a time."""
    x, grain = call.operands[0], granularity(call)
    count = element_count(x.shape)
    if count == 0:
        return no_launch(x.shape, dtype)
    group = 8 // math.gcd(8, PACKED_BITS.get(dtype, 8))
    family = [Kernel(file, "scale_strided", (operation, group))]
    if tuning:
        family += [Kernel(file, f"scale_{name}", (operation, *loop[:2])) for name, loop in tuning._asdict().items()]
    rows = _rows(x.shape, grain, count)

    if tuning is None or not _is_plain(call):
        kernel, threads, fields = family[0], _STRIDED_THREADS, list[int]()
        blocks = ceil_div(count, threads * group)
        bits = index_bits(max(blocks * threads * group, *(span(each.shape, each.strides) for each in call.operands)))
    elif rows.columns == 1:
        kernel, threads, per_block = family[1], tuning.runs.threads, math.prod(tuning.runs)
        blocks, bits = ceil_div(count, per_block), index_bits(count + per_block)
        fields = rows.fields(bits)
    else:
        kernel, (packet, chunks, threads) = family[2], tuning.columns
        step, repeats = _tile(rows, count, packet, chunks)
        blocks = ceil_div(ceil_div(count, step * repeats * packet) * step, threads)
        bits = index_bits((blocks * threads + step) * repeats * packet)
        fields = [*extent_fields(rows.columns, bits), *rows.fields(bits), *extent_fields(step, bits), repeats]
    parameters = structure([*fields, *_any_layout(call, grain, count, bits)])
    launch = Launch(kernel, bits, blocks, threads, parameters, x.shape, dtype, family=tuple(family))
    return _Scaling(launch, x.shape, dtype)


def _is_plain(call: Call) -> bool:
    """Whether x can be read in wide words, and one index finds a scale and its zero point."""
    x = call.operands[0]
    is_contiguous = all(each.is_contiguous for each in call.operands)
    return is_contiguous and x.is_aligned and (x.is_packed or x.dtype not in PACKED_BITS)


def _rows(shape: tuple[int, ...], grain: Granularity, count: int) -> _Rows:
    if grain.axis is None:
        return _Rows(1, count, count, 0)
    length, inner = shape[grain.axis], math.prod(shape[grain.axis + 1 :])
    if grain.block:
        return _Rows(inner, length, grain.block, ceil_div(length, grain.block))
    return _Rows(1, length * inner, inner, 0) if inner > 1 else _Rows(length, count // length, count // length, 0)


def _tile(rows: _Rows, count: int, packet: int, most: int) -> tuple[int, int]:
    """A step in packets that keeps the columns, and how many such steps stay within every run of rows."""
    period = packet // math.gcd(packet, rows.columns)
    step = period * rows.columns // packet
    if rows.run * rows.columns == count:
        step *= ceil_div(_SHORTEST_STEP, step)
        return step, min(most, ceil_div(count, step * packet))
    shared = rows.run if rows.group * rows.columns == count else math.gcd(rows.run, rows.group)
    return step, max(repeats for repeats in range(1, most + 1) if repeats == 1 or shared % (repeats * period) == 0)


def _any_layout(call: Call, grain: Granularity, count: int, bits: int) -> list[int]:
    """A `Scaling`."""
    x, scale, *zero = call.operands
    rank = len(x.shape)
    strides = zip(x.strides, grain.strides(scale, rank), grain.strides(call.operands[-1], rank), strict=True)
    axes: list[_Axis] = []
    for number, (size, steps) in enumerate(zip(x.shape, strides, strict=True)):
        axis = _Axis(size, steps, bool(grain.block) and number == grain.axis)
        if size == 1:
            continue
        follows = axes and axes[-1].strides == tuple(size * step for step in steps)
        if follows and not (axis.is_blocked or axes[-1].is_blocked):
            axis = _Axis(axes.pop().size * size, steps)
        axes.append(axis)
    axes = axes or [_Axis(1, (0, 0, 0))]
    blocked = next((number for number, axis in enumerate(reversed(axes)) if axis.is_blocked), -1)
    return [
        *(count, bool(call.attributes.get("saturate", 1)), _pitch(x), _pitch(zero[0]) if zero else 0, blocked),
        *extent_fields(grain.block or 1, bits),
        *layout_fields([[*extent_fields(axis.size, bits), *axis.strides] for axis in axes]),
    ]


def _pitch(operand: Operand) -> int:
    return PACKED_BITS[operand.dtype] if operand.is_packed else 8
