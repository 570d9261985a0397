"""Random tensors that the host knows without holding them: each repeats one long random period."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Positions = NDArray[np.int64]

# Twice a prime: whole bytes of packed elements, and no multiple of any workload's stride.
PERIOD = 2 * 131071


@dataclass(frozen=True)
class Tensor:
    """A contiguous tensor whose values are uniform between `low` and `high`. uint4 is packed two to a byte."""

    type: str
    shape: Shape
    low: float = 0
    high: float = 0
    whole: bool = False
    """Whether a floating type holds only whole numbers."""
    seed: int = 0
    formula: Callable[[Any], Any] | None = None
    """Gives the values in place of chance, from a NumPy or CuPy array of flat positions."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(getattr(ml_dtypes, self.type, self.type))

    @property
    def packed(self) -> bool:
        return self.type == "uint4"

    @property
    def floating(self) -> bool:
        return "float" in self.type

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return (self.size + 1) // 2 if self.packed else self.size * self.dtype.itemsize


@lru_cache(maxsize=8)
def _period(tensor: Tensor) -> NDArray[Any]:
    random, length = np.random.default_rng(tensor.seed), min(PERIOD, tensor.size + tensor.size % 2)
    if tensor.floating and not tensor.whole:
        return random.uniform(tensor.low, tensor.high, length).astype(tensor.dtype)
    return random.integers(int(tensor.low), int(tensor.high), length, endpoint=True).astype(tensor.dtype)


def values(tensor: Tensor, positions: Positions) -> NDArray[Any]:
    """The elements at flat positions."""
    if tensor.formula:
        return np.asarray(tensor.formula(positions), tensor.dtype)
    return _period(tensor)[positions % PERIOD]


def period_bytes(tensor: Tensor) -> NDArray[np.uint8]:
    """The bytes that repeat through the tensor's memory."""
    octets = _period(tensor).view(np.uint8)
    return (octets[0::2] | octets[1::2] << 4 if tensor.packed else octets)[: tensor.nbytes].astype(np.uint8)


def byte_offsets(tensor: Tensor, positions: Positions) -> Positions:
    """Where the bytes of the elements at flat positions lie."""
    width = tensor.dtype.itemsize
    return positions // 2 if tensor.packed else (positions[:, None] * width + np.arange(width)).ravel()


def decode(tensor: Tensor, positions: Positions, octets: NDArray[np.uint8]) -> NDArray[Any]:
    """The elements whose bytes were read at `byte_offsets`."""
    return (octets >> (positions % 2 * 4) & 15).astype(np.uint8) if tensor.packed else octets.view(tensor.dtype)
