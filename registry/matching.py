"""ONNX Runtime's rule for whether a kernel serves a node (core/framework/kernel_registry.cc)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from opgap.registry.model import ANY_CONSTRAINT, CpuMemory, Registration, served_versions
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class Node:
    """What the rule sees of a node."""

    domain: str
    op: str
    version: int
    """The schema version: the newest at or below the model's opset."""
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The type behind each name that a kernel may constrain. A name that is absent is not checked."""


def bind(schema: Schema, inputs: Sequence[str | None], outputs: Sequence[str | None] = ()) -> Node:
    """The node of `schema` with these argument types; None is an omitted argument."""
    types: dict[str, str] = {}
    # The runtime checks a constraint against the first present argument that it names.
    for parameter, actual in (*zip(schema.inputs, inputs, strict=False), *zip(schema.outputs, outputs, strict=False)):
        if actual is not None:
            types.setdefault(parameter.type, actual)
            types.setdefault(parameter.name, actual)
    return Node(schema.domain, schema.op, schema.version, types)


def serves_version(kernel: Registration, version: int) -> bool:
    return version in served_versions(kernel.since, kernel.until)


def serving(kernels: Sequence[Registration], schema: Schema) -> list[Registration]:
    """The kernels whose range serves this schema version, whatever their types."""
    return [kernel for kernel in kernels if serves_version(kernel, schema.version)]


def serves(kernel: Registration, node: Node) -> bool | None:
    """Whether the runtime would give `node` to `kernel`; None when that hangs on an unresolved type list."""
    if (kernel.domain, kernel.op) != (node.domain, node.op) or not serves_version(kernel, node.version):
        return False
    checked = kernel.types.keys() & node.types.keys()
    if any(node.types[name] not in kernel.types[name] for name in checked - kernel.unresolved):
        return False
    return None if kernel.unresolved & {ANY_CONSTRAINT, *checked} else True


def admitted(kernel: Registration, schema: Schema) -> dict[str, frozenset[str]]:
    """For each type parameter of `schema`, the types of the nodes that `kernel` may serve.

    A parameter that the kernel does not name, or whose types are unresolved, admits all that the schema allows.
    """
    result = dict(schema.constraints)
    parameters = {parameter.name: parameter.type for parameter in (*schema.outputs, *schema.inputs)}
    for name, types in kernel.types.items():
        constraint = name if name in result else parameters.get(name)
        if constraint in result and name not in kernel.unresolved:
            result[constraint] &= types
    return result


def cpu_memory_like(kernel: Registration, others: Iterable[Registration]) -> CpuMemory | None:
    """The CPU memory of another source's kernels at the last range that starts no later, or None if they differ."""
    earlier = [other for other in others if other.since <= kernel.since]
    last = max((other.since for other in earlier), default=0)
    found = {other.cpu_memory for other in earlier if other.since == last}
    return found.pop() if len(found) == 1 else None
