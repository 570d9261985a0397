"""A kernel launch, worked out in full before any array is seen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels import device, packed
from opgap.kernels.call import Plan
from opgap.kernels.device import DeviceArray

INDEX_BITS = (32, 64)
NARROW_LIMIT = 2**31
PLANS_KEPT = 4096

# More than a GPU holds, and few enough that no grid has too many blocks.
_MAX_ELEMENTS = 2**38 - 128


@dataclass(frozen=True)
class Kernel:
    """A function template of a file under cuda/, with every template argument but the last, the index type."""

    file: str
    function: str
    arguments: tuple[str | int, ...]
    prelude: str = ""
    """The text of another file, to be compiled ahead of it."""

    @property
    def names(self) -> tuple[str, ...]:
        """One name expression per index width. They compile together, so that no shape causes a second compile."""
        return tuple(f"{self.function}<{', '.join(map(str, self.arguments))}, i{bits}>" for bits in INDEX_BITS)


def element_count(shape: tuple[int, ...]) -> int:
    """The size of an output, if it is one that a grid can cover."""
    if math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
        raise OpgapError(f"an output of shape {list(shape)} is too large")
    return math.prod(shape)


def index_bits(reach: int) -> int:
    """The narrowest signed index that holds every position and offset up to `reach`."""
    return 32 if reach < NARROW_LIMIT else 64


class _Structure(np.ndarray[Any, np.dtype[np.void]]):
    # CuPy reads this at every launch, and NumPy would take microseconds to build it anew.
    __array_interface__: Any = None


def structure(fields: Sequence[int]) -> NDArray[np.void]:
    """64-bit fields as the one-element array that CuPy passes by value. Negative ones are in two's complement."""
    words = np.array([field % 2**64 for field in fields], np.uint64)
    element = words.view(f"V{words.nbytes}")
    result = element.view(_Structure)
    result.__array_interface__ = element.__array_interface__
    return result


@dataclass(frozen=True)
class Launch:
    """Calls `kernel(output, *inputs, parameters)` on the current stream."""

    kernel: Kernel
    bits: int
    blocks: int
    threads: int
    parameters: NDArray[np.void]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    shared_bytes: int = 0
    family: tuple[Kernel, ...] = ()
    """All the kernels of the file that a shape chooses among, if there are several. They too compile together."""

    @cached_property
    def _function(self) -> Callable[..., None]:
        names = tuple(name for kernel in self.family or [self.kernel] for name in kernel.names)
        return device.load(self.kernel.file, names, self.kernel.prelude)[
            names.index(self.kernel.names[INDEX_BITS.index(self.bits)])
        ]

    @cached_property
    def _new_output(self) -> Callable[[], DeviceArray]:
        return _allocator(self.shape, self.dtype)

    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        if out is None:
            out = self._new_output()
        arguments = (out.data if type(out) is packed.PackedArray else out, *inputs, self.parameters)
        self._function((self.blocks,), (self.threads,), arguments, shared_mem=self.shared_bytes)
        return out


@dataclass(frozen=True)
class _NoLaunch:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __call__(self, *_inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        return _allocator(self.shape, self.dtype)() if out is None else out


def no_launch(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Plan:
    """The plan for an output with no elements."""
    return _NoLaunch(shape, dtype)


class Output(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Filling:
    """A plan of several launches or outputs. It gives a tuple if there are several, and takes one as `out`."""

    outputs: tuple[Output, ...]
    fill: Callable[..., object]
    """Takes the outputs, then the inputs. A `Launch` passes any array that its kernel also writes as an input."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.outputs[0].dtype

    @cached_property
    def _allocators(self) -> list[Callable[[], DeviceArray]]:
        return [_allocator(*output) for output in self.outputs]

    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        arrays = [new() for new in self._allocators] if out is None else out if type(out) is tuple else [out]
        self.fill(*map(packed.storage, arrays), *inputs)
        return tuple(arrays) if len(arrays) > 1 else arrays[0]


def outputs_of(plan: Plan) -> tuple[Output, ...]:
    return plan.outputs if isinstance(plan, Filling) else (Output(plan.shape, plan.dtype),)


def _allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], DeviceArray]:
    """Kernels write the types below a byte packed."""
    return (packed.allocator if dtype in packed.PACKED_BITS else device.allocator)(shape, dtype)
