"""What the benchmark asks of opgap and of each peer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opgap.bench.buffers import Buffers
from opgap.bench.nodes import Workload
from opgap.bench.timing import Call
from opgap.kernels.device import DeviceArray


@dataclass(frozen=True)
class Runner:
    library: str
    version: str
    calls: Callable[[Workload, Sequence[Buffers]], list[Call]]
    """One call for each copy of the data. Raises `UnsupportedError` for a workload that it has no kernel for."""
    octets: Callable[[Any, Buffers], DeviceArray] = lambda _result, buffers: buffers.output
    """The bytes of a call's output, given what the call returned."""
    uses_nvrtc: bool = False
