"""The bytes that any kernel must move."""

import math

from opgap.bench.nodes import Workload
from opgap.bench.taps import taps

# A shorter stretch of memory comes with its neighbours, wanted or not.
_SKIPPABLE_BYTES = 64


def traffic(workload: Workload) -> int:
    """Each input read once and each output written once, less the rows and planes that a Resize never touches."""
    if workload.moved:
        return workload.moved
    read = sum(tensor.nbytes for tensor in workload.inputs)
    data = workload.inputs[0]
    for axis in range(len(workload.scales)):
        if math.prod(data.shape[axis + 1 :]) * data.dtype.itemsize >= _SKIPPABLE_BYTES:
            indices, weights = taps(workload, axis)
            read = read * len(set(indices[weights != 0])) // data.shape[axis]
    return read + sum(tensor.nbytes for tensor in workload.outputs)
