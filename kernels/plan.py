"""A plan says how to run one node. It is plain data, so any executor can replay it, in Python or in C."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opgap.kernels.structs import Struct


class Slot(NamedTuple):
    """A slot stands for a value that is known only when the plan runs: a device address, or 64 fresh random bits."""

    kind: Literal["input", "output", "scratch", "seed"]
    number: int = 0
    """An input or an output has its position in the node, and a scratch buffer its position in `Plan.scratch`."""


class Module(NamedTuple):
    """The kernels of a module compile together, so that a new shape causes no second compile."""

    file: str
    """The path is relative to ops/."""
    kernels: tuple[str, ...]
    """Each is a C++ name with all its template arguments."""
    prelude: str = ""
    """This text is compiled ahead of the file."""


class Launch(NamedTuple):
    module: Module
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[tuple[str, Slot | Struct | None], ...]
    """They have the names and the order of the kernel's parameters. None is a null pointer."""


class Memset(NamedTuple):
    target: Slot
    byte: int
    size: int


class Copy(NamedTuple):
    target: Slot
    source: Slot
    size: int


class LibraryCall(NamedTuple):
    """The executor passes the library's handle first, and a struct as a pointer to its bytes on the host."""

    library: Literal["cublas", "cusolver"]
    function: str
    """The name has no prefix, as in `sgemm`."""
    arguments: tuple[Slot | Struct | int, ...]


Step = Launch | Memset | Copy | LibraryCall


class Output(NamedTuple):
    """An output is contiguous, aligned to 16 bytes and apart from the inputs, unless it is a view."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_packed: bool
    view_of: Slot | None = None
    """A view has the elements of this input, in the same order, so no step writes it."""
    true_shape: Slot | None = None
    """If the data decides the shape, the steps write it to this scratch buffer as int64, and `shape` is its bound."""


@dataclass(frozen=True)
class Plan:
    outputs: tuple[Output, ...]
    scratch: tuple[int, ...]
    """Each buffer has this size in bytes. It is aligned to 16 bytes, and holds anything at first."""
    steps: tuple[Step, ...]
    """They run in order on one stream."""
