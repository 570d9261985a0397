"""This target runs opgap's own kernels, through CuPy."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import Process, brief_error
from opgap.conformance.results import Status
from opgap.conformance.targets.base import Response, Target, unanswered
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, UnsupportedError, backend, device
from opgap.kernels.registrations import registrations
from opgap.registry import schemas
from opgap.registry.model import Registry

_POISON = 0xA5


class CupyTarget(Target):
    name, provider, order = "cupy", "cupy", 1

    @classmethod
    def objection(cls, ops: Sequence[str], python: Path | None) -> str | None:
        own = sorted({kernel.op for kernel in registrations()})
        if absent := [op for op in ops if op not in own]:
            return f"the cupy target has no {' or '.join(absent)}; choose from {', '.join(own)}"
        return "--python names an environment with ONNX Runtime; it goes with ort-cuda or ort-cpu" if python else None

    def start(self) -> Process:
        if self.options:
            raise OpgapError("the cupy target has no options")
        return Process({"server": f"{__name__}:Server"})

    def read_registry(self) -> Registry:
        return Registry(self.runtime, (self.provider,), registrations(), schemas.newest_opsets())

    def operators(self) -> list[str]:
        return [op for op in super().operators() if self.kernels(op)]

    def batch_key(self, case: Case) -> Hashable:
        """A process compiles a kernel for each set of types that it meets."""
        return frozenset(case.types.values())

    def run(self, case: Case) -> Response:
        reply = self.ask({"model": case.model, "feeds": {k: np.asarray(v) for k, v in case.sample.feeds.items()}})
        return unanswered(reply) or reply["response"]


class Server:
    """This is the child's side. It runs in the parent's Python, so arrays and responses travel as they are."""

    def __init__(self) -> None:
        cupy = device.cupy()
        self.name, self._memory_pool = f"CuPy {cupy.__version__}", cupy.get_default_memory_pool()
        cupy.cuda.set_allocator(self._allocate_poisoned)

    def _allocate_poisoned(self, size: int) -> Any:
        # The last case may have left the right answer where this one writes nothing.
        memory = self._memory_pool.malloc(size)
        memory.memset(_POISON, size)
        return memory

    def answer(self, request: Message) -> Message:
        try:
            outputs = backend.run_model(request["model"], request["feeds"])
        except UnavailableError as error:
            return {"unavailable": str(error)}
        except UnsupportedError as error:
            return {"response": Response(Status.UNSUPPORTED, str(error))}
        except OpgapError as error:
            return {"response": Response(Status.FAIL, brief_error(str(error)))}
        return {"response": Response(outputs=list(map(np.asarray, outputs)))}


TARGET = CupyTarget
