"""What a planner sees of a call, and what it returns. Planners touch no GPU, so their results can be cached."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels.device import DeviceArray
from opgap.kernels.layout import footprint


class Operand(NamedTuple):
    """An input on the device, without its data."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    is_aligned: bool = True
    """Whether the first element lies on a multiple of `device.WIDEST_ACCESS`."""
    is_packed: bool = False
    """A `PackedArray`. Its strides are those that it would have with a byte for each element."""

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)

    @property
    def is_contiguous(self) -> bool:
        return footprint(self.shape, self.byte_strides, self.dtype.itemsize).is_contiguous


@dataclass(frozen=True)
class Call:
    """A node whose types and attribute names agree with its schema."""

    version: int
    """The schema's version, which may be below the opset."""
    operands: tuple[Operand, ...]
    values: Mapping[str, NDArray[Any]]
    """The shape-like inputs that are present, by the schema's names."""
    attributes: Mapping[str, Any]
    """Every attribute of the schema: as given, else its default, else None."""
    outputs: int = 1
    """How many of the schema's outputs are wanted, from the first."""


class Plan(Protocol):
    """Computes an output of a known shape and type. `launch.Filling` is the plan that may have several."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """Takes the CuPy arrays behind `Call.operands`, and returns `out` or else a new tensor.

        `out` is contiguous, aligned to 16 bytes and apart from the inputs. For a packed output it is the bytes.
        """


@dataclass(frozen=True)
class Operator:
    plan: Callable[[Call], Plan]
    host_inputs: frozenset[str] = frozenset()
    """The inputs that the planner reads, as they decide the output's shape or the kernel."""
    reads_data: bool = True
    """False for an operator that only makes a view."""
    versions: tuple[int, ...] = ()
    """The schema versions that it is registered for. With none, the table of registrations.py says."""
    types: frozenset[str] | None = None
    """With `versions`: the only types that are registered. None is every tensor type but string."""
    scalar_inputs: frozenset[str] = frozenset()
    """Inputs of the first input's type that may be on either side. On the host, they are among `Call.values`."""


def named_dtype(call: Call, attribute: str) -> np.dtype[Any]:
    """The element type whose number an attribute holds."""
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(call.attributes[attribute])
    except KeyError as error:
        raise OpgapError(f"{attribute} {call.attributes[attribute]} is not an element type") from error


def normal_axes(axes: Iterable[int], rank: int, *, allow_negative: bool = True) -> tuple[int, ...]:
    """Distinct axes of a tensor of this rank, each counted from the front."""
    given = list(axes)
    lowest = -rank if allow_negative else 0
    if not all(lowest <= axis < rank for axis in given):
        raise OpgapError(f"axes {given} must lie in [{lowest}, {rank - 1}]")
    normal = tuple(axis % rank for axis in given)
    if len(set(normal)) < len(normal):
        raise OpgapError(f"axes {given} name an axis twice")
    return normal
