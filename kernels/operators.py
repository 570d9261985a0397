"""An `Operator` registers a kernel. Each module of ops/ lists its own in `OPERATORS`, and no other file names them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opgap.kernels.functions import DeviceFunction
from opgap.kernels.planning import Node, PlanBuilder
from opgap.registry import dtypes
from opgap.registry.model import ONNX, CpuMemory, Registration
from opgap.registry.schemas import Schema, history

PROVIDER = "cupy"


class Versions(NamedTuple):
    since: int
    until: int | None
    types: Mapping[str, frozenset[str]]


def versions(since: int, until: int | None = None, **types: str) -> Versions:
    """Serve each schema version from `since` to `until`, with all the types that it allows but strings.

    As in ONNX Runtime, an open range serves `since` alone, so that a new schema version shows as a gap.
    A keyword such as `T="float double"` narrows a type constraint.
    """
    return Versions(since, until, {name: dtypes.tensors(listed) for name, listed in types.items()})


@dataclass(frozen=True)
class Backing:
    """A backing lets `opgap register` write a kernel into ONNX Runtime."""

    form: str
    """The folder of this name in templates/kernel/ has its C++ planner, or with no device code its whole class."""
    files: tuple[str, ...] = ()
    """These files of ops/ hold the device code."""
    function: DeviceFunction | None = None


@dataclass(frozen=True)
class Operator:
    op: str
    planner: Callable[[Node, PlanBuilder], None]
    ranges: Sequence[Versions]
    host_inputs: Collection[str] = ()
    """The planner reads these inputs, as they decide the output's shape or the kernel."""
    scalar_inputs: Collection[str] = ()
    """These have the first input's type, and may be on either side. On the host, the planner reads them too."""
    returns_view: bool = False
    backing: Backing | None = None


def registrations_of(op: str, ranges: Sequence[Versions], host_inputs: Collection[str] = ()) -> Iterator[Registration]:
    """Yield a registration for each schema version that the ranges serve and the installed onnx defines."""
    schemas = history(ONNX, op)
    for since, until, narrowed in ranges:
        for schema, following in zip(schemas, [*schemas[1:], None], strict=True):
            if since <= schema.version <= (until or since):
                types = {name: listed & narrowed.get(name, listed) for name, listed in default_types(schema).items()}
                on_host = frozenset(n for n, parameter in enumerate(schema.inputs) if parameter.name in host_inputs)
                last = following.version - 1 if until and following else None
                yield Registration(PROVIDER, ONNX, op, schema.version, last, types, cpu_memory=CpuMemory(on_host))


def default_types(schema: Schema) -> dict[str, frozenset[str]]:
    return {name: listed - dtypes.tensors("string") for name, listed in schema.constraints.items()}
