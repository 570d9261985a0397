"""Opens any source of registries by the name that a user gives it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opgap.errors import OpgapError
from opgap.registry import plugins, shipped, snapshot, table
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.registry.model import Registry, select_providers
from opgap.registry.options import Options, configure
from opgap.tree import ENCODING, read_file

SourceName = str | os.PathLike[str] | None


def is_checkout(source: SourceName) -> bool:
    """A folder does not shadow a release or `installed`."""
    name = "" if source is None else os.fspath(source)
    return bool(name) and Path(name).is_dir() and not _is_reserved(name)


def open_checkout(source: SourceName, flags: Flags | None = None) -> Checkout | None:
    """The checkout that `source` names, if it names one."""
    return Checkout(Path(source), flags) if source and is_checkout(source) else None


def library_of(source: SourceName) -> Path | None:
    """The plugin's library that `source` names, if it names one."""
    path = Path(source or "")
    return path if plugins.is_library(path) and not path.is_dir() else None


def _is_reserved(name: str) -> bool:
    return bool(shipped.release_for(name)) or name.lower() == "installed"


def read(
    source: SourceName | Checkout,
    providers: Sequence[str] | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> Registry:
    """The registry of `providers`, by their short names, or of all that the source has."""
    return configure(_read(source, providers, flags, options or {}), options)


def _read(
    source: SourceName | Checkout, providers: Sequence[str] | None, flags: Flags | None, options: Options
) -> Registry:
    if isinstance(source, Checkout):
        return source.registry(providers)
    if checkout := open_checkout(source, flags):
        return checkout.registry(providers)
    releases = shipped.releases()
    name = releases[-1] if source is None else os.fspath(source)
    path = Path(name)
    by_name = _is_reserved(name)
    if not name:
        raise OpgapError("the name of the source is empty")
    if not by_name and not path.is_file():
        if re.fullmatch(r"\d+(\.\d+)+", name):
            have = f"it has {shipped.minor(releases[0])} to {shipped.minor(releases[-1])}"
            raise OpgapError(
                f"no snapshot of release {name} ships with opgap; {have}. If {name} exists, give its checkout, or "
                "install it and give `installed`"
            )
        raise OpgapError(f"{name}: no such file or folder")
    if flags:
        raise OpgapError(f"build flags apply to a checkout, and {name} is not one")
    if name.lower() == "installed":
        return plugins.read_installed(providers, options)
    if by_name:
        registry = _read_shipped(name, providers)
    else:
        registry = plugins.read(path, options) if plugins.is_library(path) else _read_file(path)
    names = select_providers(registry.providers, providers, name)
    return replace(
        registry,
        providers=names,
        notes=registry.notes_on(names),
        kernels=tuple(kernel for kernel in registry.kernels if kernel.provider in names),
        unresolved=tuple(item for item in registry.unresolved if providers is None or item.provider in names),
        options=tuple(option for option in registry.options if option.provider in names),
        inactive=tuple(kernel for kernel in registry.inactive if kernel.provider in names),
        plugins={provider: version for provider, version in registry.plugins.items() if provider in names},
    )


def _read_shipped(name: str, providers: Sequence[str] | None) -> Registry:
    """The newest release comes with the newest plugins. They are read only if the wheel lacks a wanted provider."""
    release = shipped.release_for(name)
    assert release
    registry = shipped.read(release)
    if name not in (release, shipped.minor(release)):
        note = f"opgap has no record of release {name} itself, and takes the kernels of {release}."
        registry = replace(registry, notes=(note, *registry.notes))
    if release == shipped.releases()[-1] and not (providers and set(providers) <= set(registry.providers)):
        for plugin in plugins.shipped():
            registry = plugins.joined(registry, plugin)
    return registry


def _read_file(path: Path) -> Registry:
    if path.suffix.lower() not in (".json", ".md"):
        expected = "a checkout, an OperatorKernels.md, a .json snapshot or a plugin's library"
        raise OpgapError(f"{path} is not a source: expected {expected}")
    if path.suffix.lower() == ".json":
        return snapshot.read(str(path), read_file(path))
    return table.read(str(path), read_file(path).decode(ENCODING))
