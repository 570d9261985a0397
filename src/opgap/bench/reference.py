"""The right answer at sampled positions of an output, in NumPy. It shares no code with the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from opgap.bench.nodes import AMPLITUDE, Workload, as_sample, limits
from opgap.bench.taps import taps
from opgap.bench.tensors import Positions, Tensor, values
from opgap.conformance import oracle
from opgap.errors import OpgapError

_SCATTERED = 2**14
_AT_EACH_END = 2**10
_LENIENCY = 16
"""A peer may sum in a narrower type."""


@dataclass(frozen=True)
class Sample:
    positions: Positions
    expected: NDArray[np.float64]
    allowed: Any = None
    """The largest error of each element, if the answer states it."""


def sample(workload: Workload) -> Sample:
    if workload.answer:
        given: Sample = workload.answer(workload)
        return given
    if workload.op not in _ANSWERS:
        return by_rows(workload)
    positions = scattered(workload.output.size)
    return Sample(positions, _ANSWERS[workload.op](workload, positions).astype(np.float64))


def scattered(size: int) -> Positions:
    """Both ends of a tensor, and random positions between them."""
    start = np.arange(min(size, _AT_EACH_END))
    between = np.random.default_rng(0).integers(size, size=_SCATTERED)
    return np.unique(np.concatenate([start, between, size - 1 - start]))


def by_rows(workload: Workload) -> Sample:
    """What conformance expects at the two ends of the first axis. An input with that axis is cut along it."""
    length = workload.output.shape[0]

    def ends(tensor: Tensor) -> Positions:
        row = np.arange(tensor.size // length)
        return np.concatenate([row, row + tensor.size - len(row)])

    def part(tensor: Tensor) -> NDArray[Any]:
        if len(tensor.shape) > 1 and tensor.shape[0] == length:
            return values(tensor, ends(tensor)).reshape(2, *tensor.shape[1:])
        return values(tensor, np.arange(tensor.size)).reshape(tensor.shape)

    answer = oracle.answer(as_sample(workload, map(part, workload.inputs)))
    if answer is None:
        raise OpgapError(f"no reference can check {workload.name}")
    expected = answer.sample.answer[0].ravel()
    return Sample(ends(workload.output), expected.astype(np.float64), answer.tolerance.allowed(expected))


def difference(workload: Workload, sample: Sample, actual: NDArray[Any], *, peer: bool) -> str | None:
    """How the sampled elements of an output are wrong, or None."""
    got, expected = actual.astype(np.float64), sample.expected
    allowed = _tolerance(workload, expected, peer) if sample.allowed is None else sample.allowed * _LENIENCY**peer
    with np.errstate(invalid="ignore"):
        is_right = (abs(got - expected) <= allowed) | (got == expected) | (np.isnan(got) & np.isnan(expected))
    wrong = np.flatnonzero(~is_right)
    if not len(wrong):
        return None
    first = wrong[0]
    where = [int(index) for index in np.unravel_index(sample.positions[first], workload.output.shape)]
    return f"{len(wrong)} of {len(got)} samples differ; at {where} got {got[first]:g}, expected {expected[first]:g}"


def _tolerance(workload: Workload, expected: NDArray[np.float64], peer: bool) -> float | NDArray[np.float64]:
    output = workload.output
    interpolates = workload.attributes.get("mode", "nearest") != "nearest"
    # Peers divide in another precision than the specification's, which moves a result near a tie by one step.
    if not interpolates and not (peer and workload.op == "QuantizeLinear"):
        return 0
    if not output.floating:
        return 1
    info = ml_dtypes.finfo(output.dtype)  # type: ignore[no-untyped-call]
    if interpolates:  # A float32 coordinate in the thousands is good to about 1e-4.
        return AMPLITUDE * max(4 * float(info.eps), 1e-3)
    return np.maximum(float(info.eps) * abs(expected), float(info.smallest_subnormal))


def _resize(workload: Workload, positions: Positions) -> NDArray[Any]:
    (data,), count = workload.inputs, len(positions)
    sources, weights = np.zeros((count, 1), np.int64), np.ones((count, 1))
    for axis, outputs in enumerate(np.unravel_index(positions, workload.output.shape)):
        indices, factors = taps(workload, axis)
        sources = (sources[:, :, None] * data.shape[axis] + indices[outputs, None]).reshape(count, -1)
        weights = (weights[:, :, None] * factors[outputs, None]).reshape(count, -1)
    exact: NDArray[np.float64] = (values(data, sources).astype(np.float64) * weights).sum(1)
    return exact if data.floating else np.rint(exact).clip(*limits(data))


def _round(workload: Workload, positions: Positions) -> NDArray[Any]:
    return np.rint(values(workload.inputs[0], positions).astype(np.float64))


def _equal(workload: Workload, positions: Positions) -> NDArray[Any]:
    def broadcast(tensor: Tensor) -> NDArray[Any]:
        indices = np.unravel_index(positions, workload.output.shape)[-len(tensor.shape) :]
        return values(tensor, np.ravel_multi_index(indices, tensor.shape, mode="clip"))

    return np.asarray(np.equal(*map(broadcast, workload.inputs)))


def _quantization_operands(workload: Workload, positions: Positions) -> list[NDArray[np.float64]]:
    """The data, scale and zero point of each position."""
    data, scale, zero = workload.inputs
    indices = list(np.unravel_index(positions, data.shape))
    axis, block = workload.attributes.get("axis"), workload.attributes.get("block_size")
    if axis is None:
        own = np.zeros_like(positions)
    elif block:
        indices[axis] //= block
        own = np.ravel_multi_index(indices, scale.shape)
    else:
        own = indices[axis]
    return [each.astype(np.float64) for each in (values(data, positions), values(scale, own), values(zero, own))]


def _quantize(workload: Workload, positions: Positions) -> NDArray[Any]:
    data, scale, zero = _quantization_operands(workload, positions)
    output = workload.output
    quotient = (data / scale).astype(workload.inputs[1].dtype).astype(np.float64)
    level = quotient if output.floating else np.rint(quotient) + zero
    return level.clip(*limits(output)).astype(output.dtype)


def _dequantize(workload: Workload, positions: Positions) -> NDArray[Any]:
    data, scale, zero = _quantization_operands(workload, positions)
    return ((data - zero) * scale).astype(workload.output.dtype)


_ANSWERS: dict[str, Callable[[Workload, Positions], NDArray[Any]]] = {
    "Resize": _resize,
    "Round": _round,
    "Equal": _equal,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
}
