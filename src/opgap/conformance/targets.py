"""The providers that cases can run on."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opgap.conformance import placement
from opgap.conformance.cases import Case
from opgap.conformance.isolation import child
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import HangError, LostError, Process
from opgap.conformance.values import Value, arrays_in, code, element
from opgap.errors import OpgapError, choose
from opgap.kernels import UnavailableError
from opgap.kernels.registrations import registrations
from opgap.registry import ceiling, installed, schemas
from opgap.registry.matching import serves
from opgap.registry.model import Registration, Registry, provider_name

NAMES = ("cupy", *placement.PROVIDERS)
"""The best first."""

_key = cache(schemas.find_operator)


@dataclass(frozen=True)
class Outcome:
    """What a target did with a case. At most one of the last four is set, and none if there are outputs."""

    outputs: Sequence[Value] | None = None
    elsewhere: str | None = None
    declined: str | None = None
    error: str | None = None
    crash: str | None = None


class Target:
    """Runs cases, from any number of threads, each in a child process that is replaced when it is lost."""

    def __init__(self, name: str, python: Path | None = None, timeout: float = 60) -> None:
        if name == "cupy" and python:
            raise OpgapError("--python names an environment with ONNX Runtime; it goes with ort-cuda or ort-cpu")
        self.name, self.python, self.timeout = name, python, timeout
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

    def run(self, case: Case, provider: str | None = None) -> Outcome:
        """`provider` is another one of the same ONNX Runtime."""
        request = _request(case, as_arrays=self.name == "cupy") | ({"provider": provider} if provider else {})
        narrow = [a for value in case.sample.values.values() for a in arrays_in(value) if a.dtype.isbuiltin != 1]
        if narrow and self.name != "cupy" and not request["plain"]:
            return Outcome(declined=f"the Python API passes no {element(narrow[0])} beside strings or sequences")
        try:
            try:
                return self._run(request, case, fresh=False)
            except HangError:
                raise
            except LostError:  # An earlier case may have done the damage.
                return self._run(request, case, fresh=True)
        except LostError as error:
            return Outcome(crash=str(error))

    def _run(self, request: Message, case: Case, *, fresh: bool) -> Outcome:
        with self._process(fresh) as process:
            reply = process.ask(request, self.timeout)
            if "error" in reply and self.name != "cupy" and placement.ailment(process):
                raise LostError(f"the provider can run nothing after: {placement.gist(reply['error'])}")
        if reply.get("loaded") is False and not self._claims(case, reply["error"]):
            return Outcome(declined=f"no kernel of {self.runtime} takes it")
        return _outcome(reply, request, case, request.get("provider", self.provider))

    def _claims(self, case: Case, error: str) -> bool:
        """Whether a kernel is to blame for a model that does not load."""
        node = case.sample.matched(case.sample.schema)
        is_served = any(serves(kernel, node) for kernel in self.kernels(case.op))
        return is_served and "Could not find an implementation" not in error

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
    reasons = []
    for name in NAMES[bool(python or absent) :]:
        try:
            target = Target(name, python, timeout)
        except UnavailableError as error:
            reasons.append(f"Not {name}: {error}.")
        else:
            target.notes.insert(0, " ".join([f"The best target here is {name}.", *reasons]))
            return target
    raise UnavailableError(f"no target runs here. {' '.join(reasons)}")


def _request(case: Case, *, as_arrays: bool) -> Message:
    values = case.sample.values.values()
    plain = not case.sample.optionals and all(isinstance(v, np.ndarray) and v.dtype.kind != "O" for v in values)
    encode: Callable[[Any], Any] = (lambda value: value) if as_arrays else _as_bytes if plain else child.as_lists
    feeds = {name: encode(value) for name, value in case.sample.inputs.items()}
    return {"model": case.model.SerializeToString(), "feeds": feeds, "plain": plain and not as_arrays}


def _as_bytes(array: Any) -> tuple[int, list[int], bytes]:
    return code(element(array)), list(array.shape), onnx.numpy_helper.from_array(array).raw_data


def _outcome(reply: Message, request: Message, case: Case, provider: str) -> Outcome:
    if "outputs" in reply:
        decode = _from_bytes if request["plain"] else (lambda v: v) if provider == child.CUPY else child.from_lists
        return Outcome([decode(value) for value in reply["outputs"]])
    if "unsupported" in reply:
        return Outcome(declined=reply["unsupported"])
    if "error" in reply:
        return Outcome(error=placement.gist(reply["error"]))
    strays = sorted({op for _, op, _, where in reply["nodes"] or () if where != provider}) or [case.op]
    return Outcome(elsewhere=f"{', '.join(strays)} ran on the CPU")


def _from_bytes(value: tuple[int, list[int], bytes]) -> Value:
    number, shape, data = value
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=shape, raw_data=data))
