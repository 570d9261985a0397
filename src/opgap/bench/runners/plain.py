"""Runs a workload as CuPy's array expressions, with none of opgap's kernels."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from opgap.bench.buffers import Buffers
from opgap.bench.runners.runner import Runner, expression
from opgap.bench.timing import Call
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.workloads import Tensor, Workload


def start(_stack: ExitStack) -> Runner:
    version = device.cupy().__version__
    return Runner("CuPy", version, _calls, lambda result, _buffers: result.ravel().view(np.uint8), uses_nvrtc=True)


def _calls(workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
    if any(tensor.type.startswith("float8") for tensor in workload.inputs):
        raise UnsupportedError("CuPy has no float8 arithmetic")
    function = expression(workload, device.cupy(), lambda x, type: x.astype(np.dtype(type), copy=False))
    return [partial(function, *map(_typed, workload.inputs, buffers.inputs)) for buffers in copies]


def _typed(tensor: Tensor, buffer: DeviceArray) -> DeviceArray:
    return buffer if tensor.element.is_packed else buffer.view(tensor.dtype).reshape(tensor.shape)
