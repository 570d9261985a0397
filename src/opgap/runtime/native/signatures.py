"""A signature says which nodes a custom operator takes. There are two routes by which a node reaches one.

A *claim* takes every node of an operator's version, where it stands. The runtime still uses ONNX's schema, so its
optimizers treat the node as ever. It cannot choose types, and it gets all inputs on the device.

A *detached* node is moved to a domain of its own. It can have inputs in CPU memory, and no optimizer sees it.
"""

from dataclasses import dataclass
from functools import cached_property

from opgap.kernels.selection import resolve
from opgap.registry import dtypes

SERVED_TYPES = frozenset(one.tensor for one in dtypes.ALL if one.cpp)
"""The runtime has no tensors of the other types."""

ANCHOR_TYPE = "float16"
"""A detached node has one more input, of this type, since the runtime never moves such a node to the CPU."""


@dataclass(frozen=True)
class Signature:
    op: str
    version: int
    types: tuple[tuple[str | None, ...], tuple[str | None, ...]] | None = None
    """A detached node has the names of its inputs' and its outputs' element types, with None for an omitted one."""

    @property
    def has_own_domain(self) -> bool:
        return self.types is not None

    @property
    def depends_on_numbering(self) -> bool:
        """It declares a type that ONNX and the runtime's C API number differently."""
        declared = (dtypes.BY_NAME[name] for side in self.types or () for name in side if name)
        return any(dtypes.BY_C_API_NUMBER[one.number] is not one for one in declared)

    @property
    def domain(self) -> str:
        """Each form of detached node has its own domain, since a domain cannot grow once a session has used it."""
        if self.types is None:
            return ""
        sides = ("_".join(name or "none" for name in side) for side in self.types)
        return ".".join(["opgap", f"{self.op}_{self.version}", *sides])

    @cached_property
    def host_positions(self) -> frozenset[int]:
        """The planner reads the values of these inputs."""
        schema, operator = resolve(self.op, self.version)
        return frozenset(index for index, one in enumerate(schema.inputs) if one.name in operator.host_inputs)
