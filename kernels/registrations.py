"""Lists what the CuPy provider claims to run, in the model that the audit uses for any provider."""

from functools import cache

from opgap.kernels.catalog import operators
from opgap.kernels.operators import registrations_of
from opgap.registry.model import Registration

__all__ = ["registrations"]


@cache
def registrations() -> tuple[Registration, ...]:
    """Return one registration for each operator and schema version. This needs neither CuPy nor a GPU."""
    every = operators().values()
    return tuple(kernel for one in every for kernel in registrations_of(one.op, one.ranges, one.host_inputs))
