"""The host half of cuda/portable.cu: whole kernels whose text CuPy compiles and `opgap register` ships."""

from typing import Any

import numpy as np

from opgap.kernels import device
from opgap.kernels.launch import Kernel

PACK_BYTES = 16
FILES = {"Hardmax": ("packs.cuh", "hardmax.cuh"), "Mean": ("packs.cuh", "mean.cuh")}

_TYPES = {"float16": "Narrow<Float16>", "bfloat16": "Narrow<BFloat16>", "float32": "float", "float64": "double"}


def kernel(function: str, dtype: np.dtype[Any], *more: int) -> Kernel:
    return Kernel("portable.cu", function, (_TYPES[dtype.name], *more))


def source(op: str) -> str:
    """An operator's device code, with Unix line ends."""
    return "\n".join((device.SOURCES / name).read_text(encoding="utf-8") for name in FILES[op])
