"""Every operator of the provider: the modules of ops/, the device functions, and a user's own folder of those."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from opgap.declarations import declared_in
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
    found = {op: one for table in declared_in(ops.__name__, "OPERATORS") for op, one in table.items()}
    found |= {op: applied.operator(function) for op, function in device_functions().items()}
    return dict(sorted(found.items()))
