"""This is what conformance asks of a target."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import onnx

from opgap.conformance.cases import Case, NameTest, cases_of
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import CrashError, LostError, Pool, Process, StartError, brief_error
from opgap.conformance.results import Status
from opgap.opinfo.core.tolerance import Tolerance
from opgap.opinfo.core.values import Value
from opgap.registry import ceiling, schemas
from opgap.registry.matching import serves
from opgap.registry.model import Registration, Registry
from opgap.registry.options import Options

_domain_and_name = cache(schemas.find_operator)


@dataclass(frozen=True)
class Response:
    """A target either gives the outputs of a case, or a status with its reason. `FAIL` stands for an error."""

    status: Status = Status.PASS
    reason: str | None = None
    outputs: Sequence[Value] | None = None
    tolerance: Tolerance | None = None
    """This replaces the case's own tolerance, where the device's arithmetic promises less."""
    lacks_feature: bool = False
    """This device cannot run the case, which says nothing about the kernel or about the node's placement."""
    is_harmful: bool = False
    """The device's own rules excuse a result that ONNX's do not, so a node is worse off here than on the CPU."""
    in_harness: bool = False
    """The case did not run because of an error in opgap's harness."""
    raised_in: str | None = None
    """An error has here the file and line that raised it, if they are known."""


def unanswered(reply: Message) -> Response | None:
    """Returns what stands for a reply of `Target.ask` that does not come from the provider."""
    if reply.get("in_harness"):
        reason = f"opgap could not run it: {brief_error(reply['error'])}"
        return Response(Status.UNSUPPORTED, reason, lacks_feature=True, in_harness=True)
    return Response(Status.CRASH, reply["crash"]) if "crash" in reply else None


class Target(ABC):
    """A subclass sets three attributes and writes three methods. Several threads may run cases at once."""

    name: str
    provider: str
    """This is the provider's name in a registry, such as `cuda`."""
    order: int | None
    """When the user names no target, the one with the lowest number is tried first, and one with None never."""

    def __init__(
        self, name: str, python: Path | None = None, timeout: float = 60, options: Options | None = None
    ) -> None:
        self.name, self.timeout = name, timeout
        self.options = dict(options or {})
        """These are the provider options that the user gave."""
        # A path forgets its leading `./`, and a bare name would be looked for on PATH.
        self.python = python.absolute() if python and python.is_file() else python
        self.notes: list[str] = []

    @abstractmethod
    def start(self) -> Process:
        """Starts a child process that runs cases, or raises `UnavailableError`."""

    @abstractmethod
    def read_registry(self) -> Registry:
        """Lists the kernels, whose versions and types decide which cases are made."""

    @abstractmethod
    def run(self, case: Case) -> Response:
        """Runs one case, usually through `ask`."""

    # A target overrides the following methods where it differs.

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name == cls.name

    @classmethod
    def objection(cls, ops: Sequence[str], python: Path | None) -> str | None:
        """Says why the target does not go with these operators, or with this other environment."""
        return None

    def load(self) -> Self:
        """Finds out what `start` needs to know."""
        return self

    def operators(self) -> list[str]:
        """By default every operator is tried, since one that the provider lacks shows as a fallback."""
        return sorted(op for _, op in schemas.operators() if self.history(op))

    def batch_key(self, case: Case) -> Hashable:
        """Cases with equal keys run in one batch. The default is the opset, of which a model has only one."""
        return case.opset

    def model_of(self, case: Case) -> onnx.ModelProto:
        return case.model

    def exchange(self, process: Process, request: Message) -> Message:
        """Raises `LostError` if the request has ended the process, or has left it unable to run anything."""
        return process.exchange(request, self.timeout)

    def run_batch(self, cases: Sequence[Case]) -> list[Response]:
        return list(map(self.run, cases))

    def run_on_cpu(self, case: Case) -> Response | None:
        """Runs a failing case on the runtime's CPU provider, which shows whether the two providers share the fault."""
        return None

    def predicted_placement(self, case: Case) -> str | None:
        return None

    def native_replay(self, case: Case, folder: Path) -> list[str]:
        """Returns the words of a command that runs a saved case without opgap, if there is one."""
        return []

    def stock_session(self) -> Message | None:
        """Returns the `provider`, `options` and `plugin` with which a stock runtime does what the target does."""
        return None

    # The remaining methods are the same for every target.

    def open(self) -> Self:
        self.load()
        self._pool = Pool(self.start)
        self.runtime = self._pool.runtime
        self.registry = self.read_registry()
        return self

    def close(self) -> None:
        self._pool.close()

    def alone(self) -> closing[Self]:
        """Gives this target with a new process of its own, for the length of a `with` block."""
        fresh = copy(self)
        fresh._pool = Pool(self.start)
        return closing(fresh)

    def history(self, op: str) -> list[schemas.Schema]:
        """Returns the versions of an operator that the target loads."""
        versions = ceiling.choose(self.registry.opsets, None).history(*_domain_and_name(op))
        return [schema for schema in versions if not schema.deprecated]

    def kernels(self, op: str) -> tuple[Registration, ...]:
        return self.registry.of(self.provider, *_domain_and_name(op))

    def cases(self, op: str, wanted: NameTest = lambda name: True, seed: int = 0, search: int = 0) -> Iterator[Case]:
        return cases_of(self.history(op), self.kernels(op), wanted, seed, search)

    def claims(self, case: Case) -> bool:
        node = case.sample.for_matching(case.sample.schema)
        return any(serves(kernel, node) for kernel in self.kernels(case.op))

    def ask_once(self, request: Message, *, fresh: bool = False) -> Message:
        with self._pool.borrow(fresh=fresh) as process:
            return self.exchange(process, request)

    def ask(self, request: Message) -> Message:
        """Returns a child's reply, or a `crash` if the request also ends a process that has run nothing before."""
        try:
            try:
                return self.ask_once(request)
            except CrashError:  # An earlier case may have done the damage.
                return self.ask_once(request, fresh=True)
        except StartError as error:
            return {"error": str(error), "loaded": False, "in_harness": True}
        except LostError as error:
            return {"crash": str(error)}
