"""Makes the real CPU wheel stand in for the CUDA wheel, with the host harness as its GPU.

opgap then decides as it would for CUDA, and its kernels take their nodes from the CPU provider.
"""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from opgap.registry import snapshot
from opgap.runtime import cuda

CPU = "CPUExecutionProvider"


@cache
def driver():
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "driver.so"), Path(__file__).with_name("host") / "driver.cc"
        subprocess.run(["g++", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def counted(name):
    """Returns how many `launches`, `copies` or `waits` the driver has seen."""
    return ctypes.c_int64.in_dll(driver(), name).value


def install(set_attribute=setattr):
    from opgap.runtime import wheel

    set_attribute(wheel, "_own_registry", cache(lambda: snapshot.read_shipped("1.32.0")))
    for name, value in {"PROVIDER": CPU, "DEVICE": "cpu", "driver": driver, "preload": lambda _: None}.items():
        set_attribute(cuda, name, value)
