"""The providers that cases can run on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray

from opgap.errors import OpgapError, choose
from opgap.kernels import backend
from opgap.kernels.registrations import registrations


@dataclass(frozen=True)
class Target:
    name: str
    operators: frozenset[str]
    run: Callable[[onnx.ModelProto, Sequence[NDArray[Any]]], Sequence[NDArray[Any]]]
    """Raises `UnsupportedError` for a case that it declines, and `UnavailableError` if it cannot run at all."""


_TARGETS = {"cupy": Target("cupy", frozenset(kernel.op for kernel in registrations()), backend.run_model)}

_UNSUPPORTED = ("ort-cpu", "ort-cuda")


def target_named(name: str) -> Target:
    if name.lower() in _UNSUPPORTED:
        raise OpgapError(f"this release cannot run the target {name}; choose from {', '.join(_TARGETS)}")
    return _TARGETS[choose("target", name, _TARGETS)]
