"""Reads the kernels of plugin providers. Loading a library runs its code, so only one that the user names is read."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from opgap.errors import OpgapError, choose
from opgap.outputs import note_input
from opgap.registry import dtypes, installed, snapshot
from opgap.registry.model import (
    CPU,
    CpuMemory,
    MissingProviderError,
    Option,
    Registration,
    Registry,
    Setting,
    Unresolved,
    provider_name,
)
from opgap.registry.options import Options, settings_of, with_kernels

SHIPPED_FOLDER = "plugins"
"""This folder, among the snapshots, has one for each plugin that opgap knows on install."""
WEBGPU = "webgpu"

_PROBE = "plugin_probe.py"
_LIBRARY_NAME = re.compile(r".+\.(so(\.\d+)*|dll|dylib)", re.IGNORECASE)
_WEBGPU_SWITCHES = (
    Option(WEBGPU, "enableInt64", ("0", "1"), "0"),
    Option(WEBGPU, "enableGraphCapture", ("0", "1"), "0", implies=("enableInt64",)),
)
"""These options change WebGPU's kernels. A library does not tell which of its options do."""
_WEBGPU_KEY = re.compile(rb"ep\.webgpuexecutionprovider\.(\w+)\0")
_SOFTWARE_HINT = (
    "with no GPU, it needs software Vulkan, such as Mesa's lavapipe, and ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
)


class NoDeviceError(OpgapError):
    """The plugin is sound, but it cannot start on this machine."""


@dataclass(frozen=True)
class Plugin:
    """This is what a library holds."""

    library: Path
    ort_names: dict[str, str]
    """ONNX Runtime's own name for each provider, such as `WebGpuExecutionProvider` for `webgpu`."""
    options: dict[str, str]
    """These are the user's options, as the plugin spells their keys."""
    registry: Registry
    """This has the plugin's providers alone, and no ceiling, which is the runtime's to set."""


def is_library(path: Path) -> bool:
    return bool(_LIBRARY_NAME.fullmatch(path.name))


def registration_name(library: Path) -> str:
    """Some plugins call their provider by the name under which their library is registered."""
    return library.name.partition(".")[0].removeprefix("lib").removeprefix("onnxruntime_providers_") or "plugin"


def installed_library(provider: str, python: Path | None = None) -> Path | None:
    """Returns the library of the installed plugin wheel that is named after this provider."""
    found = installed.run_probe(_PROBE, python, f"cannot import the {provider} plugin", "find", provider)
    return Path(found) if found else None


def shipped() -> Iterator[Registry]:
    for file in sorted((files("opgap.registry") / "snapshots" / SHIPPED_FOLDER).iterdir(), key=lambda one: one.name):
        yield snapshot.read_shipped(f"{SHIPPED_FOLDER}/{file.name.removesuffix('.json')}")


def read(library: Path, options: Options) -> Registry:
    """The plugin's providers, beside the CPU provider of the installed runtime."""
    runtime = installed.read([CPU])
    plugin = load(library, options).registry
    return replace(joined(plugin, runtime), source=f"{plugin.source} on {runtime.source}")


def read_installed(wanted: Sequence[str] | None, options: Options) -> Registry:
    """The installed runtime's providers. One that it lacks is looked for among the plugin wheels, if it is `wanted`."""
    try:
        return installed.read(wanted)
    except MissingProviderError:
        libraries = {name: library for name in wanted or () if name != CPU and (library := installed_library(name))}
        if not libraries:
            raise
    registry = installed.read([name for name in wanted or () if name not in libraries])
    for library in libraries.values():
        plugin = load(library, options).registry
        notes = [
            f"The kernels of {name} are those of its plugin {version}." for name, version in plugin.plugins.items()
        ]
        registry = joined(registry, replace(plugin, notes=(*notes, *plugin.notes)))
    return registry


def joined(first: Registry, second: Registry) -> Registry:
    """Joins a runtime's registry and a plugin's, in either order. The runtime sets the ceiling and the release."""
    runtime = second if first.plugins and not second.plugins else first
    return replace(
        runtime,
        providers=(*first.providers, *second.providers),
        kernels=(*first.kernels, *second.kernels),
        unresolved=(*first.unresolved, *second.unresolved),
        notes=(*first.notes, *second.notes),
        options=(*first.options, *second.options),
        inactive=(*first.inactive, *second.inactive),
        plugins={**first.plugins, **second.plugins},
    )


def load(library: Path, options: Options, python: Path | None = None) -> Plugin:
    """Runs the library in a child process, and reads the kernels that a session with these options would have."""
    note_input(library)
    if not library.is_file():
        raise OpgapError(f"{library}: no such file")
    known = _webgpu_options(library)
    given = _spelled(options, known)
    switches = [option for option in known if option.values]
    option_sets = [
        given | {option.key: value for option, value in zip(switches, values, strict=True)}
        for values in product(*(option.values for option in switches))
    ]
    hint = f"; {_SOFTWARE_HINT}" if known else ""
    described = _describe(library, option_sets, python, hint)
    if not described:
        raise OpgapError(f"{library} holds no provider")
    usable = {provider_name(one["name"]): one for one in described if "registries" in one}
    if not usable:
        raise NoDeviceError(f"{library} finds no device on this machine, so its kernels are unknown{hint}")
    if CPU in usable:
        raise OpgapError(f"{library} calls its provider {CPU}, which is the runtime's own")
    unresolved = [
        Unresolved(provider_name(one["name"]), f"{one['name']} finds no device on this machine")
        for one in described
        if "registries" not in one
    ]
    kernels: list[Registration] = []
    declared: list[Option] = []
    notes = []
    for provider, one in usable.items():
        own = [replace(option, provider=provider) for option in known] or [Option(provider, key) for key in given]
        declared += [replace(option, value=given.get(option.key, option.value)) for option in own]
        kernels += _kernels(provider, one["registries"], switches, option_sets)
        if one["compiles"]:
            why = f"{provider} compiles subgraphs, so only running it tells which nodes it takes without a kernel"
            unresolved.append(Unresolved(provider, why))
        elif not any(one["registries"]):
            notes.append(f"{provider} has no kernels and compiles no subgraphs, so it takes no node.")
    versions = {provider: one["version"] for provider, one in usable.items()}
    registry = Registry(
        str(library), tuple(usable), (), {}, tuple(unresolved), tuple(notes), options=tuple(declared), plugins=versions
    )
    ort_names = {provider: one["name"] for provider, one in usable.items()}
    return Plugin(library.absolute(), ort_names, given, with_kernels(registry, kernels))


def _describe(library: Path, option_sets: Sequence[Options], python: Path | None, hint: str) -> Any:
    arguments = f"cannot load {library}", "host", str(library.absolute()), registration_name(library)
    try:
        return installed.run_probe(_PROBE, python, *arguments, json.dumps(option_sets))
    except OpgapError as error:
        if "Failed to get a WebGPU adapter" in str(error):
            raise NoDeviceError(
                f"{library} finds no adapter on this machine, so its kernels are unknown{hint}"
            ) from error
        # Only the runtime can load a library such as its own CUDA provider's, and its listing takes no options.
        if not any(option_sets) and not isinstance(error.__cause__, TimeoutExpired):
            with suppress(OpgapError):
                return installed.run_probe(_PROBE, python, arguments[0], "list", *arguments[2:])
        raise


def _webgpu_options(library: Path) -> list[Option]:
    """WebGPU ignores a key that it does not know, but its library spells out those that it does. Another gives none."""
    with library.open("rb") as file:
        keys = {key.decode() for line in file for key in _WEBGPU_KEY.findall(line)}
    switches = [option for option in _WEBGPU_SWITCHES if option.key in keys]
    return [*switches, *(Option(WEBGPU, key) for key in sorted(keys - {option.key for option in switches}))]


def _spelled(options: Options, known: Sequence[Option]) -> dict[str, str]:
    """A session's configuration spells `enableInt64` as `ep.webgpuexecutionprovider.enableInt64`."""
    by_key, spelled = {option.key: option for option in known}, {}
    for key, value in options.items():
        short = re.sub(r"^ep\.\w+\.", "", key)
        option = by_key[choose("option", short, by_key)] if known else Option("", short)
        if not isinstance(value, str) or (option.values and value not in option.values):
            raise OpgapError(f"the option {option.key} is {' or '.join(option.values) or 'a string'}, not {value!r}")
        spelled[option.key] = value
    return spelled


def _kernels(
    provider: str, registries: Sequence[Any], switches: Sequence[Option], option_sets: Sequence[Options]
) -> Iterator[Registration]:
    """A kernel needs the settings that all the registries which have it share."""
    settings: dict[tuple[Registration, CpuMemory | None], list[frozenset[Setting]]] = defaultdict(list)
    for listed, options in zip(registries, option_sets, strict=True):
        chosen = [replace(option, provider=provider, value=options[option.key]) for option in switches]
        for item in listed:
            kernel = _registration(provider, item)
            settings[kernel, kernel.cpu_memory].append(settings_of(chosen, provider))
    for (kernel, _), each in settings.items():
        yield replace(kernel, needs=frozenset.intersection(*each))


def _registration(provider: str, item: dict[str, Any]) -> Registration:
    """The C API gives element types by their numbers, and the runtime's listing by their names."""
    if "elements" not in item:
        return installed.registration(provider, item)
    types = {name: list(map(_tensor_type, numbers)) for name, numbers in item["elements"].items()}
    memory = CpuMemory(frozenset(item["cpu_inputs"]), frozenset(item["cpu_outputs"]))
    return replace(installed.registration(provider, item | {"types": types}), cpu_memory=memory)


def _tensor_type(number: int) -> str:
    known = dtypes.BY_C_API_NUMBER.get(number)
    return known.tensor if known else f"tensor(type {number})"
