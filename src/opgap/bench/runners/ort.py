"""ONNX Runtime's CUDA provider, with its inputs and output bound to GPU memory."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from opgap.bench.buffers import Buffers
from opgap.bench.runners.runner import Runner
from opgap.bench.timing import Call
from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, device
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.values import Array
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
    return Runner("ONNX Runtime", onnxruntime.__version__, _calls)


def _calls(workload: Workload, copies: Sequence[Buffers]) -> list[Call]:
    if workload.ort_fault:
        raise UnsupportedError(workload.ort_fault)
    import onnxruntime

    session, options = _session(workload), onnxruntime.RunOptions()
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


def _session(workload: Workload) -> Any:
    import onnxruntime

    cuda, options = device.cupy().cuda, onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1
    # A node that the CUDA provider does not take is then an error, never a silent run on the CPU.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"device_id": cuda.runtime.getDevice(), "user_compute_stream": str(cuda.get_current_stream().ptr)}
    serialized = model(workload).SerializeToString()
    try:
        session = onnxruntime.InferenceSession(serialized, options, [(_PROVIDER, settings)], enable_fallback=False)
    except Exception as error:  # Its errors share no base class.
        if any(words in str(error) for words in _NO_KERNEL):
            raise UnsupportedError("the CUDA provider does not take this node") from error
        raise
    if session.get_providers()[0] != _PROVIDER:
        raise OpgapError("the CUDA provider did not load")
    return session


def model(workload: Workload) -> onnx.ModelProto:
    """The workload's constants become initializers."""

    def blanks(tensors: Sequence[Tensor]) -> list[Array]:
        return [np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape) for tensor in tensors]

    sample = workload.sample(blanks(workload.inputs)).with_outputs(blanks(workload.outputs))
    constants = {sample.node.input[at]: value for at, value in workload.constants.items() if value is not None}
    inputs = {name: value for name, value in sample.inputs.items() if name not in constants}
    result = replace(sample, inputs=inputs).model(workload.opset)
    result.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return result


def _place(tensor: Tensor, buffer: DeviceArray) -> tuple[object, ...]:
    return "cuda", buffer.data.device_id, tensor.element.number, tensor.shape, buffer.data.ptr
