"""Opens any source of registries by the name that a user gives it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opgap.errors import OpgapError
from opgap.registry import installed, snapshot, table
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.registry.model import Registry, select_providers
from opgap.registry.options import Options, configure
from opgap.tree import ENCODING, read_file

SourceName = str | os.PathLike[str] | None


def open_checkout(source: SourceName, flags: Flags | None = None) -> Checkout | None:
    """The checkout that `source` names, if it names one. A folder does not shadow a release or `installed`."""
    name = "" if source is None else os.fspath(source)
    return Checkout(Path(name), flags) if name and Path(name).is_dir() and not _is_reserved(name) else None


def _is_reserved(name: str) -> bool:
    return name in snapshot.shipped_releases() or name.lower() == "installed"


def read(
    source: SourceName | Checkout,
    providers: Sequence[str] | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> Registry:
    """The registry of `providers`, by their short names, or of all that the source has."""
    return configure(_read(source, providers, flags), options)


def _read(source: SourceName | Checkout, providers: Sequence[str] | None, flags: Flags | None) -> Registry:
    if isinstance(source, Checkout):
        return source.registry(providers)
    if checkout := open_checkout(source, flags):
        return checkout.registry(providers)
    releases = snapshot.shipped_releases()
    name = releases[-1] if source is None else os.fspath(source)
    path = Path(name)
    by_name = _is_reserved(name)
    if not name:
        raise OpgapError("the name of the source is empty")
    if not by_name and not path.is_file():
        if re.fullmatch(r"\d+(\.\d+)+", name):
            raise OpgapError(f"no snapshot of release {name} ships with opgap; it has {', '.join(releases)}")
        raise OpgapError(f"{name}: no such file or folder")
    if flags:
        raise OpgapError(f"build flags apply to a checkout, and {name} is not one")
    if name.lower() == "installed":
        return installed.read(providers)
    registry = snapshot.read_shipped(name) if by_name else _read_file(path)
    names = select_providers(registry.providers, providers, name)
    kernels = tuple(kernel for kernel in registry.kernels if kernel.provider in names)
    unresolved = tuple(item for item in registry.unresolved if providers is None or item.provider in names)
    options = tuple(option for option in registry.options if option.provider in names)
    inactive = tuple(kernel for kernel in registry.inactive if kernel.provider in names)
    return replace(
        registry, providers=names, kernels=kernels, unresolved=unresolved, options=options, inactive=inactive
    )


def _read_file(path: Path) -> Registry:
    if path.suffix.lower() not in (".json", ".md"):
        raise OpgapError(f"{path} is not a source: expected a checkout, an OperatorKernels.md or a .json snapshot")
    if path.suffix.lower() == ".json":
        return snapshot.read(str(path), read_file(path))
    return table.read(str(path), read_file(path).decode(ENCODING))
