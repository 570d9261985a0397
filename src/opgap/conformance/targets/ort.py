"""Every target that runs a provider of ONNX Runtime builds on this. `isolation/child.py` is the other end."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Self

import onnx
import onnx.parser

from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import CPU, FIRST_TO_TAKE_BYTES, Message, as_lists, from_lists, release_of
from opgap.conformance.isolation.process import Process, brief_error, source_line
from opgap.conformance.margins import allowed_errors
from opgap.conformance.results import Status
from opgap.conformance.targets.base import Response, Target, unanswered
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.opinfo.core.values import Array, Value, arrays_in, element_of, type_number
from opgap.registry import installed, schemas
from opgap.registry.model import INT_MAX, ONNX, ONNX_ML, Registration, Registry

LOAD_SECONDS = 600
_NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel|is not currently registered")
_IN_INFERENCE = "[ShapeInferenceError]"
_INSERTED_CAST = re.compile(r"Inserted\w*Cast")
"""The runtime wraps a float16 node in casts when no kernel takes it as it is."""
_LIMITS_OF_SETTING = {
    "missing type information needed to construct": "this release's Python API passes no optional sequence",
    "Failed to construct locale": "this machine lacks the node's locale",
}
"""These errors come from what surrounds the kernel. Each has the reason that its case is given."""
_SIMPLEST_GRAPH = "simplest (float[1] x) => (float[1] y) { y = Neg(x) }"
_OLDEST_OPSET = 7

# Each of these releases was the first to do something that the harness uses.
_FIRST_WITH_OPSET_13 = (1, 6)
_FIRST_TO_RETURN_BYTES = (1, 12)
_FIRST_TO_FORBID_FALLBACK = (1, 16)


class OrtTarget(Target):
    ort_name: str
    """This is ONNX Runtime's own name for the provider, such as `CUDAExecutionProvider`."""
    provider_options: Mapping[str, str] = MappingProxyType({})
    """These are the options that the cases need. The user's own come on top."""
    _is_listed = True

    def setup(self) -> Message:
        """Returns the arguments of the child's server."""
        return {"provider": self.ort_name, "options": {**self.provider_options, **self.options}}

    def start(self) -> Process:
        process = Process(self.setup(), self.python)
        if self.ort_name != CPU and release_of(process.runtime) < _FIRST_TO_FORBID_FALLBACK:
            process.close()
            raise UnavailableError(f"{process.runtime} cannot show that a node stays off the CPU, which takes 1.16")
        if problem := self.health_check(process):
            printed = process.last_line()
            process.close()
            raise UnavailableError(f"{problem} ({brief_error(printed)})" if printed else problem)
        return process

    def health_check(self, process: Process) -> str | None:
        """Says why the runtime cannot run the simplest node. After some CUDA errors it never can again."""
        model = _simplest_model({ONNX: 13 if release_of(process.runtime) >= _FIRST_WITH_OPSET_13 else _OLDEST_OPSET})
        request = {"model": model, "names": [""], "feeds": {"x": ("float32", (1,), [1])}, "as_bytes": False}
        reply = process.exchange(request, LOAD_SECONDS)
        return None if "outputs" in reply else brief_error(reply.get("error", "a node of Neg ran elsewhere"))

    def read_registry(self) -> Registry:
        with suppress(OpgapError):
            return installed.read(sorted({"cpu", self.provider}), self.python)
        self._is_listed = False
        self.notes.append(f"The kernels of {self.runtime} could not be listed, so every type is tried.")
        return self.claiming_everything(schemas.newest_opsets())

    def open(self) -> Self:
        super().open()
        listed, loadable = self.registry.opsets, self._loadable(self.registry.opsets)
        if self._is_listed and loadable[ONNX] < listed[ONNX]:
            self.notes.append(
                f"{self.runtime} calls opset {listed[ONNX]} unreleased, so it has no case. "
                "With ALLOW_RELEASED_ONNX_OPSET_ONLY=0 in the environment, it does."
            )
        self.registry = replace(self.registry, opsets=loadable)
        return self

    def _loadable(self, opsets: Mapping[str, int]) -> dict[str, int]:
        """Lowers opsets to those that the runtime loads. It may know a version that it calls unreleased."""

        def loads(domain: str, version: int) -> bool:
            if version > schemas.newest_opsets()[domain]:  # No case is made for it, so nothing rests on it.
                return True
            model = _simplest_model({ONNX: _OLDEST_OPSET, domain: version})
            return "error" not in self.ask({"model": model, "provider": CPU})

        newest = {
            domain: next((version for version in range(opsets[domain], 0, -1) if loads(domain, version)), 1)
            for domain in (ONNX, ONNX_ML)
        }
        return {**opsets, **newest}

    def claiming_everything(self, opsets: Mapping[str, int]) -> Registry:
        """This registry has no provider, so it predicts no placement."""
        everything = (Registration(self.provider, *key, 1, INT_MAX, {}) for key in schemas.operators())
        return Registry(self.runtime, (), tuple(everything), opsets)

    @property
    def takes_bytes(self) -> bool:
        """An older Python API makes a tensor only from a NumPy array."""
        return release_of(self.runtime) >= FIRST_TO_TAKE_BYTES

    def run(self, case: Case, provider: str | None = None) -> Response:
        """`provider` names another provider of the same runtime."""
        narrow = [array for array in arrays_in(list(case.sample.values.values())) if array.dtype.isbuiltin != 1]
        if narrow and not is_numeric(case):
            why = f"the Python API passes no {element_of(narrow[0])} beside strings or sequences"
            return Response(Status.UNSUPPORTED, why, lacks_feature=True)
        if narrow and release_of(self.runtime) < _FIRST_TO_RETURN_BYTES:
            why = f"the Python API of {self.runtime} passes no {element_of(narrow[0])}"
            return Response(Status.UNSUPPORTED, why, lacks_feature=True)
        request = request_for([case], self.model_of(case), as_bytes=self.takes_bytes or bool(narrow))
        if narrow and not self.takes_bytes:
            request = _with_feeds_in_model(request)
        reply = self.ask(request | {"provider": provider or self.ort_name})
        for words, why in _LIMITS_OF_SETTING.items():
            if words in reply.get("error", ""):
                return Response(Status.UNSUPPORTED, why, lacks_feature=True)
        if response := unanswered(reply):
            return response
        if "outputs" in reply:
            return Response(outputs=list(map(from_bytes if request["as_bytes"] else from_lists, reply["outputs"])))
        if "error" in reply:
            return self.error_response(case, reply)
        return fallback(sorted({op for _, op, _, where in reply["nodes"] or () if where != self.ort_name}) or [case.op])

    def error_response(self, case: Case, reply: Message) -> Response:
        """A model that does not load is a failure only if a kernel claims its node."""
        has_no_kernel = _NO_KERNEL.search(reply["error"]) or (
            not self._is_listed and _INSERTED_CAST.search(reply["error"])
        )
        if reply["loaded"] or (self.claims(case) and not has_no_kernel):
            reason = re.sub(r"'case\d+'", "''", brief_error(reply["error"]))
            return Response(Status.FAIL, reason, raised_in=source_line(reply["error"]))
        if case.sample.schema.has_function and _IN_INFERENCE in reply["error"]:
            return Response(Status.UNSUPPORTED, f"its function body does not load: {brief_error(reply['error'])}")
        return Response(Status.UNSUPPORTED, f"no kernel of {self.runtime} takes it")

    def stock_session(self) -> Message | None:
        return None if "server" in (setup := self.setup()) else setup

    def native_replay(self, case: Case, folder: Path) -> list[str]:
        numeric = (array for array in arrays_in(case.expected) if array.dtype != object)
        allowed = (allowed_errors(case, array, case.answer.tolerance).max(initial=0) for array in numeric)
        tolerances = ["-t", "0", "-a", f"{max(allowed, default=0):.3g}"]
        return ["onnx_test_runner", "-e", self.provider, "-o", "0", *tolerances, str(folder)]


def _simplest_model(opsets: Mapping[str, int]) -> bytes:
    imports = [onnx.helper.make_opsetid("" if domain == ONNX else domain, one) for domain, one in opsets.items()]
    graph = onnx.parser.parse_graph(_SIMPLEST_GRAPH)
    return bytes(onnx.helper.make_model_gen_version(graph, opset_imports=imports).SerializeToString())


def fallback(ops: Sequence[str]) -> Response:
    return Response(Status.FALLBACK, f"{', '.join(ops)} went to the CPU")


def is_numeric(case: Case) -> bool:
    return case.sample.has_only_tensors and all(array.dtype != object for array in case.sample.values.values())


def request_for(cases: Sequence[Case], first: onnx.ModelProto | None = None, *, as_bytes: bool = True) -> Message:
    """Puts cases of one opset into one model, whose nodes are named `case0`, `case1` and so on.

    `first` is the first case's model, if that is not its own. It sets the opset. Only numbers go `as_bytes`.
    """
    as_bytes, first = as_bytes and all(map(is_numeric, cases)), first or cases[0].model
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
        for info in (*graph.input, *graph.initializer, *graph.output):
            info.name = prefix + info.name
        model.graph.MergeFrom(graph)
        feeds |= {prefix + name: to_bytes(x) if as_bytes else as_lists(x) for name, x in case.sample.feeds.items()}
    node_names = [node.name for node in model.graph.node]
    return {"model": model.SerializeToString(), "names": node_names, "feeds": feeds, "as_bytes": as_bytes}


def _with_feeds_in_model(request: Message) -> Message:
    """Makes each feed the default value of its input. Such an input is no constant, so the kernel runs as if fed."""
    model = onnx.load_from_string(request["model"])
    for name, (number, shape, data) in request["feeds"].items():
        model.graph.initializer.add(name=name, data_type=number, dims=shape, raw_data=data)
    return request | {"model": model.SerializeToString(), "feeds": {}}


def to_bytes(array: Array) -> tuple[int, list[int], bytes]:
    return type_number(element_of(array)), list(array.shape), onnx.numpy_helper.from_array(array).raw_data


def from_bytes(value: tuple[int, list[int], bytes]) -> Value:
    number, shape, data = value
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=shape, raw_data=data))
