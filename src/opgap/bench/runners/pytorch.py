"""PyTorch, eager or through torch.compile."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from opgap.bench.buffers import Buffers
from opgap.bench.runners.runner import Runner, expression
from opgap.bench.timing import Call
from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.workloads import Formula, Tensor, Workload

# The processes that precompile share the GPU, so their choice of launch settings must not be kept.
_COMPILE_OPTIONS = {"autotune_local_cache": False, "compile_threads": 1}


def start(stack: ExitStack, *, compiled: bool) -> Runner:
    import torch

    if not torch.cuda.is_available():
        raise OpgapError("the installed PyTorch cannot use CUDA")
    stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(device.cupy().cuda.get_current_stream().ptr)))
    return Runner("PyTorch", str(torch.__version__), partial(_calls, compiled=compiled), _output_bytes)


def _calls(workload: Workload, copies: Sequence[Buffers], *, compiled: bool) -> list[Call]:
    import torch

    torch.cuda.empty_cache()
    function = workload.torch(torch) if workload.torch else None
    function = function or expression(workload, torch, lambda x, type: x.to(getattr(torch, type)))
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


def _typed(tensor: Tensor, buffer: DeviceArray) -> Any:
    import torch

    octets = torch.from_dlpack(buffer)
    # torch.compile does not treat a detached tensor as a view.
    return (
        octets if tensor.element.is_packed else octets.view(getattr(torch, tensor.type)).reshape(tensor.shape).detach()
    )


def _output_bytes(result: Any, _buffers: Buffers) -> DeviceArray:
    import torch

    first = result[0] if isinstance(result, tuple) else result
    return device.cupy().from_dlpack(first.reshape(-1).view(torch.uint8))
