"""Reads the file of an onnxruntime-gpu wheel for Linux, with no GPU and none of NVIDIA's libraries.

The provider fills its registry when it is loaded, whatever the device. So it is loaded beside a library in which every
function of NVIDIA's does nothing. This takes a C compiler and readelf, and runs the wheel's code.
"""

import re
import subprocess
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgap.registry import installed
from opgap.registry.model import CPU, ONNX, ONNX_ML, CpuMemory, Registration, Registry, provider_name

_NVIDIA_LIBRARY = re.compile(r"\(NEEDED\).*\[(lib(?:cu|nv)[^]]*)\]")
_DRIVER = "libcuda.so.1"
"""Releases 1.18 to 1.22 do not link against this library, and open it as they are loaded."""
_DRIVER_FUNCTION = re.compile(rb"\0(cu[A-Z]\w+)(?=\0)")
_NVIDIA_FUNCTION = re.compile(r"GLOBAL +DEFAULT +UND +(_*(?:cu|nv)\w+)")


def read(wheel: Path, python: Path | None = None) -> Registry:
    """`python` is an interpreter that fits the wheel, and has its dependencies."""
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
        libraries = Path(folder, "onnxruntime", "capi")
        _stand_in_for_nvidia(libraries)
        found = installed.run_probe(
            "gpu_wheel_probe.py", python, f"cannot read {wheel}", folder, variables={"LD_LIBRARY_PATH": str(libraries)}
        )
    kernels = tuple(dict.fromkeys(map(_registration, found["kernels"])))  # The stand-in lists CUDA's twice.
    opsets = {ONNX: found["opsets"][""], ONNX_ML: found["opsets"][ONNX_ML]}
    return Registry(f"onnxruntime {found['version']}", (CPU, "cuda"), kernels, opsets, release=found["version"])


def _stand_in_for_nvidia(libraries: Path) -> None:
    stand_in, tensorrt = (libraries / f"libonnxruntime_providers_{name}.so" for name in ("cuda", "tensorrt"))
    real = stand_in.rename(libraries / "real_provider.so")
    tensorrt.unlink(missing_ok=True)
    imports = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", real], text=True)
    looked_up = (name.decode() for name in _DRIVER_FUNCTION.findall(real.read_bytes()))
    aliases = [f"-Wl,--defsym={name}=succeed" for name in {*_NVIDIA_FUNCTION.findall(imports), *looked_up}]
    source = Path(__file__).with_name("no_cuda.c")
    subprocess.check_call(["cc", "-shared", "-fPIC", f'-DREAL_PROVIDER="{real}"', *aliases, source, "-o", stand_in])
    for name in {tensorrt.name, _DRIVER, *_NVIDIA_LIBRARY.findall(imports)}:
        (libraries / name).symlink_to(stand_in)


def _registration(item: dict[str, Any]) -> Registration:
    kernel = installed.registration(provider_name(item["provider"]), item)
    if kernel.provider == CPU or "cpu_inputs" not in item:
        return kernel
    return replace(kernel, cpu_memory=CpuMemory(frozenset(item["cpu_inputs"]), frozenset(item["cpu_outputs"])))
