"""Plans DFT and STFT. cuFFT reads the input and writes the output in place wherever it can.

templates/kernel/planning/fourier.j2 does the same in C++.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import StridedAxis, ceil_div, extent, merged
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.signal.scalars import at_least, scalar
from opgap.kernels.plan import Fft, Signals
from opgap.kernels.planning import Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import struct

_FILE = "signal/fourier.cu"
_THREADS = 256
_PARTS_PER_THREAD = 8
_SIDE_BY_SIDE = 8
"""Where so many signals lie side by side in a tensor, they do so in a buffer too, which keeps the copies coalesced."""


class _Batch(NamedTuple):
    """There is a signal of `length` samples for each position along three axes."""

    outer: int
    frames: int
    inner: int
    length: int

    @property
    def size(self) -> int:
        return self.outer * self.frames * self.inner


class _View(NamedTuple):
    """A batch lies in a tensor with these strides, which count whole numbers, whether those are real or complex."""

    tensor: Tensor
    parts: int
    samples: int
    strides: tuple[int, int, int, int]
    """They belong to the outer axis, the frames, the samples and the inner axis."""

    def for_cufft(self, batch: _Batch) -> Signals | None:
        """cuFFT needs float or double, and one distance between all the signals."""
        outer, frame, sample, inner = self.strides
        axes = merged(map(StridedAxis, (batch.outer, batch.frames, batch.inner), (outer, frame, inner)))
        if len(axes) > 1 or self.tensor.dtype.itemsize < 4:
            return None
        return Signals(self.tensor.slot, sample, axes[0].stride if axes else self.samples * sample)


def plan_dft(node: Node, plan: PlanBuilder) -> None:
    x, is_inverse, is_onesided = node.inputs[0], bool(node.attributes["inverse"]), bool(node.attributes["onesided"])
    rank, parts, axis = len(x.shape), _parts(x.shape), scalar(node, "axis", node.attributes.get("axis", -2))
    if not -rank <= axis < rank - 1 or axis == -1:
        raise OpgapError(f"axis {axis} is not one of the {rank - 1} axes before the last")
    gives_real = is_inverse and is_onesided
    if gives_real and parts == 1:
        raise OpgapError("an inverse onesided transform needs a complex input")
    before, samples, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 : -1]
    length = at_least(1, "dft_length", scalar(node, "dft_length", 2 * (samples - 1) if gives_real else samples))
    bins = length // 2 + 1 if is_onesided and not is_inverse else length
    y = plan.output((*before, bins, *after, 1 if gives_real else 2), x.dtype)
    if y.size:
        batch, x = _Batch(math.prod(before), 1, math.prod(after), length), contiguous(plan, x, aligned=True)
        target, source = _dense(batch, y, y.shape[-1], bins), _dense(batch, x, parts, samples)
        _transform(plan, batch, target, source, None, is_inverse)


def plan_stft(node: Node, plan: PlanBuilder) -> None:
    x, window = node.inputs[0], node.inputs.get(2)
    shape = (*x.shape, 1) if len(x.shape) == 2 else x.shape  # ONNX Runtime takes this, so exporters write it.
    if len(shape) != 3:
        raise OpgapError(f"the signal must have 3 axes, not shape {list(x.shape)}")
    parts, samples, step = _parts(shape), shape[1], at_least(1, "frame_step", scalar(node, "frame_step"))
    length = at_least(1, "frame_length", scalar(node, "frame_length", window.size if window else samples))
    if window and window.shape != (length,):
        raise OpgapError(f"the window must have shape [{length}], not {list(window.shape)}")
    if length > samples:
        raise OpgapError(f"a frame of {length} samples is longer than the signal, which has {samples}")
    batch = _Batch(shape[0], (samples - length) // step + 1, 1, length)
    bins = length // 2 + 1 if node.attributes["onesided"] else length
    y = plan.output((batch.outer, batch.frames, bins, 2), x.dtype)
    if y.size:
        source = _View(contiguous(plan, x, aligned=True), parts, length, (samples, min(step, samples), 1, 1))
        _transform(plan, batch, _dense(batch, y, 2, bins), source, window and contiguous(plan, window), False)


def _parts(shape: tuple[int, ...]) -> int:
    if len(shape) < 2 or shape[-1] not in (1, 2):
        raise OpgapError(f"the input needs an axis of samples and a last one of 1 or 2, not shape {list(shape)}")
    return shape[-1]


def _dense(batch: _Batch, tensor: Tensor, parts: int, samples: int) -> _View:
    row = samples * batch.inner
    return _View(tensor, parts, samples, (batch.frames * row, row, batch.inner, 1))


def _buffer(plan: PlanBuilder, batch: _Batch, like: _View, samples: int) -> _View:
    """Return a new buffer that cuFFT can use."""
    tensor = plan.temporary((batch.size, samples, like.parts), like.tensor.element.computed_as.dtype)
    if batch.inner >= _SIDE_BY_SIDE:
        return _View(tensor, like.parts, samples, (batch.frames * batch.inner, batch.inner, batch.size, 1))
    row = samples * batch.inner
    return _View(tensor, like.parts, samples, (batch.frames * row, row, 1, samples))


def _transform(plan: PlanBuilder, batch: _Batch, y: _View, x: _View, window: Tensor | None, is_inverse: bool) -> None:
    kind: Literal["R2C", "C2C", "C2R"] = "R2C" if x.parts == 1 else "C2R" if y.parts == 1 else "C2C"
    half = batch.length // 2 + 1
    reads, writes = half if kind == "C2R" else batch.length, half if kind == "R2C" else batch.length
    # The inverse transform of a real signal is the conjugate of the forward one.
    conjugates = kind == "R2C" and is_inverse
    is_direct = y.for_cufft(batch) is not None and y.samples >= writes and not conjugates
    target = y._replace(samples=writes) if is_direct else _buffer(plan, batch, y, writes)

    source = x
    if window or is_inverse or x.samples < reads or not x.for_cufft(batch):
        source = target if kind == "C2C" else _buffer(plan, batch, x, reads)
        scale = 1 / batch.length if is_inverse else 1
        _copy(plan, batch, source, x, window, scale=scale, has_real_ends=kind == "C2R")
    to, origin = target.for_cufft(batch), source.for_cufft(batch)
    assert to and origin
    plan.steps.append(Fft(kind, y.tensor.dtype == np.float64, is_inverse, batch.length, batch.size, to, origin))
    first = writes if is_direct else 0
    if first < y.samples:
        _copy(plan, batch, y, target, None, first=first, mirrors=True, conjugates=conjugates)


def _copy(
    plan: PlanBuilder,
    batch: _Batch,
    target: _View,
    source: _View,
    window: Tensor | None,
    *,
    first: int = 0,
    scale: float = 1,
    mirrors: bool = False,
    conjugates: bool = False,
    has_real_ends: bool = False,
) -> None:
    """Write the target's samples from `first` on. A window takes the place of the scale."""
    rows, start, end = batch.outer * batch.frames, first * batch.inner, target.samples * batch.inner
    lanes = ceil_div(end - start, _PARTS_PER_THREAD // target.parts)
    bits = index_bits(target.tensor.size + _THREADS, source.tensor.size, batch.length)
    to, origin = (
        struct(outer=outer, frame=frame, sample=sample, inner=inner)
        for outer, frame, sample, inner in (target.strides, source.strides)
    )
    params = struct(
        rows=rows,
        first_column=start,
        end_column=end,
        lanes=extent(lanes, bits),
        frames=extent(batch.frames, bits),
        inner=extent(batch.inner, bits),
        target=to,
        source=origin,
        length=batch.length,
        available=source.samples,
        mirrors=int(mirrors),
        conjugates=int(conjugates),
        has_real_ends=int(has_real_ends),
        scale=np.float64(scale),
    )
    types = target.tensor.element.cuda, source.tensor.element.cuda
    kernel = compile_together(_FILE, *(("SignalKernel", *types, n) for n in (1, 2)))[target.parts - 1]
    blocks = ceil_div(rows * lanes, _THREADS)
    plan.launch(
        kernel, bits, blocks, _THREADS, target=target.tensor, source=source.tensor, window=window, params=params
    )


OPERATORS = [
    Operator(
        "DFT", plan_dft, [versions(17, 19), versions(20)], {"dft_length", "axis"}, backing=Backing("dft", (_FILE,))
    ),
    Operator("STFT", plan_stft, [versions(17)], {"frame_step", "frame_length"}, backing=Backing("stft", (_FILE,))),
]
