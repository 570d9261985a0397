"""Puts a workload's tensors in GPU memory. A buffer is a flat CuPy array of bytes, which every library can borrow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opgap.kernels import device
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.values import Array
from opgap.opinfo.core.workloads import Positions, Tensor, Workload, repeated_values

POISON = 0xFF
"""These bytes are NaN in every floating type, and are no bool, so an output that was not written shows."""
_CACHED_SHARE = 32
"""Inputs or outputs that are this many times smaller than the other side may stay in the cache."""


@dataclass(frozen=True)
class Buffers:
    inputs: Sequence[DeviceArray]
    outputs: Sequence[DeviceArray]


def allocate(workload: Workload, cache_bytes: int = 0) -> list[Buffers]:
    """Makes so many copies of the data that the inputs alone, and the outputs alone, fill a cache twice."""
    sides = sum(tensor.nbytes for tensor in workload.inputs), workload.output.nbytes
    smaller = max(min(sides), max(sides) // _CACHED_SHARE)
    inputs, copies = [filled(tensor) for tensor in workload.inputs], []
    for _ in range(1 + 2 * cache_bytes // smaller):
        outputs = [device.cupy().empty(tensor.nbytes, np.uint8) for tensor in workload.outputs]
        copies.append(Buffers([each.copy() for each in inputs], outputs))
    return copies


def filled(tensor: Tensor) -> DeviceArray:
    """Only one period crosses the bus, and the GPU doubles it until the buffer is full."""
    cupy = device.cupy()
    if tensor.generate:
        return tensor.generate(cupy.arange(tensor.size)).astype(tensor.dtype).view(np.uint8)
    octets = repeated_values(tensor).view(np.uint8)
    if tensor.element.is_packed:  # The only packed type among the workloads is uint4.
        octets = (octets[0::2] | octets[1::2] << 4).astype(np.uint8)
    buffer, done = cupy.empty(tensor.nbytes, np.uint8), min(len(octets), tensor.nbytes)
    buffer[:done] = cupy.asarray(octets[:done])
    while more := min(done, tensor.nbytes - done):
        buffer[done : done + more] = buffer[:more]
        done += more
    return buffer


def read(buffer: DeviceArray, tensor: Tensor, positions: Positions) -> Array:
    """Returns the elements at some positions, after waiting for the current stream."""
    cupy, width, is_packed = device.cupy(), tensor.dtype.itemsize, tensor.element.is_packed
    offsets = positions // 2 if is_packed else (positions[:, None] * width + np.arange(width)).ravel()
    octets = cupy.asnumpy(buffer.take(cupy.asarray(offsets)))
    return np.asarray(octets >> (positions % 2 * 4) & 15 if is_packed else octets.view(tensor.dtype))
