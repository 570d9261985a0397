"""The providers that cases can run on."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from opgap.conformance import placement
from opgap.conformance.isolation import child
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import LostError, Process
from opgap.errors import OpgapError, choose
from opgap.kernels import UnavailableError
from opgap.kernels.registrations import registrations
from opgap.registry import ceiling, installed, schemas
from opgap.registry.model import Registration, Registry, provider_name

NAMES = ("cupy", *placement.PROVIDERS)
"""The best first."""

DEVICE_ERROR = re.compile(r"\bCU(DA|DNN|BLAS|FFT|RAND)\b")

_key = cache(schemas.find_operator)


class Target:
    """Takes requests from any number of threads, each for a child process that is replaced when it is lost."""

    def __init__(self, name: str, python: Path | None = None, timeout: float = 60) -> None:
        if name == "cupy" and python:
            raise OpgapError("--python names an environment with ONNX Runtime; it goes with ort-cuda or ort-cpu")
        # A path forgets its leading `./`, and a bare name would be looked for on PATH.
        self.python = python.absolute() if python and python.is_file() else python
        self.name, self.timeout = name, timeout
        self.provider = placement.PROVIDERS.get(name, child.CUPY)
        self._idle = [self._start()]
        self._lock = threading.Lock()
        self._open, self._is_open = set(self._idle), True
        self.runtime = self._idle[0].name
        self.notes: list[str] = []
        self.registry = self._registry()

    def _start(self) -> Process:
        return Process(child.CUPY) if self.name == "cupy" else placement.start(self.provider, self.python)

    def _registry(self) -> Registry:
        provider = provider_name(self.provider)
        if self.name == "cupy":
            return Registry(self.runtime, (provider,), registrations(), schemas.newest_opsets())
        with suppress(OpgapError):
            return installed.read(sorted({"cpu", provider}), self.python)
        self.notes.append(f"The kernels of {self.runtime} could not be listed, so every type is tried.")
        everything = (Registration(provider, *key, 1, 2**31, {}) for key in schemas.operators())
        return Registry(self.runtime, (), tuple(everything), schemas.newest_opsets())

    def operators(self) -> list[str]:
        """ONNX Runtime is tried with all, as an operator that it lacks shows as a fallback."""
        return sorted(
            op for _, op in schemas.operators() if self.history(op) and (self.name != "cupy" or self.kernels(op))
        )

    def history(self, op: str) -> list[schemas.Schema]:
        """The versions that the target loads."""
        versions = ceiling.choose(self.registry.opsets, None).history(*_key(op))
        return [schema for schema in versions if not schema.deprecated]

    def kernels(self, op: str) -> tuple[Registration, ...]:
        return self.registry.of(provider_name(self.provider), *_key(op))

    def ask(self, request: Message, *, fresh: bool = False) -> Message:
        """Raises `LostError` if the request ends, hangs or ruins a process. A `fresh` one has run nothing before."""
        with self._process(fresh) as process:
            reply = process.ask(request, self.timeout)
            error = placement.gist(reply.get("error", ""))
            if self.name == "ort-cuda" and DEVICE_ERROR.search(error) and placement.ailment(process):
                raise LostError(f"the provider can run nothing after: {error}")
        return reply

    @contextmanager
    def _process(self, fresh: bool) -> Iterator[Process]:
        with self._lock:
            idle = self._idle.pop() if self._idle and not fresh else None
        if not self._is_open:
            raise OpgapError("the target is closed")
        try:
            self._open.add(process := idle or self._start())
        except UnavailableError as error:
            raise LostError(f"no new process would start: {error}") from error
        try:
            yield process
        except BaseException:
            self._open.discard(process)
            process.close()
            raise
        self._idle.append(process)

    def close(self) -> None:
        self._is_open = False
        while self._open:
            self._open.pop().close()


def open_target(name: str | None, ops: Sequence[str], python: Path | None, timeout: float) -> Target:
    """Without a name, the best one that has these operators and runs here."""
    own = sorted({kernel.op for kernel in registrations()})
    absent = [op for op in ops if op not in own]
    if name is not None:
        if (name := choose("target", name, NAMES)) == "cupy" and absent:
            raise OpgapError(f"the cupy target has no {' or '.join(absent)}; choose from {', '.join(own)}")
        return Target(name, python, timeout)
    refused = defaultdict(list)
    for name in NAMES[bool(python or absent) :]:
        try:
            target = Target(name, python, timeout)
        except UnavailableError as error:
            refused[str(error)].append(name)
        else:
            target.notes.insert(0, f"The best target here is {name}.{_why_not(refused)}")
            return target
    raise UnavailableError(f"no target runs here; opgap's extra `onnxruntime` gives ort-cpu.{_why_not(refused)}")


def _why_not(refused: Mapping[str, list[str]]) -> str:
    return "".join(f" Not {' or '.join(names)}: {why}." for why, names in refused.items())
