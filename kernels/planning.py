"""A planner reads a `Node` and adds to a `PlanBuilder`. It touches no GPU, and sees no data but the host inputs."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels.layout import contiguous_strides, footprint
from opgap.kernels.plan import Launch, Module, Output, Plan, Slot, Step
from opgap.kernels.structs import Struct
from opgap.registry import dtypes

PACK_BYTES = 16
"""A pack is the run of elements that the widest load or store moves."""
WARP = 32
INT32_LIMIT = 2**31

# This is more than a GPU holds, and few enough that no grid has too many blocks.
_MAX_ELEMENTS = 2**38 - 128


class Tensor(NamedTuple):
    """A tensor on the device, without its data."""

    slot: Slot
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    """A packed tensor has the strides that it would have with a byte for each element."""
    misalignment: int = 0
    """This is the address of the first element, modulo `PACK_BYTES`."""
    is_packed: bool = False

    @property
    def element(self) -> dtypes.ElementType:
        return dtypes.of(self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)

    @property
    def per_pack(self) -> int:
        return PACK_BYTES // self.dtype.itemsize

    @property
    def span(self) -> int:
        """No element is more than this many elements away from the first."""
        return sum((size - 1) * abs(stride) for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_contiguous(self) -> bool:
        return footprint(self.shape, self.byte_strides, self.dtype.itemsize).is_contiguous


@dataclass(frozen=True)
class Node:
    """A node whose types and attribute names agree with its schema."""

    version: int
    """This is the schema's version, which may be below the opset."""
    inputs: Mapping[int, Tensor]
    """The inputs on the device have their positions in the node, so an omitted one leaves a gap."""
    host_inputs: Mapping[str, NDArray[Any]]
    """The inputs that the planner reads have the schema's names."""
    attributes: Mapping[str, Any]
    """Each attribute of the schema has its given value, or its default, or None. A tensor is a NumPy array."""
    output_count: int = 1

    def integers(self, name: str) -> list[int]:
        """Return a host input that must be a list."""
        values = self.host_inputs[name]
        if values.ndim != 1:
            raise OpgapError(f"{name} must be a list, not of shape {list(values.shape)}")
        return [int(value) for value in values]

    def number(self, name: str) -> float:
        """Return a host input that must be one number. It is an int if its type is an integer."""
        values = self.host_inputs[name]
        if values.size != 1:
            raise OpgapError(f"{name} must be one number, not of shape {list(values.shape)}")
        number: float = values.item()
        return number

    def integer(self, name: str) -> int:
        """Return a host input that must be one number, cast toward zero."""
        if not math.isfinite(number := self.number(name)):
            raise OpgapError(f"{name} must be finite, not {number}")
        return int(number)

    def choice(self, attribute: str, allowed: Collection[str]) -> str | None:
        """Return the value of a string attribute, or None if this version lacks the attribute."""
        value: str | None = self.attributes.get(attribute)
        if value is not None and value not in allowed:
            raise OpgapError(f"{attribute} {value!r} is not one of {', '.join(allowed)}")
        return value

    def dtype(self, attribute: str) -> np.dtype[Any]:
        """Return the element type whose number an attribute holds."""
        if self.attributes[attribute] not in dtypes.BY_NUMBER:
            raise OpgapError(f"{attribute} {self.attributes[attribute]} is not an element type")
        return dtypes.BY_NUMBER[self.attributes[attribute]].dtype


class Kernel(NamedTuple):
    """A kernel is compiled twice, for 32-bit and for 64-bit indices."""

    module: Module
    narrow: str
    wide: str


def compile_together(file: str, *templates: tuple[object, ...], prelude: str = "") -> list[Kernel]:
    """Each template is a kernel's name, and then its template arguments up to the last, which is the index type."""
    names = [
        [f"{name}<{', '.join(map(str, [*arguments, index]))}>" for index in ("int32_t", "int64_t")]
        for name, *arguments in templates
    ]
    module = Module(file, tuple(name for pair in names for name in pair), prelude)
    return [Kernel(module, *pair) for pair in names]


Argument = Tensor | Slot | Struct | None


@dataclass
class PlanBuilder:
    outputs: list[Output] = field(default_factory=list)
    scratch_sizes: list[int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def output(self, shape: tuple[int, ...], dtype: np.dtype[Any], open_axis: int | None = None) -> Tensor:
        """Declare the node's next output."""
        if math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
            raise OpgapError(f"an output of shape {list(shape)} is too large")
        slot, is_packed = Slot("output", len(self.outputs)), dtypes.of(dtype).is_packed
        self.outputs.append(Output(shape, dtype, is_packed, open_axis=open_axis))
        return Tensor(slot, dtype, shape, contiguous_strides(shape, dtype.itemsize), is_packed=is_packed)

    def scratch(self, size: int) -> Slot:
        """Reserve a buffer of this many bytes."""
        self.scratch_sizes.append(size)
        return Slot("scratch", len(self.scratch_sizes) - 1)

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
        slot = self.scratch(math.prod(shape) * dtype.itemsize)
        return Tensor(slot, dtype, shape, contiguous_strides(shape, dtype.itemsize))

    def launch(
        self, kernel: Kernel, bits: int, blocks: int, threads: int, shared_bytes: int = 0, /, **given: Argument
    ) -> None:
        """Add a launch with indices of this many bits. The keywords are the kernel's parameters, in order."""
        arguments = tuple((name, value.slot if isinstance(value, Tensor) else value) for name, value in given.items())
        name = kernel.narrow if bits == 32 else kernel.wide
        self.steps.append(Launch(kernel.module, name, blocks, threads, shared_bytes, arguments))

    def build(self) -> Plan:
        return Plan(tuple(self.outputs), tuple(self.scratch_sizes), tuple(self.steps))


def index_bits(*bounds: int) -> int:
    """Return the width of the narrowest signed index that holds every position and offset up to these bounds."""
    return 32 if max(bounds) < INT32_LIMIT else 64


def normal_axes(axes: Iterable[int], rank: int, *, allow_negative: bool = True) -> tuple[int, ...]:
    """Check that the axes are distinct axes of a tensor of this rank, and count each from the front."""
    given = list(axes)
    lowest = -rank if allow_negative else 0
    if not all(lowest <= axis < rank for axis in given):
        raise OpgapError(f"axes {given} must lie in [{lowest}, {rank - 1}]")
    normal = tuple(axis % rank for axis in given)
    if len(set(normal)) < len(normal):
        raise OpgapError(f"axes {given} name an axis twice")
    return normal
