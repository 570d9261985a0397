"""This target runs the cases through `opgap.runtime.session`, so opgap's kernels serve what the provider does not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgap import runtime
from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import Message, OrtServer
from opgap.conformance.targets.ort_cuda import CudaTarget
from opgap.kernels.catalog import operators
from opgap.kernels.registrations import registrations
from opgap.registry.model import Registry
from opgap.runtime import cuda
from opgap.runtime.native.signatures import SERVED_TYPES


class RuntimeTarget(CudaTarget):
    # The provider is not `cuda`, so a run here is no evidence about that provider's own kernels.
    name, provider, order = "runtime", "runtime", None  # type: ignore[assignment]

    @classmethod
    def objection(cls, ops: Sequence[str], python: Path | None) -> str | None:
        return "the runtime target runs in opgap's own environment, so it takes no --python" if python else None

    def setup(self) -> Message:
        self.ort_name = cuda.PROVIDER
        return super().setup() | {"server": f"{__name__}:Server"}

    def read_registry(self) -> Registry:
        """A case is made for whatever the wheel's two providers or opgap have a kernel for."""
        from opgap.runtime import wheel

        found = wheel.runtime(None).registry
        own = [
            replace(one, types={n: types & SERVED_TYPES for n, types in one.types.items()}) for one in registrations()
        ]
        kernels = tuple(replace(kernel, provider=self.provider) for kernel in (*own, *found.kernels))
        return replace(found, providers=(), kernels=kernels)

    def operators(self) -> list[str]:
        """Any other operator may be named too."""
        return [op for op in super().operators() if op in operators()]

    def predicted_placement(self, case: Case) -> None:  # type: ignore[override]
        return None

    def native_replay(self, case: Case, folder: Path) -> list[str]:
        return []


class Server(OrtServer):
    def create_session(self, model: bytes, options: Any, provider: str) -> Any:
        if provider != self.provider:
            return super().create_session(model, options, provider)
        return runtime.session(model, options, [(provider, self.provider_options)])


TARGET = RuntimeTarget
