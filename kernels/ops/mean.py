"""The host half of cuda/mean.cuh. templates/kernel/mean/impl.cu.j2 is its twin in C++."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import device, elementwise, portable
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.launch import Filling, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import Strided, ceil_div, extent_fields, merged, span

_THREADS, _PACKS, _INPUTS, _AXES = 128, 2, 8, 8
_AXIS_FIELDS = 4
_BROADCASTS_SINCE = 8


@dataclass(frozen=True)
class _Passes:
    launches: tuple[Launch, ...]
    sums: Output
    expanded: dict[int, tuple[int, ...]]
    """The inputs with more axes than the kernel takes, and the byte strides that broadcast them for a copy."""

    def __call__(self, y: DeviceArray, *given: DeviceArray) -> None:
        inputs = [*given, *[given[0]] * (-len(given) % _INPUTS)]
        for number, strides in self.expanded.items():
            inputs[number] = contiguous_copy(device.cupy().ndarray(y.shape, y.dtype, given[number].data, strides))
        sums = device.empty(*self.sums) if len(self.launches) > 1 else y
        for number, launch in enumerate(self.launches):
            launch(sums, *inputs[number * _INPUTS : (number + 1) * _INPUTS], out=y)


def mean(call: Call) -> Plan:
    operands, dtype = call.operands, call.operands[0].dtype
    shape = elementwise.common_shape(operand.shape for operand in operands)
    if call.version < _BROADCASTS_SINCE and (other := next((x for x in operands if x.shape != shape), None)):
        raise OpgapError(f"inputs broadcast only from version 8 on, and {list(other.shape)} is not {list(shape)}")
    if not (count := element_count(shape)):
        return no_launch(shape, dtype)
    strides = [elementwise.broadcast_strides(operand, shape) for operand in operands]
    layouts = [merged(map(Strided, shape, own)) or [Strided(1, 0)] for own in strides]
    expanded = {n: tuple(s * dtype.itemsize for s in own) for n, own in enumerate(strides) if len(layouts[n]) > _AXES}
    layouts = [[Strided(count, 1)] if number in expanded else axes for number, axes in enumerate(layouts)]
    per_block = _THREADS * _PACKS * portable.PACK_BYTES // dtype.itemsize
    blocks = ceil_div(count, per_block)
    bits = index_bits(max(count + 2 * per_block, *(span(operand.shape, operand.strides) for operand in operands)))
    kernel = portable.kernel("MeanKernel", dtype)
    launches = tuple(
        Launch(kernel, bits, blocks, _THREADS, _parameters(count, layouts, first), shape, dtype)
        for first in range(0, len(operands), _INPUTS)
    )
    sums = Output((blocks * per_block,), np.dtype(f"f{max(dtype.itemsize, 4)}"))
    return Filling((Output(shape, dtype),), _Passes(launches, sums, expanded))


def _parameters(count: int, layouts: Sequence[Sequence[Strided]], first: int) -> Any:
    own = layouts[first : first + _INPUTS]
    fields = [count, len(own), first, len(layouts)]
    for axes in (*own, *[()] * (_INPUTS - len(own))):
        fields += [len(axes), *(field for size, stride in axes[::-1] for field in (*extent_fields(size, 32), stride))]
        fields += [0] * _AXIS_FIELDS * (_AXES - len(axes))
    return structure(fields)


OPERATORS = {"Mean": Operator(mean, versions=(1, 6, 8, 13))}
