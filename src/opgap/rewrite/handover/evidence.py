"""Sums up what a conformance run shows about a patch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opgap import page
from opgap.conformance import Report, Result, Status, load, targets
from opgap.conformance.causes.grouping import causes_of
from opgap.conformance.report import by_version, cause_line, summary
from opgap.conformance.results import FAILURES
from opgap.conformance.targets.cupy import CupyTarget
from opgap.errors import OpgapError
from opgap.rewrite.changes.new_kernel import NewKernel
from opgap.rewrite.patch import Patch

_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class RunSummary:
    """This covers only the run's cases of the patch's operators. The description's template gets it."""

    target: str
    runtime: str
    is_this_provider: bool
    summary: str
    table: str
    failures: list[str]
    unproven: list[str]
    """No case passes at these new versions, such as `Round-22`."""
    device_code: list[str]
    """The device code of these new kernels ran."""


def read_run(file: str | os.PathLike[str], patch: Patch, say: Callable[[str], object]) -> Report:
    run = load(file)
    if not (cases := _cases(run, patch)):
        raise OpgapError(f"{file} has no case for {', '.join(patch.ops)}")
    if failed := sum(case.status in FAILURES for case in cases):
        say(f"{page.count(failed, 'case')} of these operators failed in {file}; the description says so.")
    return run


def summarize(run: Report, patch: Patch, new_kernels: Sequence[NewKernel]) -> RunSummary:
    cases = _cases(run, patch)
    passed = {(case.op, case.opset) for case in cases if case.status is Status.PASS}
    failed = {case.name: case for case in cases if case.status in FAILURES}
    causes = (cause for cause in causes_of(run) if not failed.keys().isdisjoint(cause.cases))
    # The folder of an example is on the author's machine, so a pull request does not name it.
    lines = (cause_line(replace(one, example=replace(one.example, saved=None)), failed) for one in causes)
    failures = [" ".join(getattr(cell, "text", str(cell)) for cell in line) for line in lines]
    if len(failures) > _FAILURES_SHOWN:
        failures[_FAILURES_SHOWN:] = [f"{len(failures) - _FAILURES_SHOWN} more causes"]
    new = [(change.op, one.since) for change in patch.changes if change.added for one in change.ranges]
    ran = {case.op for case in cases if case.status is Status.PASS or case.status in FAILURES}
    target = targets.find(run.target)
    return RunSummary(
        run.target,
        run.runtime,
        (run.provider or (target and target.provider)) == patch.provider,
        summary(cases),
        page.markdown([by_version(cases)]) if cases else "",
        failures,
        [f"{op}-{version}" for op, version in new if (op, version) not in passed],
        [kernel.op for kernel in new_kernels if kernel.is_typed and kernel.op in ran and target is CupyTarget],
    )


def _cases(run: Report, patch: Patch) -> list[Result]:
    ops = set(patch.ops)
    return [case for case in run.cases if case.op in ops]
