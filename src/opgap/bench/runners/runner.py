"""This is what the benchmark asks of opgap and of each peer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opgap.bench.buffers import Buffers
from opgap.bench.timing import Call
from opgap.kernels import UnsupportedError
from opgap.kernels.device import DeviceArray
from opgap.opinfo.core.workloads import Formula, Workload


@dataclass(frozen=True)
class Runner:
    library: str
    version: str
    calls: Callable[[Workload, Sequence[Buffers]], list[Call]]
    """This gives one call for each copy of the data, or raises `UnsupportedError` if the runner has no kernel."""
    output_bytes: Callable[[Any, Buffers], DeviceArray] = lambda _result, buffers: buffers.outputs[0]
    """This finds the bytes of the first output, given what a call returned."""
    uses_nvrtc: bool = False


def expression(workload: Workload, library: Any, cast: Callable[[Any, str], Any]) -> Formula:
    if workload.expression is None:
        raise UnsupportedError("it has no such operator")
    return workload.expression(library, cast)
