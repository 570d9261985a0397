"""Runs a workload on ONNX Runtime's CUDA provider, with its inputs and outputs bound to GPU memory."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from functools import partial
from typing import Any

from opgap.bench.buffers import Buffers
from opgap.bench.runners.runner import Runner
from opgap.bench.timing import Call
from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.workloads import Tensor, Workload

_PROVIDER = "CUDAExecutionProvider"
_ERRORS, _ONLY_FATAL = 3, 4
_NO_KERNEL = ("fallback to CPU EP", "NOT_IMPLEMENTED", "IsNodeCompatibleWithProvider")


def start(_stack: ExitStack) -> Runner:
    import onnxruntime

    if _PROVIDER not in onnxruntime.get_available_providers():
        raise OpgapError("the installed onnxruntime has no CUDA provider; install onnxruntime-gpu")
    onnxruntime.set_default_logger_severity(_ERRORS)
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    return Runner("ONNX Runtime", onnxruntime.__version__, partial(_calls, onnxruntime))


def _calls(onnxruntime: Any, workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
    if workload.ort_fault:
        raise UnsupportedError(workload.ort_fault)
    session, options = _session(onnxruntime, workload), onnxruntime.RunOptions()
    options.log_severity_level = _ONLY_FATAL
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    calls: list[Call] = []
    for buffers in copies:
        binding = session.io_binding()
        for declared, tensor, buffer in zip(session.get_inputs(), workload.inputs, buffers.inputs, strict=True):
            binding.bind_input(declared.name, *_place(tensor, buffer))
        for declared, tensor, buffer in zip(session.get_outputs(), workload.outputs, buffers.outputs, strict=True):
            binding.bind_output(declared.name, *_place(tensor, buffer))
        calls.append(partial(session.run_with_iobinding, binding, options))
    return calls


def _session(onnxruntime: Any, workload: Workload) -> Any:
    cuda, options = device.cupy().cuda, onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1
    # A node that the CUDA provider does not take is then an error, never a silent run on the CPU.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"device_id": cuda.runtime.getDevice(), "user_compute_stream": str(cuda.get_current_stream().ptr)}
    serialized = workload.model.SerializeToString()
    try:
        session = onnxruntime.InferenceSession(serialized, options, [(_PROVIDER, settings)], enable_fallback=False)
    except Exception as error:  # Its errors share no base class.
        if any(words in str(error) for words in _NO_KERNEL):
            raise UnsupportedError("the CUDA provider does not take this node") from error
        raise
    if session.get_providers()[0] != _PROVIDER:
        raise OpgapError("the CUDA provider did not load")
    return session


def _place(tensor: Tensor, buffer: DeviceArray) -> tuple[object, ...]:
    return "cuda", buffer.data.device_id, tensor.element.number, tensor.shape, buffer.data.ptr
