"""Answers one question about a plugin provider, and writes the answer as JSON.

ONNX Runtime's own listing takes no provider options, says nothing of CPU memory, and is empty both for a plugin that
has no kernels and for one that compiles subgraphs. So `host` loads the library as the runtime does, and hands it a
copy of the runtime's C API in which the few functions that build a registry also take notes.

This runs as a script in a process of its own, in any Python that has onnxruntime, so it imports nothing of opgap.
Usage: plugin_probe.py OUTPUT (find PROVIDER | host LIBRARY NAME OPTIONS | list LIBRARY NAME)
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

API_VERSION = 24
"""This version of the C API is the first in which a plugin can register kernels."""

# These are the positions of functions in the structs of onnxruntime_c_api.h and onnxruntime_ep_c_api.h. The structs
# only ever grow at their ends.
ORT_API = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSessionOptions": 10,
    "AddSessionConfigEntry": 130,
    "Logger_LogMessage": 247,
    "Logger_GetLoggingSeverityLevel": 248,
    "EpDevice_EpMetadata": 314,
    "EpDevice_Device": 316,
    "GetEpApi": 317,
    "GetNumHardwareDevices": 397,
    "GetHardwareDevices": 398,
}
EP_API = {
    "CreateKernelRegistry": 18,
    "KernelRegistry_AddKernel": 20,
    "KernelDefBuilder_AddTypeConstraint": 29,
    "KernelDefBuilder_Build": 32,
    "KernelDef_GetOperatorType": 34,
    "KernelDef_GetDomain": 35,
    "KernelDef_GetSinceVersion": 36,
    "KernelDef_GetInputMemType": 38,
    "KernelDef_GetOutputMemType": 39,
    "GetTensorDataType": 40,
}
_API_BASE = {"GetApi": 0}
_FACTORY = {"GetName": 1, "GetSupportedDevices": 3, "CreateEp": 4, "GetVersion": 7}
_EP = {"Compile": 3, "GetKernelRegistry": 13}

_ORT_API_ROOM, _EP_API_ROOM = 640, 192
"""A table does not tell its length, so the copies have room for the functions of later releases."""
_MOST_FACTORIES, _MOST_DEVICES, _MOST_ARGUMENTS, _MOST_ELEMENT_TYPES = 4, 8, 64, 64
_LOG_ERRORS = 3
_CPU_MEMORY = (-2, -1)
"""These are `OrtMemTypeCPUInput` and `OrtMemTypeCPUOutput`."""


class RefusedError(Exception):
    """The plugin or the runtime returned an error."""


class Struct:
    """This is a C struct of function pointers. Each argument of those functions is a pointer or an integer."""

    def __init__(self, address: int, positions: dict[str, int]) -> None:
        self.address, self._positions = address, positions
        self._slots = ctypes.cast(address, POINTER(c_void_p))
        self._kept: list[object] = []

    def has(self, name: str) -> bool:
        return bool(self._slots[self._positions[name]])

    def call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = CFUNCTYPE(returns, *[c_void_p] * len(arguments))(self._slots[self._positions[name]])
        return function(*arguments)

    def text(self, name: str, argument: int) -> str:
        return bytes(self.call(name, argument, returns=c_char_p) or b"").decode(errors="replace")

    def copy(self, length: int, **replacements: Callable[..., int | None]) -> int:
        """Returns the address of a copy in which some functions are replaced. It lives as long as this struct."""
        slots = (c_void_p * length)(*self._slots[:length])
        for name, function in replacements.items():
            arguments = function.__code__.co_argcount - hasattr(function, "__self__")
            callback = CFUNCTYPE(c_void_p, *[c_void_p] * arguments)(function)
            slots[self._positions[name]] = ctypes.cast(callback, c_void_p)
            self._kept.append(callback)
        self._kept.append(slots)
        return ctypes.addressof(slots)


class Host:
    """This stands between a plugin and the runtime."""

    def __init__(self, runtime: Path) -> None:
        get_api_base = ctypes.CDLL(str(runtime)).OrtGetApiBase
        get_api_base.restype = c_void_p
        self._base = Struct(get_api_base(), _API_BASE)
        if not (address := self._base.call("GetApi", API_VERSION)):
            raise RefusedError(f"a plugin needs onnxruntime 1.{API_VERSION} or later")
        self._api = Struct(address, ORT_API)
        self._ep_api = Struct(self._api.call("GetEpApi"), EP_API)
        self._env = self._result(self._api, "CreateEnv", _LOG_ERRORS, b"opgap")
        self._logger = ctypes.create_string_buffer(256)
        self._types: dict[int, dict[str, list[int]]] = defaultdict(dict)
        """The type constraints of each builder, and then of the kernel definition that it has built."""
        self._registries: dict[int, list[dict[str, object]]] = {}
        self._elements = {}
        for number in range(1, _MOST_ELEMENT_TYPES):
            if not self._ep_api.call("GetTensorDataType", number, byref(data_type := c_void_p())):
                self._elements[data_type.value] = number

    def describe(self, library: str, name: str, option_sets: list[dict[str, str]]) -> list[dict[str, object]]:
        """Describes each provider of the library. One that finds no device has no registries."""
        if not (create := getattr(ctypes.CDLL(library), "CreateEpFactories", None)):
            raise RefusedError("it is no plugin provider, since it has no function CreateEpFactories")
        create.restype, create.argtypes = c_void_p, [c_void_p] * 6
        factories, count = (c_void_p * _MOST_FACTORIES)(), c_size_t()
        api = self._api_for_plugin()
        self._check(create(name.encode(), api, self._logger, factories, _MOST_FACTORIES, byref(count)))
        return [self._provider(Struct(one, _FACTORY), option_sets) for one in factories[: count.value] if one]

    def _provider(self, factory: Struct, option_sets: list[dict[str, str]]) -> dict[str, object]:
        name = factory.text("GetName", factory.address)
        version = factory.text("GetVersion", factory.address) if factory.has("GetVersion") else ""
        count = self._result(self._api, "GetNumHardwareDevices", self._env)
        self._check(self._api.call("GetHardwareDevices", self._env, hardware := (c_void_p * count)(), count))
        devices = (c_void_p * _MOST_DEVICES)()
        found = self._result(factory, "GetSupportedDevices", factory.address, hardware, count, devices, _MOST_DEVICES)
        if not found or not (device := devices[0]):
            return {"name": name, "version": version}
        made = [self._create(factory, device, f"ep.{name.lower()}.", options) for options in option_sets]
        registries = list(map(self._kernels, made))
        return {"name": name, "version": version, "compiles": made[0].has("Compile"), "registries": registries}

    def _create(self, factory: Struct, device: int, prefix: str, options: dict[str, str]) -> Struct:
        session = self._result(self._api, "CreateSessionOptions")
        for key, value in options.items():
            self._check(self._api.call("AddSessionConfigEntry", session, (prefix + key).encode(), value.encode()))
        hardware = byref(c_void_p(self._api.call("EpDevice_Device", device)))
        metadata = byref(c_void_p(self._api.call("EpDevice_EpMetadata", device)))
        if not (ep := self._result(factory, "CreateEp", factory.address, hardware, metadata, 1, session, self._logger)):
            raise RefusedError("it made no provider")
        return Struct(ep, _EP)

    def _kernels(self, ep: Struct) -> list[dict[str, object]]:
        # A plugin that was built for an older API has no such field.
        if c_int.from_address(ep.address).value < API_VERSION or not ep.has("GetKernelRegistry"):
            return []
        registry = self._result(ep, "GetKernelRegistry", ep.address)
        return self._registries[registry] if registry else []

    def _result(self, struct: Struct, name: str, *arguments: Any) -> int:
        """Calls a function whose last argument receives its result."""
        self._check(struct.call(name, *arguments, byref(result := c_void_p())))
        return result.value or 0

    def _check(self, status: int | None) -> None:
        if status:
            raise RefusedError(self._api.text("GetErrorMessage", status))

    # The plugin calls the remaining methods. Only the runtime can make a logger, so the plugin's is a blank.

    def _api_for_plugin(self) -> int:
        ep_api = self._ep_api.copy(
            _EP_API_ROOM,
            CreateKernelRegistry=self._create_registry,
            KernelDefBuilder_AddTypeConstraint=self._add_type_constraint,
            KernelDefBuilder_Build=self._build,
            KernelRegistry_AddKernel=self._add_kernel,
        )
        api = self._api.copy(
            _ORT_API_ROOM,
            GetEpApi=lambda: ep_api,
            Logger_LogMessage=lambda logger, level, message, file, line, function: None,
            Logger_GetLoggingSeverityLevel=lambda logger, out: setattr(c_int.from_address(out), "value", _LOG_ERRORS),
        )
        return self._base.copy(2, GetApi=lambda version: self._base.call("GetApi", version) and api)

    def _create_registry(self, out: int) -> Any:
        status = self._ep_api.call("CreateKernelRegistry", out)
        self._registries[_pointer_at(out)] = []
        return status

    def _add_type_constraint(self, builder: int, name: int, types: int, count: int | None) -> Any:
        listed = ctypes.cast(types, POINTER(c_void_p))[: count or 0]
        self._types[builder][ctypes.string_at(name).decode(errors="replace")] = [self._elements[one] for one in listed]
        return self._ep_api.call("KernelDefBuilder_AddTypeConstraint", builder, name, types, count)

    def _build(self, builder: int, out: int) -> Any:
        status = self._ep_api.call("KernelDefBuilder_Build", builder, out)
        self._types[_pointer_at(out)] = self._types.pop(builder, {})
        return status

    def _add_kernel(self, registry: int, definition: int, create: int, state: int) -> Any:
        if status := self._ep_api.call("KernelRegistry_AddKernel", registry, definition, create, state):
            return status
        self._ep_api.call("KernelDef_GetSinceVersion", definition, byref(since := c_int()), byref(until := c_int()))
        kernel: dict[str, object] = {
            "domain": self._ep_api.text("KernelDef_GetDomain", definition),
            "op": self._ep_api.text("KernelDef_GetOperatorType", definition),
            "versions": [since.value, until.value],
            "elements": self._types[definition],
            "cpu_inputs": self._in_cpu_memory("KernelDef_GetInputMemType", definition),
            "cpu_outputs": self._in_cpu_memory("KernelDef_GetOutputMemType", definition),
        }
        self._registries[registry].append(kernel)
        return None

    def _in_cpu_memory(self, getter: str, definition: int) -> list[int]:
        positions, kind = [], c_int()
        for position in range(_MOST_ARGUMENTS):
            if not self._ep_api.call(getter, definition, position, byref(kind)) and kind.value in _CPU_MEMORY:
                positions.append(position)
        return positions


def _pointer_at(address: int) -> int:
    return c_void_p.from_address(address).value or 0


def _find(provider: str) -> str | None:
    """Returns the library of a wheel such as `onnxruntime_ep_webgpu`. No other package is imported."""
    for module in pkgutil.iter_modules():
        named = re.fullmatch(r"onnxruntime_(?:ep_)?(\w+)", module.name.lower())
        if named and named[1].replace("_", "") == provider.replace("_", ""):
            get_library_path = getattr(importlib.import_module(module.name), "get_library_path", None)
            if get_library_path:
                return str(get_library_path())
    return None


def _host(library: str, name: str, option_sets: str) -> list[dict[str, object]]:
    """`option_sets` is a JSON list, with the options of each registry to read."""
    folder = Path(_runtime().capi.__file__).parent
    for runtime in (*folder.glob("libonnxruntime.*"), *folder.glob("onnxruntime.dll")):
        return Host(runtime).describe(library, name, json.loads(option_sets))
    raise RefusedError(f"{folder} has no shared library of the runtime")


def _list(library: str, name: str) -> list[dict[str, object]]:
    """Asks the runtime, which alone can load a library that also uses its C++ interface."""
    onnxruntime = _runtime()
    before = [device.ep_name for device in onnxruntime.get_ep_devices()]
    onnxruntime.register_execution_provider_library(name, library)
    device = onnxruntime.get_ep_devices()[len(before)]
    if device.ep_name in before:
        raise RefusedError(f"the runtime has another {device.ep_name}, whose kernels it would list")
    kernels = [
        {"domain": k.domain, "op": k.op_name, "versions": k.version_range, "types": k.type_constraints}
        for k in onnxruntime.capi.onnxruntime_pybind11_state.get_registered_ep_kernel_defs(device.ep_name)
    ]
    version = device.ep_metadata.get("version", "")
    return [{"name": device.ep_name, "version": version, "compiles": not kernels, "registries": [kernels]}]


def _runtime() -> Any:
    import onnxruntime

    # A CUDA plugin needs the libraries of NVIDIA's wheels.
    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    return onnxruntime


def _fail(error: BaseException | None) -> None:
    print(" ".join(str(error).split()), file=sys.stderr, flush=True)
    os._exit(1)


def _main(output: str, question: str, *arguments: str) -> None:
    # ctypes would only print the exception of a callback, and the registry would then lack a kernel.
    sys.unraisablehook = lambda unraisable: _fail(unraisable.exc_value)
    questions: dict[str, Callable[..., object]] = {"find": _find, "host": _host, "list": _list}
    try:
        Path(output).write_text(json.dumps(questions[question](*arguments)), encoding="utf-8")
    except Exception as error:
        _fail(error)
    # An ordinary exit would run the plugin's destructors, which call back into a Python that has ended.
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
