"""Every operator of the provider: the modules of ops/, the device functions, and a user's own folder of those."""

import importlib
import os
import pkgutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from opgap.kernels import functions, ops
from opgap.kernels.call import Operator
from opgap.kernels.functions import DeviceFunction
from opgap.kernels.ops import applied

FOLDER_VARIABLE = "OPGAP_KERNELS"
"""It holds the user's folder, so that child processes have the same kernels."""


@cache
def device_functions() -> Mapping[str, DeviceFunction]:
    """By operator. A user's own replaces a shipped one."""
    folders = [functions.SHIPPED, *map(Path, filter(None, [os.environ.get(FOLDER_VARIABLE)]))]
    return {one.op: one for folder in folders for one in map(functions.read, functions.files_in(folder))}


@cache
def operators() -> Mapping[str, Operator]:
    found: dict[str, Operator] = {}
    for module in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
        found |= getattr(importlib.import_module(module.name), "OPERATORS", {})
    found |= {op: applied.operator(function) for op, function in device_functions().items()}
    return dict(sorted(found.items()))
