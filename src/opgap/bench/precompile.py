"""Compiles on every core before anything is timed. An error here is left for the measurement to report."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec

from opgap.bench import buffers, runners, workloads
from opgap.bench.runners.runner import Runner
from opgap.children import Child, python_environment
from opgap.kernels import device
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.workloads import Workload

# A worker holds a workload and its temporaries; threads and processes work at the same time.
_BYTES_PER_WORKER = 5 * 2**30
_WORKLOADS_PER_PROCESS = 2
_WORKER = f"import sys; from {__name__} import work; work(int(sys.argv[1]), sys.argv[2:])"


def in_threads(present: Collection[Runner], selected: Sequence[Workload]) -> None:
    """Compiles for the runners that use NVRTC, which releases the GIL. Meanwhile the others make a slow first call."""
    cuda, compiling = device.cupy().cuda, [runner for runner in present if runner.uses_nvrtc]
    gpu, warm_up = cuda.runtime.getDevice(), opinfo_of("Resize").host_workload
    assert warm_up

    def compile_one(workload: Workload) -> None:
        with device.on_gpu(gpu):
            for runner in compiling:
                _run_once(runner, workload)

    with ThreadPoolExecutor(max(_workers(), 1)) as pool:
        pool.map(compile_one, selected)
        for runner in present:
            if not runner.uses_nvrtc:
                _run_once(runner, warm_up)
    cuda.runtime.deviceSynchronize()
    device.cupy().get_default_memory_pool().free_all_blocks()


@contextmanager
def in_processes(wanted: Collection[str], selected: Sequence[Workload]) -> Iterator[None]:
    """Fills torch.compile's disk cache while the block runs, and waits for that to finish."""
    count = min(_workers(), len(selected) // _WORKLOADS_PER_PROCESS)
    if "compile" not in wanted or count < 2 or not find_spec("torch"):
        count = 0
    command = [sys.executable, "-P", "-c", _WORKER, str(device.cupy().cuda.runtime.getDevice())]
    with ExitStack() as stack:
        processes = []
        for number in range(count):
            share = [workload.name for workload in selected[number::count]]
            process = Child(
                command + share, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=python_environment()
            )
            processes.append(stack.enter_context(process))
        yield
        for process in processes:
            process.wait()


def work(gpu: int, names: Collection[str]) -> None:
    """This is what each of those processes runs."""
    with device.on_gpu(gpu), device.cupy().cuda.Stream(), ExitStack() as stack:
        present, _ = runners.start(["compile"], stack, required=True)
        for workload in workloads.select():
            if workload.name in names:
                _run_once(present["compile"], workload)


def _workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(device.cupy().cuda.Device().mem_info[0]) // _BYTES_PER_WORKER)


def _run_once(runner: Runner, workload: Workload) -> None:
    with suppress(Exception):
        (call,) = runner.calls(workload, buffers.allocate(workload))
        call()
        device.cupy().cuda.get_current_stream().synchronize()
