"""This is the CuPy provider as an ONNX backend. It takes and returns NumPy arrays, with `ml_dtypes` types.

Pass this module itself to `onnx.backend.test.BackendTest`. The functions accept and ignore the extra keyword
arguments that ONNX's interface allows, and raise the errors that `opgap.kernels.run` does.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx.backend.base import BackendRep, namedtupledict

from opgap.errors import OpgapError
from opgap.kernels import graph
from opgap.kernels.device import DeviceArray, gpu_count, on_gpu
from opgap.kernels.errors import UnavailableError, UnsupportedError
from opgap.kernels.feeds import Inputs, by_name, check_feed
from opgap.registry.model import ONNX

__all__ = ["prepare", "run_model", "run_node", "supports_device"]

Outputs = tuple[NDArray[Any], ...]
"""They are in the order of the graph's outputs. An output's name works as an index too."""


def supports_device(device: str) -> bool:
    """Say whether `device` is `CUDA` or `CUDA:n`, and this machine has CuPy and that GPU."""
    try:
        _gpu_number(device)
    except OpgapError:
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CUDA", **_options: object) -> BackendRep:
    """Check a model and upload its initializers. The result's `run(inputs)` is as `run_model`."""
    gpu = _gpu_number(device)
    if model.graph.sparse_initializer:
        raise UnsupportedError("sparse initializers are unsupported")
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", ONNX)), default=0)
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if (node.domain or ONNX, node.op_type, [a.name for a in node.attribute]) == (ONNX, "Constant", ["value"]):
            constants[node.output[0]] = onnx.numpy_helper.to_array(node.attribute[0].t)
        else:
            nodes.append(graph.read_node(node, opset))
    inputs = {value.name: value.type for value in model.graph.input}
    outputs = [value.name for value in model.graph.output]
    graph.check_names(nodes, [*inputs, *constants], outputs)
    with on_gpu(gpu):
        return _Prepared(gpu, nodes, inputs, outputs, constants, graph.upload_data(nodes, constants))


def run_model(model: onnx.ModelProto, inputs: Inputs, device: str = "CUDA", **options: object) -> Outputs:
    """Run a model once. `inputs` maps names to arrays, or lists the graph's inputs that have no initializer."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Inputs,
    device: str = "CUDA",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **_options: object,
) -> Outputs:
    """Run one node, by default at the newest opset. `inputs` has an array for each input that is not omitted."""
    gpu = _gpu_number(device)
    checked = graph.read_node(node, onnx.defs.onnx_opset_version() if opset_version is None else opset_version)
    names = [name for name in node.input if name]
    graph.check_names([checked], names, [])
    feeds = by_name(inputs, names, names)
    outputs = [name for name in checked.outputs if name]
    with on_gpu(gpu):
        return _outputs(outputs, graph.evaluate([checked], feeds, graph.upload_data([checked], feeds), outputs))


@dataclass(frozen=True)
class _Prepared(BackendRep):
    gpu: int
    nodes: Sequence[graph.GraphNode]
    inputs: Mapping[str, onnx.TypeProto]
    outputs: Sequence[str]
    constants: Mapping[str, NDArray[Any]]
    resident: Mapping[str, DeviceArray]

    def run(self, inputs: Inputs, **_options: object) -> Outputs:
        feeds = by_name(inputs, [name for name in self.inputs if name not in self.constants], self.inputs)
        for name, array in feeds.items():
            check_feed(name, array, self.inputs[name])
        with on_gpu(self.gpu):
            resident = {**self.resident, **graph.upload_data(self.nodes, feeds)}
            return _outputs(
                self.outputs, graph.evaluate(self.nodes, {**self.constants, **feeds}, resident, self.outputs)
            )


def _outputs(names: Sequence[str], arrays: Sequence[NDArray[Any]]) -> Outputs:
    return namedtupledict("Outputs", names)(*arrays)


def _gpu_number(device: str) -> int:
    match = re.fullmatch(r"CUDA(?::([0-9]+))?", device)
    if match is None:
        raise OpgapError(f"the cupy provider runs on the device CUDA or CUDA:n, not on {device!r}")
    number = int(match[1] or 0)
    if number >= gpu_count():
        raise UnavailableError(f"this machine has no device {device}; CUDA finds {gpu_count()}")
    return number
