"""Lays out a kernel's parameters as a C++ compiler lays out their struct. A test holds the two against each other."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

Value: TypeAlias = "int | np.generic | bytes | Struct"
"""An int fills 64 bits, and a NumPy scalar has its own type. Bytes fill an array of numbers."""


class Struct(NamedTuple):
    members: tuple[tuple[str | int, int, Any], ...]
    """Each has a name, an offset and a `Value`. The members of an array are named by their positions."""
    data: bytes
    alignment: int


def struct(**members: Value) -> Struct:
    return _lay_out(members.items())


def array(items: Sequence[Value], length: int = 0) -> Struct:
    """Return a C++ array of the items, which zeros extend to `length`."""
    given = _lay_out(enumerate(items))
    return given._replace(data=given.data.ljust(len(given.data) // len(items) * length, b"\0"))


def to_bits(value: float, dtype: DTypeLike) -> int:
    """Return the bits of `value` in this type, for a 64-bit member that a kernel reads with `FromBits`."""
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value).astype(dtype).tobytes(), "little")


def _lay_out(named: Iterable[tuple[str | int, Value]]) -> Struct:
    members, data, widest = [], bytearray(), 1
    for name, value in named:
        if isinstance(value, int):
            encoded, alignment = (value % 2**64).to_bytes(8, "little"), 8
        elif isinstance(value, np.generic):
            encoded, alignment = value.tobytes(), value.itemsize
        else:
            encoded, alignment = (value, 1) if isinstance(value, bytes) else (value.data, value.alignment)
        data += bytes(-len(data) % alignment)
        members.append((name, len(data), value))
        data += encoded
        widest = max(widest, alignment)
    # Even an empty struct has a byte.
    return Struct(tuple(members), bytes(data + bytes(-len(data) % widest)) or b"\0", widest)
