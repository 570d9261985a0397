"""The workloads of the set `operators`. A module here declares `WORKLOADS`; nothing else needs to list it."""

import importlib
import pkgutil

from opgap.bench.nodes import Workload


def declared() -> tuple[Workload, ...]:
    modules = (importlib.import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    return tuple(workload for module in modules for workload in module.WORKLOADS)
