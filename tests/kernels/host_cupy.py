"""A stand-in for the part of CuPy that the provider uses. It runs the real CUDA sources on the host, through g++.

It exists so that a wrong index fails the tests on a machine with no GPU. It says nothing about speed.
"""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HEADERS = Path(__file__).with_name("host")
ALIGNMENT = 512
POISON = 0xA5
LARGE = 2**30
"""Of an array with more bytes than this, only touched pages exist, and only the grid's two ends are run."""


class KernelFault(Exception):
    pass


class CompileException(Exception):
    def get_message(self):
        return str(self)


@dataclass(frozen=True)
class MemoryPointer:
    allocation: np.ndarray
    offset: int = 0
    device_id: int = 0

    @property
    def ptr(self):
        return self.allocation.ctypes.data + self.offset

    def __add__(self, offset):
        return replace(self, offset=self.offset + offset)

    def copy_from_device_async(self, source, size):
        self.allocation[self.offset :][:size] = source.allocation[source.offset :][:size]

    def memset_async(self, value, size):
        self.allocation[self.offset :][:size] = value


def _allocate(size):
    spare = np.empty(size + ALIGNMENT, np.uint8)
    allocation = spare[-spare.ctypes.data % ALIGNMENT :][:size]
    if size <= LARGE:
        allocation[:] = POISON
    return MemoryPointer(allocation)


cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        memcpy=lambda target, source, size, kind: ctypes.memmove(target, source, size),
    ),
    alloc=_allocate,
    get_current_stream=lambda: SimpleNamespace(ptr=0),
    compiler=SimpleNamespace(CompileException=CompileException),
    Device=lambda number: nullcontext(),
    set_allocator=lambda allocator: None,
)
__version__ = "on the host"


def get_default_memory_pool():
    return None


def load_library(name):
    """Compiles the stand-in of this name for CUDA's driver or for one of its libraries."""
    return _library((HEADERS / f"{name}.cc").read_text(), ())


class ndarray:
    def __init__(self, shape, dtype, memptr=None, strides=None):
        self.data = memptr or _allocate(np.dtype(dtype).itemsize * int(np.prod(shape)))
        self._host = np.ndarray(shape, dtype, self.data.allocation, self.data.offset, strides)
        self.shape, self.strides = self._host.shape, self._host.strides
        self.dtype, self.size = self._host.dtype, self._host.size

    def __dlpack_device__(self):
        return 2, 0

    def get(self):
        return self._host.copy()

    def set(self, host):
        self._host[...] = host

    def copy(self):
        result = ndarray(self.shape, self.dtype)
        result.set(self._host)
        return result

    def reshape(self, shape):
        view = self._host.reshape(shape)
        assert view.size == 0 or np.may_share_memory(view, self._host), "reshape copied"
        return ndarray(view.shape, self.dtype, self.data, view.strides)


def from_dlpack(array):
    return array.__dlpack__()


class _Argument(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in ("value", "size", "begin", "end"))


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        self._names = name_expressions
        exports = "".join(f"\nEXPORT_KERNEL(kernel_{number}, {name})" for number, name in enumerate(name_expressions))
        self._library = _library(code + exports, (*options, "-include", "cuda_on_host.h"))

    def get_function(self, name):
        symbol = f"kernel_{self._names.index(name)}"
        function = self._library[symbol]
        function.restype = ctypes.c_char_p
        launch = partial(_launch, name, function)
        launch.kernel = SimpleNamespace(ptr=ctypes.cast(self._library[f"{symbol}_for_driver"], ctypes.c_void_p).value)
        return launch


@cache
def _library(code, options):
    """A run's processes share what they compile. The options hold a digest of the kernels' headers."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("COMPILED_FOLDER")) as scratch:
        fresh = Path(scratch, hashlib.sha256(repr((code, options)).encode()).hexdigest())
        library = Path(os.environ.get("COMPILED_FOLDER", scratch), fresh.name)
        if not library.exists():
            command = ["g++", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", f"-I{HEADERS}", *options, "-o", fresh]
            result = subprocess.run([*command, "-xc++", "-"], input=code, text=True, capture_output=True, check=False)
            if result.returncode:
                raise CompileException(f"the host harness cannot compile it:\n{result.stderr}")
            fresh.replace(library)
        return ctypes.CDLL(str(library))


def _launch(name, function, grid, block, values, shared_mem=0):
    (blocks,), (threads,) = grid, block
    addresses = [ctypes.c_uint64(value.data.ptr if isinstance(value, ndarray) else 0) for value in values]
    arguments = (_Argument * len(values))(*map(_argument, values, addresses))
    is_large = values[0].data.allocation.size > LARGE
    for first, end in [(0, 8), (blocks - 8, blocks)] if is_large else [(0, blocks)]:
        if fault := function(first, end, blocks, threads, shared_mem, arguments, len(values)):
            raise KernelFault(f"{name} made {fault.decode()}")


def _argument(value, address):
    """As in CuPy, a NumPy array is passed by value, and None is a null pointer."""
    if isinstance(value, np.ndarray):
        return _Argument(value.ctypes.data, value.nbytes, 0, 0)
    begin, size = (0, 0) if value is None else (value.data.allocation.ctypes.data, value.data.allocation.size)
    return _Argument(ctypes.addressof(address), ctypes.sizeof(address), begin, begin + size)
