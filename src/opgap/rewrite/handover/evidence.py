"""What a conformance run shows about a patch."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from opgap import page
from opgap.conformance import Report, Result, Status, load, targets
from opgap.conformance.report import by_version, failure_lines, summary
from opgap.conformance.results import FAILURES
from opgap.conformance.targets.cupy import CupyTarget
from opgap.errors import OpgapError
from opgap.rewrite.new_kernels.plan import NewKernel
from opgap.rewrite.patch import Patch

_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Evidence:
    """Of the cases of the patch's operators."""

    target: str
    runtime: str
    is_this_provider: bool
    summary: str
    table: str
    """Markdown."""
    failures: list[str]
    unproven: list[str]
    """The new versions at which no case passes, such as `Round-22`."""
    device_code: list[str]
    """The new kernels whose device code ran."""


def read_run(file: str | os.PathLike[str], patch: Patch, say: Callable[[str], object]) -> Report:
    run = load(file)
    if not (cases := _cases(run, patch)):
        raise OpgapError(f"{file} has no case for {', '.join(plan.op for plan in patch.plans)}")
    if failed := sum(case.status in FAILURES for case in cases):
        say(f"{page.count(failed, 'case')} of these operators failed in {file}; the description says so.")
    return run


def about(run: Report, patch: Patch) -> Evidence:
    cases = _cases(run, patch)
    passed = {(case.op, case.opset) for case in cases if case.status is Status.PASS}
    lines = failure_lines(case for case in cases if case.status in FAILURES)
    failures = [" ".join(getattr(cell, "text", str(cell)) for cell in line) for line in lines]
    if len(failures) > _FAILURES_SHOWN:
        failures[_FAILURES_SHOWN:] = [f"{len(failures) - _FAILURES_SHOWN} more kinds of failure"]
    new = [(plan.op, one.since) for plan in patch.plans if plan.kernels or plan.added for one in plan.ranges]
    ran = {case.op for case in cases if case.status is Status.PASS or case.status in FAILURES}
    shipped = [plan.op for plan in patch.plans if isinstance(plan, NewKernel) and plan.is_typed]
    target = targets.find(run.target)
    provider = target.provider if target else None
    return Evidence(
        run.target,
        run.runtime,
        provider == patch.provider,
        summary(cases),
        page.markdown([by_version(cases)]) if cases else "",
        failures,
        [f"{op}-{version}" for op, version in new if (op, version) not in passed],
        [op for op in shipped if op in ran and target is CupyTarget],
    )


def _cases(run: Report, patch: Patch) -> list[Result]:
    ops = {plan.op for plan in patch.plans}
    return [case for case in run.cases if case.op in ops]
