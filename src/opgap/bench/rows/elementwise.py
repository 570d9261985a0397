"""The device functions, and BitCast."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from opgap.bench.nodes import SQUARE, Workload, spelled
from opgap.bench.tensors import Tensor
from opgap.conformance.values import code, dtype
from opgap.kernels import catalog, functions
from opgap.kernels.functions import DeviceFunction
from opgap.registry.model import element_name

_TYPES = ("float", "float16", "int32", "bool")
_DOMAINS = {"Asin": (-1, 1), "Acos": (-1, 1), "Atanh": (-0.99, 0.99), "Acosh": (1, 100)}


def rows(function: DeviceFunction) -> Iterator[Workload]:
    """In the first two of some common types that it takes."""
    schema = function.versions[-1]
    allowed = schema.constraints[schema.inputs[0].type] & functions.TYPES
    elements = [name for name in _TYPES if f"tensor({name})" in allowed][:2] or [element_name(min(allowed))]
    attributes = {name: 1 for name, one in schema.attributes.items() if one.required}
    for kind in (dtype(name).name for name in elements):
        low, high = _DOMAINS.get(function.op, (-8, 8) if "float" in kind else (0, 1) if kind == "bool" else (1, 100))
        inputs = tuple(Tensor(kind, SQUARE, low, high, seed=seed) for seed in range(function.arity))
        yield Workload(
            function.op,
            f"{kind} {spelled(SQUARE)}",
            inputs,
            Tensor(kind, SQUARE),
            attributes,
            opset=schema.version,
            torch=partial(_namesake, function.op),
        )


def _namesake(op: str, torch: Any) -> Any:
    """PyTorch's operator of that name, if it has one. The benchmark's check tells whether it is the same."""
    if op == "ThresholdedRelu":
        return lambda x: torch.nn.functional.threshold(x, 1.0, 0.0)
    for library in (torch.nn.functional, torch):
        for name in dir(library):
            if name.replace("_", "") == op.lower() and "_" not in (name[0], name[-1]):
                return getattr(library, name)
    return None


def own_workloads() -> Iterator[Workload]:
    """Those of the user's folder."""
    own = (one for one in catalog.device_functions().values() if one.file.parent != functions.SHIPPED)
    return (workload for function in own for workload in rows(function))


WORKLOADS = (
    *(workload for file in functions.files_in(functions.SHIPPED) for workload in rows(functions.read(file))),
    Workload(
        "BitCast",
        f"float32 to int32 {spelled(SQUARE)} copied",
        (Tensor("float32", SQUARE, -8, 8),),
        Tensor("int32", SQUARE),
        {"to": code("int32")},
        opset=26,
        torch=lambda torch: lambda x: x.view(torch.int32).clone(),
    ),
)
