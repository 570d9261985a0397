"""A workload's tensors in GPU memory. A buffer is a flat CuPy array of bytes, which every library can borrow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opgap.bench import tensors
from opgap.bench.nodes import Workload
from opgap.bench.tensors import Positions, Tensor
from opgap.kernels import device
from opgap.kernels.device import DeviceArray

# NaN in every floating type, and no bool.
_POISON = 0xFF
_LOPSIDED = 32
"""A side with less than this share of the bytes may stay in the cache."""


@dataclass(frozen=True)
class Buffers:
    inputs: Sequence[DeviceArray]
    output: DeviceArray
    more: Sequence[DeviceArray] = ()


def allocate(workload: Workload, cache_bytes: int = 0) -> list[Buffers]:
    """Enough copies of the data that the inputs alone, and the outputs alone, fill a cache twice."""
    sides = sum(tensor.nbytes for tensor in workload.inputs), workload.output.nbytes
    smaller = max(min(sides), max(sides) // _LOPSIDED)
    inputs = [filled(tensor) for tensor in workload.inputs]
    copies = []
    for _ in range(1 + 2 * cache_bytes // smaller):
        output, *more = (device.cupy().empty(tensor.nbytes, np.uint8) for tensor in workload.outputs)
        copies.append(Buffers([each.copy() for each in inputs], output, more))
    return copies


def filled(tensor: Tensor) -> DeviceArray:
    """Only one period crosses the bus; the GPU doubles it until the buffer is full."""
    if tensor.formula:
        return tensor.formula(device.cupy().arange(tensor.size)).astype(tensor.dtype).view(np.uint8)
    buffer, period = device.cupy().empty(tensor.nbytes, np.uint8), tensors.period_bytes(tensor)
    done = len(period)
    buffer[:done] = device.cupy().asarray(period)
    while more := min(done, tensor.nbytes - done):
        buffer[done : done + more] = buffer[:more]
        done += more
    return buffer


def poison(buffer: DeviceArray) -> None:
    buffer.fill(_POISON)


def read(buffer: DeviceArray, tensor: Tensor, positions: Positions) -> NDArray[Any]:
    """The elements at flat positions. Waits for the current stream."""
    cupy = device.cupy()
    octets = buffer.take(cupy.asarray(tensors.byte_offsets(tensor, positions)))
    return tensors.decode(tensor, positions, cupy.asnumpy(octets))
