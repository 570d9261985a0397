"""Starts the sessions of `opgap run`, one after another so that they do not disturb each other's times."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import replace as replaced
from pathlib import Path

from opgap.audit.models import files
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import LostError, Process
from opgap.errors import OpgapError, choose
from opgap.kernels.catalog import operators
from opgap.outputs import note_input
from opgap.registry import dtypes
from opgap.registry.sources import SourceName
from opgap.run import inputs as model_inputs
from opgap.run import outputs
from opgap.run.results import Agreement, Comparison, Side
from opgap.run.server import Job, Server

_SECONDS_FOR_A_TASK = 1800


def run(
    model: str | os.PathLike[str],
    *,
    inputs: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    replace: Collection[str] = (),
    options: Mapping[str, str] | None = None,
    source: SourceName = None,
    seconds: float = 2,
    progress: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Run a model as stock and through `opgap.runtime.session`. Each is timed for about `seconds`.

    `inputs` is an .npz file or a folder of input_N.pb; `dims` has the lengths of dynamic axes for made-up inputs.
    `options` are the CUDA provider's. Raises `OpgapError` if the model does not run even with its gaps closed.
    """
    path = Path(model)
    note_input(path)
    try:
        graph = files.read(path).graph
    except OpgapError as error:
        raise OpgapError(f"{path}: {error}") from error
    feeds, notes = model_inputs.gather(graph, None if inputs is None else Path(inputs), dims or {})
    names = [one.name for one in graph.output]
    del graph
    ops = tuple(choose("kernel", op, operators()) for op in replace)
    job = Job("closed", path.absolute(), feeds, dict(options or {}), ops, source, seconds)

    progress("running it with the gaps closed")
    closed, closed_facts = _measure(job)
    if closed.error:
        raise OpgapError(f"{path} does not run, even with its gaps closed: {closed.error}")
    progress("running it as stock")
    stock, stock_facts = _measure(replaced(job, session="stock"))
    runs = closed_facts["runs_of_outputs"], stock_facts.get("runs_of_outputs", [])
    checks = [outputs.check(name, *runs, []) for name in names]
    if any(one.agreement in (Agreement.DIFFERENT, Agreement.UNKNOWN) for one in checks):
        progress("running it on the CPU")
        on_cpu = _ask(replaced(job, session="cpu"), "outputs").get("runs_of_outputs", [])
        checks = [outputs.check(name, *runs, on_cpu) for name in names]
    shown = {name: f"{dtypes.of(one.dtype).name}{list(one.shape)}" for name, one in feeds.items()}
    runtime, gpu, gaps = closed_facts["runtime"], closed_facts["gpu"], closed_facts["gaps"]
    return Comparison(str(path), runtime, gpu, job.options, shown, stock, closed, checks, gaps, notes)


def _measure(job: Job) -> tuple[Side, Message]:
    facts = _ask(job, "outputs", "timing")
    if "error" in facts:
        return Side(error=facts["error"]), facts
    return Side(facts["milliseconds"], facts["runs"], _ask(job, "profile").get("operators", ())), facts


def _ask(job: Job, *tasks: str) -> Message:
    """Does the tasks in one new process, and merges their replies. It stops at the first error."""
    setup = {"server": f"{Server.__module__}:{Server.__name__}", "is_profiling": "profile" in tasks}
    with closing(Process(setup)) as process:
        facts: Message = {"runtime": process.runtime}
        for task in tasks:
            try:
                facts |= process.exchange({"task": task, "job": job}, _SECONDS_FOR_A_TASK + job.seconds)
            except LostError as error:
                facts["error"] = str(error)
            if "error" in facts:
                break
    return facts
