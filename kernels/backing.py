"""The kernels of this provider that `opgap register` can write into ONNX Runtime."""

from collections.abc import Mapping
from dataclasses import dataclass

from opgap.kernels import catalog, portable
from opgap.kernels.functions import DeviceFunction

_WHOLE = {"Mean": "mean", "Hardmax": "hardmax", "BitCast": "bit_cast"}


@dataclass(frozen=True)
class Backing:
    form: str
    """Which templates of templates/kernel/ write it."""
    versions: tuple[int, ...]
    source: str
    """The device code that CuPy compiles. BitCast has none."""
    function: DeviceFunction | None = None


def backings() -> Mapping[str, Backing]:
    """By operator. Each takes the types of `functions.TYPES` that its schema allows."""
    operators = catalog.operators()
    found = {
        op: Backing(form, operators[op].versions, portable.source(op) if op in portable.FILES else "")
        for op, form in _WHOLE.items()
    }
    for op, function in catalog.device_functions().items():
        found[op] = Backing("function", operators[op].versions, function.source, function)
    return found


def writable_versions() -> dict[str, tuple[int, ...]]:
    """The operators for which `register` writes a whole kernel, with their versions."""
    return {op: one.versions for op, one in backings().items()}
