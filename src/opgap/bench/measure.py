"""Checks, then times, each workload on each runner."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack

from opgap import __version__
from opgap.bench import buffers, precompile, runners, timing, workloads
from opgap.bench.buffers import Buffers
from opgap.bench.results import OPGAP, Report, Row, Status, Timing
from opgap.bench.runners import own
from opgap.bench.runners.runner import Runner
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, UnsupportedError, device
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.spot_checks import spot_check
from opgap.opinfo.core.workloads import SpotCheck, Workload

_REASON_LENGTH = 200


def bench(
    ops: Iterable[str] = (),
    *,
    sets: Iterable[str] = (),
    names: Iterable[str] = (),
    peers: Iterable[str] | None = None,
    progress: Callable[[str], None] = lambda _message: None,
) -> Report:
    """Time opgap's kernels on the current GPU, beside the memory floor and their peers, after checking each result.

    `ops`, `sets` ("standard", "varied", "networks", "operators") and `names` narrow the workloads; a name matches those
    that have all its words. `peers` are among "ort", "torch", "compile" and "cupy"; None means whichever are
    installed. `progress` is told of each step.

    Raises `OpgapError` for an unknown name or a requested peer that cannot run, and `UnavailableError` without
    CuPy or a GPU. A wrong result raises nothing: see `Report.failed`.
    """
    selected = workloads.select(ops, sets, names)
    wanted = runners.named(peers)
    cupy = device.cupy()
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    with ExitStack() as stack:
        stack.enter_context(cupy.cuda.Stream())
        progress("loading the libraries and compiling")
        with precompile.in_processes(wanted, selected):
            present, absent = runners.start(wanted, stack, required=peers is not None)
            precompile.in_threads(present.values(), selected)
        launch = timing.empty_kernel_microseconds()
        bandwidth = timing.copy_bandwidth(launch)
        rows = []
        for number, workload in enumerate(selected, 1):
            progress(f"{number}/{len(selected)} {workload.name}")
            moved, timings = workload.traffic(workload), _timings(workload, present, card["l2CacheSize"], launch)
            rows.append(Row(workload.name, workload.op, workload.set, moved, 1e6 * moved / bandwidth, timings))
        host = _host_times({row.op for row in rows if row.timings[OPGAP].status is Status.TIMED})
    cuda = cupy.cuda.runtime.runtimeGetVersion()
    versions = {OPGAP: __version__, "CUDA": f"{cuda // 1000}.{cuda % 1000 // 10}"}
    versions |= {runner.library: runner.version for runner in present.values()}
    return Report(card["name"].decode(), versions, bandwidth, launch, tuple(present), absent, tuple(rows), host)


def _timings(workload: Workload, present: Mapping[str, Runner], cache_bytes: int, launch: float) -> dict[str, Timing]:
    device.cupy().get_default_memory_pool().free_all_blocks()  # The peers have allocators of their own.
    copies, check = buffers.allocate(workload, cache_bytes), spot_check(workload)
    return {
        name: _timing(workload, runner, copies, check, launch, peer=name != OPGAP) for name, runner in present.items()
    }


def _timing(
    workload: Workload, runner: Runner, copies: Sequence[Buffers], check: SpotCheck, launch: float, *, peer: bool
) -> Timing:
    try:
        calls = runner.calls(workload, copies)
        copies[0].outputs[0].fill(buffers.POISON)
        output = runner.output_bytes(calls[0](), copies[0])
        if output.size != workload.output.nbytes:
            return Timing(Status.DIFFERS, reason=f"{output.size} bytes of output, expected {workload.output.nbytes}")
        actual = buffers.read(output, workload.output, check.positions)
        if wrong := check.mismatch(actual, workload.output.shape, peer=peer):
            return Timing(Status.DIFFERS, reason=wrong)
        batch = timing.gpu_time(calls, launch)
    except UnavailableError:
        raise
    except UnsupportedError as error:
        return Timing(Status.UNSUPPORTED, reason=_brief(str(error)))
    except Exception as error:  # Whatever a runner throws costs one cell, not the report.
        _require_working_gpu(workload, runner.library if peer else OPGAP)
        return Timing(Status.ERROR, reason=_brief(f"{type(error).__name__}: {error}"))
    caveat = None if batch.queued else "the call waits for the GPU, so its time includes gaps left by the host"
    return Timing(Status.TIMED, batch.microseconds, caveat)


def _require_working_gpu(workload: Workload, library: str) -> None:
    """After a bad memory access, every CUDA call of the process fails."""
    try:
        device.cupy().cuda.get_current_stream().synchronize()
    except RuntimeError as error:
        culprit = f"{library} on {workload.name}"
        raise OpgapError(f"the GPU faulted under {culprit} ({error}); leave it out with --peer or --name") from error


def _host_times(ops: set[str]) -> dict[str, float]:
    return {
        op: timing.host_microseconds(own.call(small, buffers.allocate(small)[0], allocating=True))
        for op in sorted(ops)
        if (small := opinfo_of(op).host_workload)
    }


def _brief(message: str) -> str:
    line = " ".join(message.split())
    return line if len(line) <= _REASON_LENGTH else f"{line[:_REASON_LENGTH]}..."
