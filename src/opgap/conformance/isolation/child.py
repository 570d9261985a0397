"""The child process answers its parent's requests. The first message has the arguments of the server that is to
answer them, and under `server` the name of its class, unless that is `OrtServer`.

For ONNX Runtime this is a script in any Python that has onnxruntime and NumPy, so it imports nothing else, and its
messages hold only built-in types. That Python may be as old as 3.8, as the oldest wheels need. A request has a `model`
and, if that is to run, `feeds` and its nodes' `names`. The graph is optimized only if the request says `optimize`.
"""

from __future__ import annotations

import ctypes
import math
import os
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Dict  # noqa: UP035

PROTOCOL = 4
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FALLBACK_REFUSED = "fallback to CPU EP has been explicitly disabled"
_COPY_PREFIX = "Memcpy"
_FIRST_WITH_SESSION_KEYWORDS = (1, 8)
FIRST_TO_TAKE_BYTES = (1, 20)
OVERRUN = "the kernel wrote to the memory"
POISON = b"\xc5"
"""In every type these bytes are a number that is far from zero, such as -6328.7 in float."""
_MARGIN = 4096
_NUMBERS = re.compile(r"tensor\((?!string)")
_PYTHON_ERRORS = (AttributeError, ImportError, MemoryError, NameError, TypeError)
_MISUSE = re.compile(
    r"Numpy.type|Unable to handle object|Unexpected input data type|Invalid Feed Input|Model requires \d+ inputs"
    r"|missing from input feed|model IR version|model file format version|only \*guarantees\* support"
    r"|onnxruntime_pybind_mlvalue",
    re.IGNORECASE,
)
"""The runtime says this of a model or of feeds that it cannot be given, before any kernel sees them."""

Message = Dict[str, Any]  # noqa: UP006 (Python 3.8 evaluates this line)


class _RuntimeError(Exception):
    """The runtime took a model or its feeds, and failed. Any other exception is the harness's own."""


class _OverrunError(Exception):
    """A kernel wrote outside an output."""


@contextmanager
def _in_runtime() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, _PYTHON_ERRORS) or _MISUSE.search(str(error)):
            raise
        raise _RuntimeError(str(error)) from error


def release_of(runtime: str) -> tuple[int, ...]:
    """Returns the first two numbers of a name such as `onnxruntime 1.19.2`."""
    return tuple(map(int, re.findall(r"\d+", runtime)[:2]))


class OrtServer:
    """This runs models in ONNX Runtime, with one provider ahead of the CPU's.

    `plugin` has the name under which to register a library and its path, if the provider is not built in.
    """

    def __init__(self, provider: str, options: dict[str, str], plugin: tuple[str, str] | None = None) -> None:
        import onnxruntime

        self.ort, self.provider, self.provider_options = onnxruntime, provider, options
        self.name = f"onnxruntime {onnxruntime.__version__}"
        self.is_early = release_of(self.name) < _FIRST_WITH_SESSION_KEYWORDS
        if not plugin and provider not in onnxruntime.get_available_providers():
            raise RuntimeError(f"{self.name} was built without {provider}")
        if provider == CUDA and hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()
        self.plugin_device = self._register(*plugin) if plugin else None

    def _register(self, name: str, library: str) -> Any:
        """Returns the plugin's first device. The runtime may have another provider of the same name, as with CUDA."""
        before = len(self.ort.get_ep_devices())
        self.ort.register_execution_provider_library(name, library)
        for device in self.ort.get_ep_devices()[before:]:
            if device.ep_name == self.provider:
                return device
        raise RuntimeError(f"{self.provider} finds no device")

    def answer(self, request: Message) -> Message:
        """A reply with an `error` also says whether the model was `loaded`, or that the error is `in_harness`."""
        try:
            return self._answer(request)
        except Exception as error:
            return {"error": str(error) or type(error).__name__, "loaded": False, "in_harness": True}

    def _answer(self, request: Message) -> Message:
        provider = request.get("provider", self.provider)
        try:
            session = self._session(request["model"], provider, strict=False, optimize=request.get("optimize", False))
            nodes = self._nodes(session)
            if "feeds" not in request or any(node[-1] != provider for node in nodes or ()):
                return {"nodes": nodes}
            # The list lacks a node that was expanded, or that was wrapped in casts for the CPU. Old builds have none.
            if provider != CPU and not set(request["names"]) <= {node[0] for node in nodes or ()}:
                session = self._session(request["model"], provider, strict=True)
        except _RuntimeError as error:
            return {"nodes": None} if _FALLBACK_REFUSED in str(error) else {"error": str(error), "loaded": False}
        try:
            return {"outputs": self._run(session, request["feeds"], request["as_bytes"])}
        except _RuntimeError as error:
            return {"error": str(error), "loaded": True}
        except _OverrunError as error:
            return {"crash": str(error)}

    def _session(self, model: bytes, provider: str, *, strict: bool, optimize: bool = False) -> Any:
        options = self.ort.SessionOptions()
        if not optimize:
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if not self.is_early:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(strict)))
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        with _in_runtime():
            session = self.create_session(model, options, provider)
        session.disable_fallback()
        if provider not in session.get_providers():
            raise RuntimeError(f"{self.name} cannot start {provider}")
        return session

    def create_session(self, model: bytes, options: Any, provider: str) -> Any:
        """`provider` is this server's own, or the CPU's. A subclass may make its sessions in another way."""
        if self.is_early:
            return self.ort.InferenceSession(model, options, [provider])
        if provider != self.provider:
            return self.ort.InferenceSession(model, options, [(provider, {})], enable_fallback=False)
        if self.plugin_device is None:
            return self.ort.InferenceSession(model, options, [(provider, self.provider_options)], enable_fallback=False)
        options.add_provider_for_devices([self.plugin_device], self.provider_options)
        return self.ort.InferenceSession(model, options, enable_fallback=False)

    def _nodes(self, session: Any) -> list[tuple[str, str, str, str]] | None:
        if not hasattr(session, "get_provider_graph_assignment_info"):
            return None
        return [
            (node.name, node.op_type, getattr(node, "domain", ""), part.ep_name)
            for part in session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
            if not node.op_type.startswith(_COPY_PREFIX)
        ]

    def _run(self, session: Any, feeds: Message, as_bytes: bool) -> list[Any]:
        """Tensors of numbers travel as their bytes, so that types which NumPy lacks arrive as they are."""
        if not as_bytes:
            run, unpack = session.run, as_lists
            values = {name: from_lists(one) for name, one in feeds.items()}
        else:
            run, unpack = session.run_with_ort_values, bytes_of
            values = {name: ort_value(self.ort, *one) for name, one in feeds.items()}
        with _in_runtime():
            outputs = run(None, values)
        if self._can_guard(session, as_bytes, outputs):
            self._run_guarded(session, values, outputs)
        return list(map(unpack, outputs))

    def _can_guard(self, session: Any, as_bytes: bool, outputs: list[Any]) -> bool:
        """The runtime binds only tensors of numbers, in the shapes that it has inferred."""
        if session.get_providers() != [CPU] or self.is_early:
            return False
        if as_bytes and release_of(self.name) < FIRST_TO_TAKE_BYTES:
            return False
        if not all(_NUMBERS.match(info.type) for info in (*session.get_inputs(), *session.get_outputs())):
            return False
        return all(
            _fits(output.shape() if as_bytes else output.shape, info.shape)
            for output, info in zip(outputs, session.get_outputs())  # noqa: B905 (Python 3.8 has no `strict`)
        )

    def _run_guarded(self, session: Any, feeds: Message, outputs: list[Any]) -> None:
        """Computes the outputs again, into poisoned memory with a margin, and overwrites them with the result.

        Otherwise a kernel that skips an element, or writes beside its output, fails only by chance.
        """
        binding, buffers = session.io_binding(), []
        for name, value in feeds.items():
            (binding.bind_cpu_input if hasattr(value, "dtype") else binding.bind_ortvalue_input)(name, value)
        for info, output in zip(session.get_outputs(), outputs):  # noqa: B905
            element, shape, address, size = _memory_of(output)
            buffers.append((ctypes.create_string_buffer(POISON * (size + 3 * _MARGIN)), address, size))
            binding.bind_output(info.name, "cpu", 0, element, shape, _after_margin(buffers[-1][0]))
        with _in_runtime():
            session.run_with_iobinding(binding)
        for number, (buffer, address, size) in enumerate(buffers):
            start = _after_margin(buffer)
            for side, margin in ("before", start - _MARGIN), ("after", start + size):
                if ctypes.string_at(margin, _MARGIN) != POISON * _MARGIN:
                    raise _OverrunError(f"{OVERRUN} {side} output {number}")
            ctypes.memmove(address, start, size)


def _fits(shape: Sequence[int], inferred: Sequence[object]) -> bool:
    pairs = zip(shape, inferred)  # noqa: B905
    return len(shape) == len(inferred) and all(own == one or not isinstance(one, int) for own, one in pairs)


def _after_margin(buffer: Any) -> int:
    """Returns an address that is a multiple of the margin, and so as well aligned as the runtime's own."""
    return (ctypes.addressof(buffer) // _MARGIN + 2) * _MARGIN


def _memory_of(output: Any) -> tuple[Any, list[int], int, int]:
    """Returns the element type, the shape, the address and the size in bytes of an array or of an OrtValue."""
    if hasattr(output, "dtype"):
        return output.dtype.type, list(output.shape), output.ctypes.data, output.nbytes
    element, shape, data = bytes_of(output)
    return element, shape, output.data_ptr() if data else 0, len(data)


def ort_value(ort: Any, element: int, shape: list[int], data: bytes) -> Any:
    value = ort.OrtValue.ortvalue_from_shape_and_type(shape, element)
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def bytes_of(value: Any) -> tuple[int, list[int], bytes]:
    if value.device_name() != "cpu":
        raise RuntimeError(f"an output stayed on the device {value.device_name()}")
    count = math.prod(value.shape())
    if hasattr(value, "tensor_size_in_bytes"):
        size = value.tensor_size_in_bytes()
    else:  # Releases before 1.22 lack that method, so the width is read from the type's name.
        name = value.data_type()[len("tensor(") : -1]
        digits = "".join(filter(str.isdigit, name.partition("e")[0] if name.startswith("float") else name))
        size = (count * int(digits or {"bool": 8, "float": 32, "double": 64}[name]) + 7) // 8
    return value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size) if count else b""


def from_lists(value: Any) -> Any:
    import numpy

    if isinstance(value, tuple):
        dtype, shape, items = value
        return numpy.array(items, dtype).reshape(shape)
    return None if value is None else [from_lists(item) for item in value]


def as_lists(value: Any) -> Any:
    """What does not travel as bytes travels as lists, since the two ends may have different NumPy versions."""
    if isinstance(value, list):
        return [as_lists(item) for item in value]
    return None if value is None else (value.dtype.name, value.shape, value.ravel().tolist())


def main() -> None:
    # Whatever a library prints must not reach the pipe.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(message: Message) -> None:
        replies.write(pickle.dumps(message, PROTOCOL))
        replies.flush()

    setup = pickle.load(sys.stdin.buffer)
    try:
        server_class = pkgutil.resolve_name(setup.pop("server")) if "server" in setup else OrtServer
        server = server_class(**setup)
    except Exception as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime"
        send({"unavailable": f"{sys.executable} has no onnxruntime" if is_absent else str(error)})
        return
    send({"name": server.name})
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        send(server.answer(pickle.load(sys.stdin.buffer)))


if __name__ == "__main__":
    main()
