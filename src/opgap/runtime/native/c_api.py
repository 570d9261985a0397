"""Calls ONNX Runtime's C API, which is a table of functions that each release only extends."""

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_uint32, c_void_p
from typing import Any

from opgap.errors import OpgapError

POSITIONS = {
    "CreateStatus": 0,
    "GetErrorMessage": 2,
    "CreateCustomOpDomain": 26,
    "CustomOpDomain_Add": 27,
    "AddCustomOpDomain": 28,
    "GetTensorMutableData": 51,
    "CastTypeInfoToTensorInfo": 55,
    "GetTensorElementType": 60,
    "GetDimensionsCount": 61,
    "GetDimensions": 62,
    "GetTensorTypeAndShape": 65,
    "MemoryInfoGetId": 72,
    "AllocatorAlloc": 75,
    "AllocatorGetInfo": 77,
    "GetAllocatorWithDefaultOptions": 78,
    "KernelInfoGetAttribute_float": 85,
    "KernelInfoGetAttribute_int64": 86,
    "KernelInfoGetAttribute_string": 87,
    "KernelContext_GetInput": 90,
    "KernelContext_GetOutput": 91,
    "ReleaseStatus": 93,
    "ReleaseValue": 96,
    "ReleaseTypeInfo": 98,
    "ReleaseTensorTypeAndShapeInfo": 99,
    "ReleaseAllocator": 132,
    "KernelInfoGetAttributeArray_float": 162,
    "KernelInfoGetAttributeArray_int64": 163,
    "KernelContext_GetGPUComputeStream": 193,
    "KernelInfo_GetInputCount": 230,
    "KernelInfo_GetOutputCount": 231,
    "KernelInfo_GetInputName": 232,
    "KernelInfo_GetOutputName": 233,
    "KernelInfo_GetInputTypeInfo": 234,
    "KernelInfo_GetOutputTypeInfo": 235,
    "KernelInfoGetAttribute_tensor": 236,
    "KernelInfoGetConstantInput_tensor": 249,
    "KernelContext_GetScratchBuffer": 277,
    "KernelInfoGetAllocator": 278,
    "GetTensorElementTypeAndShapeDataReference": 414,
}
"""Each function has this position in the struct `OrtApi`."""

_TABLE_LENGTHS = {18: 280, 24: 415}
"""These two versions of the API are used. The older one is enough, and the newer one reads a shape more quickly."""


class CallError(OpgapError):
    """A function of the C API returned an error."""


class Api:
    def __init__(self, base: int, minor_release: int) -> None:
        version = max(one for one in _TABLE_LENGTHS if one <= minor_release)
        get_api = CFUNCTYPE(POINTER(c_void_p), c_uint32)(c_void_p.from_address(base).value or 0)
        self._table = get_api(version)[: _TABLE_LENGTHS[version]]

    def address(self, name: str) -> int | None:
        """Returns None if this release lacks the function."""
        return self._table[POSITIONS[name]] if POSITIONS[name] < len(self._table) else None

    def call(self, name: str, *arguments: Any) -> None:
        """An int is passed as a pointer or a size, and bytes as a C string."""
        if status := self._function(name, c_void_p, len(arguments))(*arguments):
            message = self._function("GetErrorMessage", c_char_p, 1)(status).decode(errors="replace")
            self.release("Status", status)
            raise CallError(message)

    def get(self, kind: type["ctypes._SimpleCData[Any]"], name: str, *arguments: Any) -> Any:
        """Calls a function whose last parameter receives its result."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result.value

    def get_list(self, kind: type["ctypes._SimpleCData[Any]"], name: str, *arguments: Any) -> Any:
        """Calls a function that ends with a buffer and its length, which it tells when the buffer is null."""
        length = ctypes.c_size_t(self.get(ctypes.c_size_t, name, *arguments, None))
        buffer = (kind * length.value)()
        self.call(name, *arguments, buffer, byref(length))
        return buffer[:]

    def release(self, kind: str, address: int) -> None:
        self._function(f"Release{kind}", None, 1)(address)

    def _function(self, name: str, result: Any, count: int) -> Callable[..., Any]:
        return CFUNCTYPE(result, *[c_void_p] * count)(self._table[POSITIONS[name]])
