"""Collects what the modules of a package declare, so that adding one touches no list."""

import importlib
import pkgutil
from typing import Any


def declared_in(package: str, name: str) -> list[Any]:
    """Return the value of `name` in each module that has one, in the order of the modules' names."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(module.name) for module in found]
    return [getattr(module, name) for module in modules if hasattr(module, name)]
