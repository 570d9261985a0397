"""This is all that a session asks of CUDA from Python. The tests put the CPU provider and the host harness here."""

import ctypes
import os
from functools import cache
from typing import Any

from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, device
from opgap.kernels.plan import Launch

PROVIDER = "CUDAExecutionProvider"
OLDEST_RELEASE = (1, 21)
DEVICE = "cuda"
"""IO binding has this name for the provider's memory."""

_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_COPY_BY_ADDRESS = 4
"""With `cudaMemcpyDefault`, CUDA tells from the addresses which side is the device."""
_LOADED: dict[int, object] = {}
"""CuPy unloads a module that nothing refers to, as when two threads have compiled it at once."""


@cache
def preload(onnxruntime: Any) -> None:
    """The runtime finds the CUDA libraries that pip has installed only when it is asked to."""
    onnxruntime.preload_dlls()


@cache
def driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_DRIVER)
    except OSError as error:
        raise UnavailableError(f"cannot load CUDA's driver: {error}") from error


@cache
def context(gpu: int) -> int:
    """Returns the GPU's primary context, which ONNX Runtime and CuPy both use."""
    handle, found = ctypes.c_int(), ctypes.c_void_p()
    error = driver().cuDeviceGet(ctypes.byref(handle), gpu)
    if error := error or driver().cuDevicePrimaryCtxRetain(ctypes.byref(found), handle):
        raise OpgapError(f"CUDA gave the error {error} for GPU {gpu}")
    return found.value or 0


def function(launch: Launch, gpu: int) -> int:
    """Compiles a launch's kernel, and returns its `CUfunction`."""
    with device.on_gpu(gpu):
        compiled = device.load(launch.module)[launch.kernel].kernel  # type: ignore[attr-defined]
    _LOADED[compiled.ptr] = compiled
    return int(compiled.ptr)


def gpu_name(gpu: int) -> str:
    name = ctypes.create_string_buffer(256)
    driver().cuDeviceGetName(name, len(name), gpu)
    return name.value.decode(errors="replace")


def download(address: int | None, size: int, gpu: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    if size:
        with device.on_gpu(gpu):
            device.cupy().cuda.runtime.memcpy(ctypes.addressof(buffer), address, size, _COPY_BY_ADDRESS)
    return buffer.raw
