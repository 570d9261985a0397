"""Runs a workload on opgap's kernels, through their public interface."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from opgap.bench.buffers import Buffers
from opgap.bench.runners.runner import Runner
from opgap.bench.timing import Call
from opgap.kernels import PackedArray, device, run
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.workloads import Tensor, Workload


def start(_stack: ExitStack) -> Runner:
    def calls(workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
        return [call(workload, buffers) for buffers in copies]

    return Runner("CuPy", device.cupy().__version__, calls, _output_bytes, uses_nvrtc=True)


def _output_bytes(result: Any, buffers: Buffers) -> DeviceArray:
    """An output whose shape the data decides is a new array. Any other is in the buffer that the call was given."""
    first = result[0] if isinstance(result, tuple) else result
    if not device.is_on_device(first):  # It is a `PackedArray`.
        return buffers.outputs[0]
    return device.cupy().ndarray((first.size * first.dtype.itemsize,), np.uint8, first.data)


def call(workload: Workload, buffers: Buffers, *, allocating: bool = False) -> Call:
    inputs = workload.operands(map(_typed, workload.inputs, buffers.inputs), lambda value: value.tolist())
    outputs = tuple(map(_typed, workload.outputs, buffers.outputs))
    out = None if allocating or workload.output_shapes else outputs if len(outputs) > 1 else outputs[0]
    return partial(
        run, workload.op, *inputs, opset=workload.opset, out=out, outputs=len(outputs), **workload.attributes
    )


def _typed(tensor: Tensor, buffer: DeviceArray) -> Any:
    if tensor.element.is_packed:
        return PackedArray(buffer, tensor.shape, tensor.dtype)
    return device.cupy().ndarray(tensor.shape, tensor.dtype, buffer.data)
