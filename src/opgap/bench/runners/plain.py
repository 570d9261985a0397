"""Plain CuPy: array expressions, with no kernel of our own."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from opgap.bench.buffers import Buffers
from opgap.bench.nodes import Workload, limits
from opgap.bench.runners.formulas import Formula, formula
from opgap.bench.runners.runner import Runner
from opgap.bench.taps import taps
from opgap.bench.tensors import Tensor
from opgap.bench.timing import Call
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray


def start(_stack: ExitStack) -> Runner:
    version = device.cupy().__version__
    return Runner("CuPy", version, _calls, lambda result, _buffers: result.ravel().view(np.uint8), uses_nvrtc=True)


def _calls(workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
    if any(tensor.type.startswith("float8") for tensor in workload.inputs):
        raise UnsupportedError("CuPy has no float8 arithmetic")
    function = _resize(workload) if workload.scales else formula(workload, device.cupy(), _cast)
    return [partial(function, *map(_typed, workload.inputs, buffers.inputs)) for buffers in copies]


def _resize(workload: Workload) -> Formula:
    """One axis at a time, as a weighted sum of `take`s. cupyx.scipy.ndimage has other filters and coordinates."""
    cupy, output = device.cupy(), workload.output
    weight_type = output.dtype if output.floating else np.float32
    passes = []
    for axis in (axis for axis, scale in enumerate(workload.scales) if scale != 1):
        indices, weights = taps(workload, axis)
        along = weights.T.reshape(*weights.T.shape, *(1 for _ in output.shape[axis + 1 :]))
        passes.append((axis, cupy.asarray(indices.T.copy()), cupy.asarray(along.astype(weight_type, order="C"))))

    def nearest(x: Any) -> Any:
        for axis, (sources,), _ in passes:
            x = x.take(sources, axis)
        return x

    def interpolate(x: Any) -> Any:
        for axis, sources, factors in passes:
            x = reduce(iadd, (x.take(each, axis) * factor for each, factor in zip(sources, factors, strict=True)))
        return x if output.floating else _cast(cupy.rint(x).clip(*limits(output)), output.type)

    return nearest if workload.attributes["mode"] == "nearest" else interpolate


def _cast(array: DeviceArray, type: str) -> DeviceArray:
    return array.astype(np.dtype(type), copy=False)


def _typed(tensor: Tensor, buffer: DeviceArray) -> DeviceArray:
    return buffer if tensor.packed else buffer.view(tensor.dtype).reshape(tensor.shape)
