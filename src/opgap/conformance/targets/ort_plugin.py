"""This target runs a plugin provider: a library by its path, or an installed wheel as `ort-NAME`."""

import re
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Self

import onnx.parser

from opgap.audit.models.runtime import OLDEST_LAYOUT_OPSET, Runtime
from opgap.conformance import shaders
from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import CPU, Message
from opgap.conformance.isolation.process import Process, brief_error
from opgap.conformance.results import Status
from opgap.conformance.targets.base import Response
from opgap.conformance.targets.ort import LOAD_SECONDS
from opgap.conformance.targets.ort_cuda import CudaTarget
from opgap.conformance.targets.ort_device import DeviceTarget
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.registry import ceiling, installed, plugins
from opgap.registry.model import Registry, provider_name
from opgap.registry.options import Options
from opgap.registry.plugins import WEBGPU

_PREFIX = "ort-"
_BUILT_IN = ("cpu", "cuda")
_LACKING_FEATURE = re.compile(r"requires ([\w-]+) but the device does not support it")
"""WebGPU says this of float16 on a device such as SwiftShader."""
_NO_NODES = '<ir_version: 7, opset_import: ["": 13]> empty (float[1] x) => (float[1] x) {}'


class PluginTarget(DeviceTarget):
    """WebGPU's plugin gives the target its name, since opgap has an extra that installs it."""

    name, provider, ort_name, order = "ort-webgpu", WEBGPU, "WebGpuExecutionProvider", None
    # Without full validation, a shader that does not compile is reported as a failed lookup in a map.
    provider_options: Options = MappingProxyType({"validationMode": "full"})
    device_error = re.compile("device", re.IGNORECASE)
    shares_sessions = False
    _plugin: plugins.Plugin | None = None

    @classmethod
    def accepts(cls, name: str) -> bool:
        is_wheel = re.fullmatch(rf"{_PREFIX}\w+", name.lower()) and name[len(_PREFIX) :].lower() not in _BUILT_IN
        return bool(is_wheel) or plugins.is_library(Path(name))

    def load(self) -> Self:
        """Reads the plugin, which tells the target what it is."""
        if not (library := self._library()):
            return self
        try:
            self._plugin = plugins.load(library, self.options, self.python)
        except plugins.NoDeviceError as error:
            raise UnavailableError(str(error)) from error
        self.options = self._plugin.options
        self.provider, self.ort_name = next(iter(self._plugin.ort_names.items()))
        if self.provider == CudaTarget.provider:
            self.provider_options, self.device_error = CudaTarget.provider_options, CudaTarget.device_error
            self.shares_sessions = True
        elif self.provider != WEBGPU:
            self.provider_options = {}
        return self

    def _library(self) -> Path | None:
        """Returns None for WebGPU with no plugin wheel, since the runtime may have that provider built in."""
        if plugins.is_library(Path(self.name)):
            return Path(self.name)
        self.name = self.name.lower()
        provider = provider_name(self.name.removeprefix(_PREFIX))
        library = plugins.installed_library(provider, self.python)
        if not library and provider != WEBGPU:
            raise OpgapError(
                f"unknown target {self.name!r}: no plugin wheel of {provider} is installed, "
                "and opgap itself knows cupy, runtime, ort-cuda, ort-cpu and ort-webgpu"
            )
        return library

    def setup(self) -> Message:
        if not self._plugin:
            return super().setup()
        library = self._plugin.library
        return super().setup() | {"plugin": (plugins.registration_name(library), str(library))}

    def start(self) -> Process:
        try:
            return super().start()
        except UnavailableError as error:
            if self._plugin:
                raise
            raise UnavailableError(f"{error}; opgap's extra `webgpu` installs the plugin") from error

    def health_check(self, process: Process) -> str | None:
        """A plugin need not have Neg, nor get it right, so it is enough that a session starts."""
        if self.provider == CudaTarget.provider:  # Only running a node shows that CUDA's context is lost.
            problem = super().health_check(process)
            if problem and self.device_error.search(problem):
                return problem
        model = onnx.parser.parse_model(_NO_NODES).SerializeToString()
        reply = process.exchange({"model": model}, LOAD_SECONDS)
        return brief_error(reply["error"]) if "error" in reply else None

    def read_registry(self) -> Registry:
        if self._plugin:
            registry = plugins.joined(installed.read(["cpu"], self.python), self._plugin.registry)
            self.notes += self._plugin.registry.notes
        else:
            registry = super().read_registry()
        if doubt := next((item for item in registry.unresolved if item.provider == self.provider), None):
            self.notes.append(f"Every type is tried, because {doubt}.")
            return replace(self.claiming_everything(registry.opsets), plugins=registry.plugins)
        return registry

    def model_of(self, case: Case) -> onnx.ModelProto:
        """A plugin that prefers channels last gets no node of an older model, which would leave Elu-6 untested."""
        return case.model_from(OLDEST_LAYOUT_OPSET)

    def claims(self, case: Case) -> bool:
        """A kernel claims no node of a model that the runtime keeps from its provider."""
        (imported,) = self.model_of(case).opset_import
        runtime = Runtime(self.registry, self.provider, ceiling.choose(self.registry.opsets, None))
        return super().claims(case) and (bool(imported.domain) or imported.version >= runtime.oldest_opset)

    def run(self, case: Case, provider: str | None = None) -> Response:
        response = super().run(case, provider)
        if self.provider != WEBGPU or provider == CPU:
            return response
        return shaders.judged(case, response, super().run)

    def error_response(self, case: Case, reply: Message) -> Response:
        if lacking := _LACKING_FEATURE.search(reply["error"]):
            return Response(Status.UNSUPPORTED, f"this device has no {lacking[1]}", lacks_feature=True)
        # Where it is not known which nodes the plugin takes, an error that also comes without it is not its own.
        if not reply["loaded"] and not self.registry.providers:
            alone = self.ask({"model": self.model_of(case).SerializeToString(), "provider": CPU})
            if brief_error(alone.get("error", "")) == brief_error(reply["error"]):
                return Response(Status.UNSUPPORTED, f"no kernel of {self.runtime} takes it")
        return super().error_response(case, reply)

    def native_replay(self, case: Case, folder: Path) -> list[str]:
        """onnx_test_runner of a released runtime does not have the plugin."""
        return []


TARGET = PluginTarget
