"""Finds the records, so that no list has to name them."""

from functools import cache

from opgap.declarations import declared_in
from opgap.kernels.catalog import device_functions
from opgap.opinfo.core.record import OpInfo


@cache
def _declared() -> dict[str, OpInfo]:
    return {info.op: info for family in declared_in("opgap.opinfo", "OPINFOS") for info in family}


def opinfo_of(op: str) -> OpInfo:
    """A device function needs no record of its own, as its samples and workloads follow from its schema."""
    if op not in device_functions():
        return _declared().get(op) or OpInfo(op)
    # That module uses the oracle, which imports this one.
    from opgap.opinfo.device_functions import function_opinfo

    return function_opinfo(_declared().get(op), device_functions()[op])


def all_opinfos() -> list[OpInfo]:
    """Returns the record of each operator that has one, by operator name."""
    return [opinfo_of(op) for op in sorted({*_declared(), *device_functions()})]
