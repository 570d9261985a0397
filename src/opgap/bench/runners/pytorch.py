"""PyTorch, eager or through torch.compile."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from opgap.bench.buffers import Buffers
from opgap.bench.nodes import Workload
from opgap.bench.runners.formulas import Formula, formula
from opgap.bench.runners.runner import Runner
from opgap.bench.tensors import Tensor
from opgap.bench.timing import Call
from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray

_MODES = {("linear", 2): "bilinear", ("linear", 3): "trilinear", ("cubic", 2): "bicubic"}

# The processes that precompile share the GPU, so their choice of launch settings must not be kept.
_COMPILE_OPTIONS = {"autotune_local_cache": False, "compile_threads": 1}


def start(stack: ExitStack, *, compiled: bool) -> Runner:
    import torch

    if not torch.cuda.is_available():
        raise OpgapError("the installed PyTorch cannot use CUDA")
    stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(device.cupy().cuda.get_current_stream().ptr)))
    return Runner("PyTorch", str(torch.__version__), partial(_calls, compiled=compiled), _octets)


def _calls(workload: Workload, copies: Sequence[Buffers], *, compiled: bool) -> list[Call]:
    import torch

    torch.cuda.empty_cache()
    if workload.scales:
        function = _resize(workload)
    elif own := workload.torch and workload.torch(torch):
        function = own
    else:
        function = formula(workload, torch, lambda x, type: x.to(getattr(torch, type)))
    if compiled:
        # Workloads share code objects, and past its limit of recompiles torch.compile would run them eagerly.
        torch.compiler.reset()
        function = torch.compile(function, fullgraph=True, dynamic=False, options=_COMPILE_OPTIONS)
    return [partial(_call, function, *map(_typed, workload.inputs, buffers.inputs)) for buffers in copies]


def _call(function: Formula, *inputs: Any) -> Any:
    try:
        return function(*inputs)
    except NotImplementedError as error:
        raise UnsupportedError(str(error)) from error


def _resize(workload: Workload) -> Formula:
    import torch

    scales, mode = workload.scales, workload.attributes["mode"]
    mode, antialias = _MODES.get((mode, len(scales) - 2), mode), bool(workload.attributes.get("antialias"))
    channels, factor = -1 if scales[-1] == 1 else 1, float(scales[2])

    def resize(x: Any) -> Any:
        y = torch.nn.functional.interpolate(x.movedim(channels, 1), None, factor, mode, antialias=antialias)
        return y.movedim(1, channels).contiguous()

    return resize


def _typed(tensor: Tensor, buffer: DeviceArray) -> Any:
    import torch

    octets = torch.from_dlpack(buffer)
    # Detached, it is no view in torch.compile's eyes.
    return octets if tensor.packed else octets.view(getattr(torch, tensor.type)).reshape(tensor.shape).detach()


def _octets(result: Any, _buffers: Buffers) -> DeviceArray:
    import torch

    first = result[0] if isinstance(result, tuple) else result
    return device.cupy().from_dlpack(first.reshape(-1).view(torch.uint8))
