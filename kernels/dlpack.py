"""Takes float8 arrays through DLPack. CuPy refuses those types, but it takes the same memory as bytes."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgap.registry import dtypes

_UNSIGNED = 1
_FLOAT8_CODES = {10: "float8e4m3fn", 11: "float8e4m3fnuz", 12: "float8e5m2", 13: "float8e5m2fnuz", 14: "float8e8m0"}
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""`DLTensor.dtype.code` has this offset in the structure behind a capsule of each name."""

_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass
class Float8AsBytes:
    """It exports what `producer` does, but labels float8 as uint8 and keeps the true type in `dtype`."""

    producer: Any
    dtype: np.dtype[Any] | None = None

    def __dlpack_device__(self) -> object:
        return self.producer.__dlpack_device__()

    def __dlpack__(self, **options: object) -> object:
        capsule = self.producer.__dlpack__(**options)
        for name, offset in _CODE_OFFSETS.items():
            if _is_capsule(capsule, name):
                code = ctypes.c_uint8.from_address(_address(capsule, name) + offset)
                if code.value in _FLOAT8_CODES:
                    self.dtype, code.value = dtypes.BY_NAME[_FLOAT8_CODES[code.value]].dtype, _UNSIGNED
        return capsule
