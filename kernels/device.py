"""Finds CuPy, and compiles, allocates and shares arrays with it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opgap.errors import OpgapError
from opgap.kernels import sources
from opgap.kernels.dlpack import Float8AsBytes
from opgap.kernels.errors import UnavailableError
from opgap.kernels.plan import Module

DeviceArray = Any
"""This is a `cupy.ndarray`, for which CuPy ships no type information."""

_DLPACK_HOST_MEMORY = (1, 3)  # These are kDLCPU, and kDLCUDAHost for pinned memory.


@cache
def cupy() -> Any:
    """Return the CuPy module, once it is known to have a GPU."""
    try:
        import cupy
    except ImportError as error:
        cause = "it is not installed" if error.name == "cupy" else " ".join(str(error).split())
        raise UnavailableError(
            f"the kernels need CuPy, but {cause}; install opgap's extra for your CUDA version, cuda12 or cuda13"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise UnavailableError(f"the kernels need an NVIDIA GPU, and CUDA finds none ({error})") from error
    return cupy


def gpu_count() -> int:
    return int(cupy().cuda.runtime.getDeviceCount())


def on_gpu(number: int) -> AbstractContextManager[object]:
    """Make a GPU the current one for a block."""
    context: AbstractContextManager[object] = cupy().cuda.Device(number)
    return context


@cache
def load(module: Module) -> dict[str, Callable[..., None]]:
    """Compile a module, and return its kernels by name."""
    code, options = sources.program(module)
    try:
        compiled = cupy().RawModule(code=code, options=options, name_expressions=module.kernels)
        return {name: compiled.get_function(name) for name in module.kernels}
    except cupy().cuda.compiler.CompileException as error:
        raise OpgapError(f"the kernel does not compile: {error.get_message()}") from error
    except RuntimeError as error:
        raise UnavailableError(f"CuPy cannot compile kernels on this machine: {error}") from error


def is_on_device(value: object) -> bool:
    locate = getattr(value, "__dlpack_device__", None)
    return locate is not None and locate()[0] not in _DLPACK_HOST_MEMORY


def borrow(value: object, gpu: int | None = None) -> DeviceArray:
    """Return a CuPy array over the memory of any array on the current GPU, whose number the caller may know already."""
    library = cupy()
    if isinstance(value, library.ndarray):
        array = value
    elif not is_on_device(value):
        raise OpgapError(f"expected an array on the GPU, not a host value of type {type(value).__name__}")
    else:
        try:
            array = _from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise OpgapError(f"cannot share an array through DLPack: {error}") from error
    current = library.cuda.runtime.getDevice() if gpu is None else gpu
    if array.data.device_id != current and array.size:
        raise OpgapError(f"an array is on GPU {array.data.device_id}, but the current GPU is {current}")
    return array


def _from_dlpack(value: object) -> DeviceArray:
    library = cupy()
    try:
        return library.from_dlpack(value)
    except TypeError:
        relabelled = Float8AsBytes(value)
        octets = library.from_dlpack(relabelled)
        dtype = octets.dtype if relabelled.dtype is None else relabelled.dtype
        return library.ndarray(octets.shape, dtype, octets.data, octets.strides)


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], DeviceArray]:
    """Return a function that allocates a new array of this shape and type."""
    library, size = cupy(), math.prod(shape) * dtype.itemsize

    def allocate() -> DeviceArray:
        try:
            # CuPy allocates no array of a type such as float8, but it does lay one over given memory.
            return library.ndarray(shape, dtype, library.cuda.alloc(size))
        except MemoryError as error:
            raise OpgapError(f"the GPU has no room for {dtype} {list(shape)}: {error}") from error

    return allocate


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    return allocator(shape, dtype)()


def upload(host: NDArray[Any]) -> DeviceArray:
    array = empty(host.shape, host.dtype)
    array.set(np.asarray(host, order="C"))
    return array


def download(array: DeviceArray) -> NDArray[Any]:
    """Copy an array to the host, which waits for the current stream."""
    host: NDArray[Any] = array.get()
    return host
