"""Makes the real CPU wheel stand in for the CUDA wheel, with the host harness as its GPU.

opgap then decides as it would for CUDA, and its kernels take their nodes from the CPU provider.
"""

import ctypes
from functools import cache

import host_cupy

from opgap.kernels.executors import libraries
from opgap.registry import snapshot
from opgap.runtime import cuda

CPU = "CPUExecutionProvider"


def driver():
    return host_cupy.load_library("driver")


def counted(name):
    """Returns how many `launches`, `copies` or `waits` the driver has seen."""
    return ctypes.c_int64.in_dll(driver(), name).value


def install(set_attribute=setattr):
    from opgap.runtime import wheel

    set_attribute(wheel, "_own_registry", cache(lambda: snapshot.read_shipped("1.32.0")))
    set_attribute(libraries, "load", host_cupy.load_library)
    for name, value in {"PROVIDER": CPU, "DEVICE": "cpu", "driver": driver, "preload": lambda _: None}.items():
        set_attribute(cuda, name, value)
