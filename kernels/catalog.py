"""Finds the provider's operators: those that ops/ declares, the device functions, and a user's own folder of those."""

import os
import pkgutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from opgap.declarations import declared_in
from opgap.kernels import functions, ops
from opgap.kernels.functions import DeviceFunction
from opgap.kernels.operators import Operator, registrations_of
from opgap.kernels.ops.elementwise.device_function import operator_of

FOLDER_VARIABLE = "OPGAP_KERNELS"
"""This environment variable holds the user's folder, so that child processes have the same kernels."""


@cache
def device_functions() -> Mapping[str, DeviceFunction]:
    """Return the function of each operator that has one. A user's own replaces a shipped one."""
    folders = [functions.SHIPPED, *map(Path, filter(None, [os.environ.get(FOLDER_VARIABLE)]))]
    return {one.op: one for folder in folders for one in map(functions.read, functions.files_in(folder))}


@cache
def operators() -> Mapping[str, Operator]:
    families = pkgutil.iter_modules(ops.__path__, f"{ops.__name__}.")
    declared = [one for family in families for listed in declared_in(family.name, "OPERATORS") for one in listed]
    found = {one.op: one for one in (*declared, *map(operator_of, device_functions().values()))}
    return dict(sorted(found.items()))


def writable_versions() -> dict[str, tuple[int, ...]]:
    """Return the operators for which `register` writes a whole kernel, with their schema versions."""
    backed = (one for one in operators().values() if one.backing)
    return {one.op: tuple(kernel.since for kernel in registrations_of(one.op, one.ranges)) for one in backed}
