"""Every target that runs a provider of ONNX Runtime builds on this. `isolation/child.py` is the other end."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import numpy as np
import onnx
import onnx.parser

from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import Message, as_lists, from_lists
from opgap.conformance.isolation.process import Process, brief_error
from opgap.conformance.results import Status
from opgap.conformance.targets.base import Response, Target
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.opinfo.core.values import Array, Value, arrays_in, element_of, type_number
from opgap.registry import installed, schemas
from opgap.registry.model import INT_MAX, Registration, Registry

LOAD_SECONDS = 600
_NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel|is not currently registered")
_SIMPLEST_MODEL = '<ir_version: 7, opset_import: ["": 13]> simplest (float[1] x) => (float[1] y) { y = Neg(x) }'


class OrtTarget(Target):
    ort_name: str
    """This is ONNX Runtime's own name for the provider, such as `CUDAExecutionProvider`."""
    provider_options: Mapping[str, str] = MappingProxyType({})
    """These are the options that the cases need. The user's own come on top."""

    def setup(self) -> Message:
        """Returns the arguments of the child's server."""
        return {"provider": self.ort_name, "options": {**self.provider_options, **self.options}}

    def start(self) -> Process:
        process = Process(self.setup(), self.python)
        if problem := self.health_check(process):
            printed = process.last_line()
            process.close()
            raise UnavailableError(f"{problem} ({brief_error(printed)})" if printed else problem)
        return process

    def health_check(self, process: Process) -> str | None:
        """Says why the runtime cannot run the simplest node. After some CUDA errors it never can again."""
        model = onnx.parser.parse_model(_SIMPLEST_MODEL).SerializeToString()
        request = {"model": model, "names": [""], "feeds": {"x": ("float32", (1,), [1])}, "as_bytes": False}
        reply = process.exchange(request, LOAD_SECONDS)
        return None if "outputs" in reply else brief_error(reply.get("error", "a node of Neg ran elsewhere"))

    def read_registry(self) -> Registry:
        with suppress(OpgapError):
            return installed.read(sorted({"cpu", self.provider}), self.python)
        self.notes.append(f"The kernels of {self.runtime} could not be listed, so every type is tried.")
        return self.claiming_everything(schemas.newest_opsets())

    def claiming_everything(self, opsets: Mapping[str, int]) -> Registry:
        """This registry has no provider, so it predicts no placement."""
        everything = (Registration(self.provider, *key, 1, INT_MAX, {}) for key in schemas.operators())
        return Registry(self.runtime, (), tuple(everything), opsets)

    def run(self, case: Case, provider: str | None = None) -> Response:
        """`provider` names another provider of the same runtime."""
        narrow = [array for array in arrays_in(list(case.sample.values.values())) if array.dtype.isbuiltin != 1]
        if narrow and not is_numeric(case):
            why = f"the Python API passes no {element_of(narrow[0])} beside strings or sequences"
            return Response(Status.UNSUPPORTED, why)
        reply = self.ask(request_for([case], self.model_of(case)) | {"provider": provider or self.ort_name})
        if "crash" in reply:
            return Response(Status.CRASH, reply["crash"])
        if "outputs" in reply:
            return Response(outputs=list(map(from_bytes if is_numeric(case) else from_lists, reply["outputs"])))
        if "error" in reply:
            return self.error_response(case, reply)
        return fallback(sorted({op for _, op, _, where in reply["nodes"] or () if where != self.ort_name}) or [case.op])

    def error_response(self, case: Case, reply: Message) -> Response:
        """A model that does not load is a failure only if a kernel claims its node."""
        if reply["loaded"] or (self.claims(case) and not _NO_KERNEL.search(reply["error"])):
            return Response(Status.FAIL, re.sub(r"'case\d+'", "''", brief_error(reply["error"])))
        return Response(Status.UNSUPPORTED, f"no kernel of {self.runtime} takes it")

    def native_replay(self, case: Case, folder: Path) -> list[str]:
        allowed = (np.max(case.answer.tolerance.allowed(array), initial=0) for array in arrays_in(case.expected))
        tolerances = ["-t", "0", "-a", f"{max(allowed, default=0):.3g}"]
        return ["onnx_test_runner", "-e", self.provider, "-o", "0", *tolerances, str(folder)]


def fallback(ops: Sequence[str]) -> Response:
    return Response(Status.FALLBACK, f"{', '.join(ops)} went to the CPU")


def is_numeric(case: Case) -> bool:
    return case.sample.has_only_tensors and all(array.dtype != object for array in case.sample.values.values())


def request_for(cases: Sequence[Case], first: onnx.ModelProto | None = None) -> Message:
    """Puts cases of one opset into one model, whose nodes are named `case0`, `case1` and so on.

    `first` is the first case's model, if that is not its own. It sets the opset.
    """
    as_bytes, first = all(map(is_numeric, cases)), first or cases[0].model
    model = onnx.ModelProto(ir_version=first.ir_version, opset_import=first.opset_import)
    feeds: dict[str, object] = {}
    for number, case in enumerate(cases):
        # The first case keeps its names, since a subgraph may refer to them.
        prefix, graph = f"{number}_" if number else "", onnx.GraphProto()
        graph.CopyFrom(case.model.graph)
        (node,) = graph.node
        node.name = f"case{number}"
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for info in (*graph.input, *graph.output):
            info.name = prefix + info.name
        model.graph.MergeFrom(graph)
        feeds |= {prefix + name: to_bytes(x) if as_bytes else as_lists(x) for name, x in case.sample.inputs.items()}
    node_names = [node.name for node in model.graph.node]
    return {"model": model.SerializeToString(), "names": node_names, "feeds": feeds, "as_bytes": as_bytes}


def to_bytes(array: Array) -> tuple[int, list[int], bytes]:
    return type_number(element_of(array)), list(array.shape), onnx.numpy_helper.from_array(array).raw_data


def from_bytes(value: tuple[int, list[int], bytes]) -> Value:
    number, shape, data = value
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=shape, raw_data=data))
