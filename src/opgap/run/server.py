"""This is the child's side of `opgap run`. A stock session may crash or ruin the GPU, so each has its own process."""

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from opgap import runtime
from opgap.conformance.isolation.child import CPU, Message, bytes_of, ort_value
from opgap.conformance.isolation.process import brief_error
from opgap.conformance.targets.ort import from_bytes, to_bytes
from opgap.errors import OpgapError
from opgap.opinfo.core.values import Array
from opgap.registry.sources import SourceName
from opgap.run.outputs import Outputs
from opgap.run.results import OperatorTime
from opgap.runtime import cuda

_WARM_UP_RUNS = 3
"""A CUDA graph is captured in the third run."""
_PROFILED_RUNS = 5
_ERRORS = 3
_CONTROL_FLOW = ("If", "Loop", "Scan")
"""The time of such a node includes that of its subgraph's nodes, which are listed too."""


@dataclass(frozen=True)
class Job:
    session: Literal["stock", "closed", "cpu"]
    model: Path
    feeds: Mapping[str, Array]
    options: Mapping[str, str]
    replace: tuple[str, ...]
    source: SourceName
    seconds: float


class Server:
    def __init__(self, is_profiling: bool) -> None:
        if is_profiling:
            os.environ["CUDA_LAUNCH_BLOCKING"] = "1"  # Otherwise a node's time would be that of queueing its kernels.
        if not find_spec("onnxruntime"):
            raise OpgapError("opgap run needs ONNX Runtime; install onnxruntime-gpu")
        import onnxruntime

        from opgap.runtime import wheel

        onnxruntime.set_default_logger_severity(_ERRORS)
        wheel.require_provider()
        self._ort, self._wheel, self.name = onnxruntime, wheel, wheel.NAME

    def answer(self, request: Message) -> Message:
        """The request has a `job`, and the name of the `task` to do with it."""
        try:
            reply: Message = getattr(self, request["task"])(request["job"])
        except OpgapError as error:
            return {"unavailable": str(error)}
        except Exception as error:
            return {"error": brief_error(str(error))}
        return reply

    def outputs(self, job: Job) -> Message:
        """TF32 is off here, since it would turn a difference in the last digit into one in the third."""
        session = self._session(job, {"use_tf32": "0", "enable_cuda_graph": "0"})
        runs = [self._run(session, job.feeds) for _ in range(2)]
        return {"runs_of_outputs": runs, "gaps": getattr(session, "gaps", None)}

    def timing(self, job: Job) -> Message:
        run = self._runner(self._session(job, {}), job)
        for _ in range(_WARM_UP_RUNS):
            run()
        times: list[float] = []
        end = time.perf_counter() + job.seconds
        while len(times) < _WARM_UP_RUNS or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return {"milliseconds": 1e3 * statistics.median(times), "runs": len(times), "gpu": cuda.gpu_name(_gpu(job))}

    def profile(self, job: Job) -> Message:
        with tempfile.TemporaryDirectory() as folder:
            session = self._session(job, {"enable_cuda_graph": "0"}, Path(folder, "profile"))
            run = self._runner(session, job)
            for _ in range(1 + _PROFILED_RUNS):
                run()
            events = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
        return {"operators": _by_operator(events)}

    def _session(self, job: Job, fixed: Mapping[str, str], profile: Path | None = None) -> Any:
        options = self._ort.SessionOptions()
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        if job.session == "cpu":
            return self._ort.InferenceSession(job.model, options, [CPU])
        providers = [(cuda.PROVIDER, {**job.options, **fixed})]
        if job.session == "closed":
            return runtime.session(job.model, options, providers, replace=job.replace, source=job.source)
        session = self._ort.InferenceSession(job.model, options, providers, enable_fallback=0)
        self._wheel.require_started(session)
        return session

    def _run(self, session: Any, feeds: Mapping[str, Array]) -> Outputs:
        names = [one.name for one in session.get_outputs() if one.type.startswith(("tensor(", "seq(tensor("))]
        if _is_numeric(session):
            values = session.run_with_ort_values(names, self._ort_values(feeds))
            return {name: [from_bytes(bytes_of(one))] for name, one in zip(names, values, strict=True)}  # type: ignore[list-item]
        results = dict(zip((one.name for one in session.get_outputs()), session.run(None, feeds), strict=True))
        return {name: results[name] if isinstance(results[name], list) else [results[name]] for name in names}

    def _ort_values(self, feeds: Mapping[str, Array]) -> dict[str, Any]:
        return {name: ort_value(self._ort, *to_bytes(array)) for name, array in feeds.items()}

    def _runner(self, session: Any, job: Job) -> Callable[[], object]:
        """Inputs and outputs stay on the device, unless the model has some that IO binding does not take."""
        if not _is_numeric(session):
            return lambda: session.run(None, job.feeds)
        binding, values = session.io_binding(), self._ort_values(job.feeds)
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)  # This copies the value to where its nodes want it.
        for output in session.get_outputs():
            binding.bind_output(output.name, cuda.DEVICE, _gpu(job))
        binding.synchronize_inputs()
        return lambda: (session.run_with_iobinding(binding), binding.synchronize_outputs(), values)


def _gpu(job: Job) -> int:
    return int(job.options.get("device_id", 0))


def _is_numeric(session: Any) -> bool:
    types = [one.type for one in (*session.get_inputs(), *session.get_outputs())]
    return all(one.startswith("tensor(") and one != "tensor(string)" for one in types)


def _by_operator(events: list[dict[str, Any]]) -> list[OperatorTime]:
    """The first run is left out, since it compiles and allocates."""
    starts = sorted(one["ts"] for one in events if one["name"] == "model_run")
    times: dict[tuple[str, bool], list[dict[str, Any]]] = defaultdict(list)
    for one in events:
        if (
            one["name"].endswith("_kernel_time")
            and one["ts"] >= starts[1]
            and one["args"]["op_name"] not in _CONTROL_FLOW
        ):
            times[one["args"]["op_name"], one["args"]["provider"] != cuda.PROVIDER].append(one)
    return [
        OperatorTime(
            *key, len({one["name"] for one in found}), sum(one["dur"] for one in found) / 1e3 / len(starts[1:])
        )
        for key, found in times.items()
    ]
