"""What a planner sees of a call, and what it returns. Planners touch no GPU, so their results can be cached."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels.device import DeviceArray


class Operand(NamedTuple):
    """An input on the device, without its data."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)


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


Plan = Callable[..., DeviceArray]
"""Takes the arrays that `Call.operands` describes, and returns the output."""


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
