"""Turns a step that needs a CUDA library into a handle and plain C calls, which any executor can replay."""

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_int, c_int64, c_size_t
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.errors import UnavailableError
from opgap.kernels.plan import Fft, Slot

_FORWARD, _INVERSE = -1, 1
_CUFFT_TYPES = {"R2C": 0x2A, "C2R": 0x2C, "C2C": 0x29, "D2Z": 0x6A, "Z2D": 0x6C, "Z2Z": 0x69}


class Given(Enum):
    """The executor supplies these arguments of a call."""

    STREAM = 0
    WORKSPACE = 1


class Call(NamedTuple):
    function: Any
    """This ctypes function returns 0 for success. Each of its arguments is an integer or an address."""
    arguments: tuple[int | Slot | Given, ...]


class Handle(NamedTuple):
    """A handle belongs to the GPU that was current when it was opened."""

    workspace_bytes: int
    calls: tuple[Call, ...]
    """They change the handle's state, so only one thread at a time may make them."""
    close: Call


@cache
def load(name: str) -> ctypes.CDLL:
    """Finds a library as CuPy does: in the process, among pip's packages, or in a toolkit."""
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (RuntimeError, OSError) as error:
        raise UnavailableError(f"cannot load {name}; CuPy's extra `ctk` installs it") from error


def check(status: int) -> None:
    if status:
        raise OpgapError(f"cuFFT gave the error {status}")


def open_handle(step: Fft) -> Handle:
    """The caller must close the handle. It takes no workspace of its own."""
    cufft, handle, workspace = load("cufft"), c_int(), c_size_t()
    kind = step.kind.translate(str.maketrans("RC", "DZ")) if step.is_double else step.kind
    length, bins = c_int64(step.length), c_int64(step.length // 2 + 1)
    layouts = [
        (byref(bins if step.kind == halved else length), c_int64(side.stride), c_int64(side.distance))
        for side, halved in ((step.source, "C2R"), (step.target, "R2C"))
    ]
    shape = 1, byref(length), *layouts[0], *layouts[1], _CUFFT_TYPES[kind], c_int64(step.batch)
    check(cufft.cufftCreate(byref(handle)))
    if status := cufft.cufftSetAutoAllocation(handle, 0) or cufft.cufftMakePlanMany64(handle, *shape, byref(workspace)):
        cufft.cufftDestroy(handle)
        check(status)
    direction = [_INVERSE if step.is_inverse else _FORWARD] if step.kind == "C2C" else []
    calls = [Call(cufft.cufftSetStream, (handle.value, Given.STREAM))]
    if workspace.value:
        calls.append(Call(cufft.cufftSetWorkArea, (handle.value, Given.WORKSPACE)))
    calls.append(Call(cufft[f"cufftExec{kind}"], (handle.value, step.source.slot, step.target.slot, *direction)))
    return Handle(workspace.value, tuple(calls), Call(cufft.cufftDestroy, (handle.value,)))


def make(call: Call, given: Mapping[object, int]) -> int:
    """Makes a call from Python, and returns its status. `given` has the value of each argument that is no number."""
    return int(call.function(*[c_int64(one if isinstance(one, int) else given[one]) for one in call.arguments]))
