"""A plan says how to run one node. It is plain data, so any executor can replay it, in Python or in C."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opgap.kernels.structs import Struct


class Slot(NamedTuple):
    """A slot stands for a value that is known only when the plan runs: a device address, or a number of 64 bits."""

    kind: Literal["input", "output", "scratch", "seed", "runs"]
    """A seed is fresh random bits. `runs` counts a node's earlier runs in its session, and is 0 outside of one."""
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


class Signals(NamedTuple):
    """A batch of signals lies in this buffer. Its steps count whole numbers, whether those are real or complex."""

    slot: Slot
    stride: int
    """This is the step from one sample to the next."""
    distance: int
    """This is the step from one signal to the next."""


class Fft(NamedTuple):
    """cuFFT transforms a batch of signals, and does not scale them. Both buffers are aligned to a complex number."""

    kind: Literal["R2C", "C2C", "C2R"]
    """A real signal has a spectrum of `length // 2 + 1` bins. C2R spoils its source, and C2C may work in place."""
    is_double: bool
    is_inverse: bool
    length: int
    batch: int
    target: Signals
    source: Signals


class ReadLength(NamedTuple):
    """The executor waits for the steps so far, and reads an int64: the length of each output's `open_axis`."""

    source: Slot


Step = Launch | Memset | Copy | Fft | ReadLength


class Output(NamedTuple):
    """An output is contiguous, aligned to 16 bytes and apart from the inputs, unless it is a view."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_packed: bool
    view_of: Slot | None = None
    """A view has the elements of this input, in the same order, so no step writes it."""
    open_axis: int | None = None
    """The data decides this axis, for which `shape` has a bound. Such an output exists only after `ReadLength`."""

    def with_length(self, length: int) -> "Output":
        """Return the output as it is once its open axis has this length."""
        shape = tuple(length if axis == self.open_axis else size for axis, size in enumerate(self.shape))
        return self._replace(shape=shape, open_axis=None)


@dataclass(frozen=True)
class Plan:
    outputs: tuple[Output, ...]
    scratch: tuple[int, ...]
    """Each buffer has this size in bytes. It is aligned to 16 bytes, and holds anything at first."""
    steps: tuple[Step, ...]
    """They run in order on one stream."""
