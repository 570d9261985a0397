"""Runs a workload in PyTorch, eagerly or through torch.compile."""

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
    return Runner("PyTorch", str(torch.__version__), partial(_calls, torch, compiled), partial(_output_bytes, torch))


def _calls(torch: Any, compiled: bool, workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
    torch.cuda.empty_cache()
    function = workload.torch(torch) if workload.torch else None
    function = function or expression(workload, torch, lambda x, type: x.to(getattr(torch, type)))
    if compiled:
        # Workloads share code objects, and past its limit of recompiles torch.compile would run them eagerly.
        torch.compiler.reset()
        function = torch.compile(function, fullgraph=True, dynamic=False, options=_COMPILE_OPTIONS)
    return [partial(_call, function, *map(partial(_typed, torch), workload.inputs, one.inputs)) for one in copies]


def _call(function: Formula, *inputs: Any) -> Any:
    try:
        return function(*inputs)
    except NotImplementedError as error:
        raise UnsupportedError(str(error)) from error


def _typed(torch: Any, tensor: Tensor, buffer: DeviceArray) -> Any:
    if tensor.element.is_packed:
        return torch.from_dlpack(buffer)
    # torch.compile does not treat a detached tensor as a view.
    return torch.from_dlpack(buffer).view(getattr(torch, tensor.type)).reshape(tensor.shape).detach()


def _output_bytes(torch: Any, result: Any, _buffers: Buffers) -> DeviceArray:
    first = result[0] if isinstance(result, tuple) else result
    return device.cupy().from_dlpack(first.reshape(-1).view(torch.uint8))
