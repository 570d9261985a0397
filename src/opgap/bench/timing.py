"""Measures the GPU's time for a call, from batches of calls that are all queued before the first one starts."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from opgap.bench import buffers
from opgap.kernels import device
from opgap.opinfo.core.workloads import Tensor

Call = Callable[[], Any]

_BATCHES = 5
_BATCH_MICROSECONDS = 4000
_FEWEST_CALLS, _MOST_CALLS = 3, 100
_COPY_BYTES = 2**31
_HOST_CALLS = 200


@dataclass(frozen=True)
class Batch:
    microseconds: float
    """This is the GPU's time for one call."""
    host_seconds: float
    """This is the host's time to queue one call."""
    queued: bool
    """This is true if the host had queued every call before the GPU began."""


def gpu_time(calls: Sequence[Call], launch: float) -> Batch:
    """Returns the median batch, less `launch` microseconds a call. The calls do one job, each on its own memory."""
    # A runner that allocates its output would get the same memory again and again, if the results were dropped.
    turns, results = cycle(calls), deque[object](maxlen=len(calls))

    def call() -> None:
        results.append(next(turns)())

    for _ in range(len(calls) + 1):  # After these, no allocator has to ask the driver for memory.
        call()
    trial = _batch(call, _FEWEST_CALLS, 0)
    count = min(max(round(_BATCH_MICROSECONDS / trial.microseconds), _FEWEST_CALLS), _MOST_CALLS)
    head_start = 2 * trial.host_seconds * (count + 1) + 1e-3
    batches = [_batch(call, count, head_start) for _ in range(_BATCHES)]
    gapless = [batch for batch in batches if batch.queued] or batches
    median = sorted(gapless, key=lambda batch: batch.microseconds)[len(gapless) // 2]
    return replace(median, microseconds=median.microseconds - launch)


def copy_bandwidth(launch: float) -> float:
    """Returns the bytes that a large copy reads and writes in a second."""
    cupy = device.cupy()
    size = min(_COPY_BYTES, cupy.cuda.Device().mem_info[0] // 2**22 * 2**20)
    source = buffers.filled(Tensor("uint8", (size,), 0, 255))
    return 2e6 * size / gpu_time([partial(cupy.copyto, cupy.empty_like(source), source)], launch).microseconds


def empty_kernel_microseconds() -> float:
    """Measures the GPU's pause between two queued kernels, which a profiler also leaves out of a kernel's time."""
    return gpu_time([partial(_kernel("idle"), (1,), (1,), ())], 0).microseconds


def host_microseconds(call: Call) -> float:
    """Returns the median time that the host spends in a warm call."""
    taken = []
    for _ in range(_BATCHES):
        device.cupy().cuda.get_current_stream().synchronize()
        start = time.perf_counter()
        for _ in range(_HOST_CALLS):
            call()
        taken.append(time.perf_counter() - start)
    return 1e6 * statistics.median(taken) / _HOST_CALLS


def _batch(call: Call, count: int, head_start: float) -> Batch:
    cuda = device.cupy().cuda
    start, end = cuda.Event(), cuda.Event()
    _kernel("hold")((1,), (1,), (np.uint64(head_start * 1e9),))
    began = time.perf_counter()
    call()  # This call is not timed, so that the batch inherits as many dirty cache lines as it leaves.
    start.record()
    for _ in range(count):
        call()
    end.record()
    host_seconds, queued = time.perf_counter() - began, not start.done
    end.synchronize()
    return Batch(1000 * cuda.get_elapsed_time(start, end) / count, host_seconds / (count + 1), queued)


@cache
def _kernel(name: str) -> Any:
    return device.cupy().RawKernel(Path(__file__).with_name("hold.cu").read_text(encoding="utf-8"), name)
