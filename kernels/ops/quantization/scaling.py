"""Chooses the loop of scaling.cuh that suits the granularity and the layouts of the inputs."""

import math
from typing import NamedTuple

from opgap.kernels.layout import ceil_div, extent, layout
from opgap.kernels.ops.quantization.granularity import Granularity, granularity
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, struct

_STRIDED_THREADS = 128
_MIN_STEP = 32
"""A step has at least a packet for each thread of a warp, so that the warp's accesses are contiguous."""


class Loop(NamedTuple):
    """A thread converts `packets` packets, each of `packet` elements."""

    packet: int
    packets: int
    threads: int


class Tuning(NamedTuple):
    runs: Loop
    columns: Loop


class _Rows(NamedTuple):
    """This is a contiguous x as a matrix. Its rows form groups, cut into runs of rows that share a row of scales."""

    columns: int
    group: int
    run: int
    scale_rows: int
    """Each group has this many rows of scales, or 0 if all groups share theirs."""

    def runs(self, bits: int) -> Struct:
        return struct(row=extent(self.group, bits), run=extent(self.run, bits), scales_per_row=self.scale_rows)


class _Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """These are the strides of x, the scale and the zero point."""
    is_blocked: bool = False


def launch(node: Node, plan: PlanBuilder, y: Tensor, file: str, op: str, tuning: Tuning | None) -> None:
    """Apply the C++ type `op`. With no `tuning`, it can only convert one element at a time."""
    x, grain, count = node.inputs[0], granularity(node), y.size
    if not count:
        return
    per_thread = 8 // math.gcd(8, y.element.bits)  # This many elements fill whole bytes.
    templates: list[tuple[object, ...]] = [("ScaleStridedKernel", op, per_thread)]
    if tuning:
        templates += [("ScaleRunsKernel", op, *tuning.runs[:2]), ("ScaleColumnsKernel", op, *tuning.columns[:2])]
    kernels, rows = compile_together(file, *templates), _rows(x.shape, grain, count)

    if tuning is None or not _has_plain_layout(node):
        kernel, threads, blocks = kernels[0], _STRIDED_THREADS, ceil_div(count, _STRIDED_THREADS * per_thread)
        bits = index_bits(blocks * threads * per_thread, *(each.span for each in node.inputs.values()))
        params = _strided_params(node, grain, bits)
    elif rows.columns == 1:
        kernel, threads, per_block = kernels[1], tuning.runs.threads, math.prod(tuning.runs)
        blocks, bits = ceil_div(count, per_block), index_bits(count + per_block)
        params = struct(runs=rows.runs(bits), strided=_strided_params(node, grain, bits))
    else:
        kernel, (packet, packets, threads) = kernels[2], tuning.columns
        step, repeats = _tile(rows, count, packet, packets)
        blocks = ceil_div(ceil_div(count, step * repeats * packet) * step, threads)
        bits = index_bits((blocks * threads + step) * repeats * packet)
        columns, strided = extent(rows.columns, bits), _strided_params(node, grain, bits)
        params = struct(
            columns=columns, rows=rows.runs(bits), step=extent(step, bits), repeats=repeats, strided=strided
        )
    plan.launch(kernel, bits, blocks, threads, y=y, x=x, scale=node.inputs[1], zero=node.inputs.get(2), params=params)


def _has_plain_layout(node: Node) -> bool:
    """Say whether x can be read in wide words, and one index finds a scale and its zero point."""
    x = node.inputs[0]
    is_contiguous = all(each.is_contiguous for each in node.inputs.values())
    return is_contiguous and not x.misalignment and x.is_packed == x.element.is_packed


def _rows(shape: tuple[int, ...], grain: Granularity, count: int) -> _Rows:
    if grain.axis is None:
        return _Rows(1, count, count, 0)
    length, inner = shape[grain.axis], math.prod(shape[grain.axis + 1 :])
    if grain.block:
        return _Rows(inner, length, grain.block, ceil_div(length, grain.block))
    return _Rows(1, length * inner, inner, 0) if inner > 1 else _Rows(length, count // length, count // length, 0)


def _tile(rows: _Rows, count: int, packet: int, limit: int) -> tuple[int, int]:
    """Return a step in packets that keeps the columns, and how many such steps stay within every run of rows."""
    period = packet // math.gcd(packet, rows.columns)
    step = period * rows.columns // packet
    if rows.run * rows.columns == count:
        step *= ceil_div(_MIN_STEP, step)
        return step, min(limit, ceil_div(count, step * packet))
    shared = rows.run if rows.group * rows.columns == count else math.gcd(rows.run, rows.group)
    return step, max(repeats for repeats in range(1, limit + 1) if repeats == 1 or shared % (repeats * period) == 0)


def _strided_params(node: Node, grain: Granularity, bits: int) -> Struct:
    x, scale, zero = node.inputs[0], node.inputs[1], node.inputs.get(2)
    rank = len(x.shape)
    strides = zip(x.strides, grain.strides(scale, rank), grain.strides(zero or scale, rank), strict=True)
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
    return struct(
        count=x.size,
        saturate=bool(node.attributes.get("saturate", 1)),
        x_pitch=_pitch(x),
        zero_pitch=_pitch(zero) if zero else 0,
        blocked_axis=next((number for number, axis in enumerate(reversed(axes)) if axis.is_blocked), -1),
        block=extent(grain.block or 1, bits),
        layout=layout([struct(extent=extent(size, bits), x=s[0], scale=s[1], zero=s[2]) for size, s, _ in axes]),
    )


def _pitch(tensor: Tensor) -> int:
    return tensor.element.bits if tensor.is_packed else 8
