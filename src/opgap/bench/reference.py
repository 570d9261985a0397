"""The right answer at sampled positions of an output, in NumPy. It shares no code with the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from opgap.bench.nodes import AMPLITUDE, Workload, limits
from opgap.bench.taps import taps
from opgap.bench.tensors import Positions, Tensor, values

_SCATTERED = 2**14
_AT_EACH_END = 2**10


@dataclass(frozen=True)
class Sample:
    positions: Positions
    expected: NDArray[np.float64]


def sample(workload: Workload) -> Sample:
    """Both ends of the output, and random positions between them."""
    size = workload.output.size
    start = np.arange(min(size, _AT_EACH_END))
    scattered = np.random.default_rng(0).integers(size, size=_SCATTERED)
    positions = np.unique(np.concatenate([start, scattered, size - 1 - start]))
    return Sample(positions, _ANSWERS[workload.op](workload, positions).astype(np.float64))


def difference(workload: Workload, sample: Sample, actual: NDArray[Any], *, peer: bool) -> str | None:
    """How the sampled elements of an output are wrong, or None."""
    got, expected = actual.astype(np.float64), sample.expected
    wrong = np.flatnonzero(~(abs(got - expected) <= _tolerance(workload, expected, peer)))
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
