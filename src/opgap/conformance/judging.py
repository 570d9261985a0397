"""Gives cases their statuses."""

from collections.abc import Sequence
from dataclasses import replace

from opgap.audit.faults.outcomes import Outcome
from opgap.audit.models.predict import place
from opgap.conformance.cases import Case
from opgap.conformance.describing import describe
from opgap.conformance.execution import Response, is_claimed, run_alone, run_together
from opgap.conformance.isolation.child import CPU
from opgap.conformance.results import CPU_REMARKS, FAILURES, Result, Status
from opgap.conformance.targets import Target


def status_of(case: Case, response: Response) -> tuple[Status, str | None]:
    for status, reason in (
        (Status.CRASH, response.crash),
        (Status.FALLBACK, response.elsewhere),
        (Status.UNSUPPORTED, response.declined),
    ):
        if reason:
            return status, reason
    reason = f"error: {response.error}" if response.outputs is None else case.mismatch(response.outputs)
    if reason is None:
        return Status.PASS, None
    dispute = case.dispute(response.outputs)
    return (Status.DISPUTED, f"{dispute}; {reason}") if dispute else (Status.FAIL, reason)


def judge(cases: Sequence[Case], target: Target) -> list[Result]:
    known = run_together(cases, target) if target.name == "ort-cuda" else {}
    return [_result(case, known.get(case) or run_alone(case, target), target) for case in cases]


def _result(case: Case, response: Response, target: Target) -> Result:
    status, reason = status_of(case, response)
    predicted = _predicted(case, target) if target.name == "ort-cuda" else None
    result = Result(case.name, case.op, case.opset, status, reason, case.types, case.answer.oracle, predicted)
    result = replace(result, claimed=is_claimed(case, target))
    if status not in FAILURES:
        return result
    result = replace(result, node=describe(case.sample), outcome=_outcome(case, response))
    if target.name != "ort-cuda":
        return result
    # The CPU is the last of the authorities. It tells a fault of this provider from one that the runtime shares.
    on_cpu = _outcome(case, run_alone(case, target, CPU))
    return replace(result, reason=f"{reason}{CPU_REMARKS.get(on_cpu, '')}", on_cpu=on_cpu)


def _outcome(case: Case, response: Response) -> Outcome:
    status, _ = status_of(case, response)
    if status is Status.CRASH:
        return Outcome.CRASH
    if response.outputs is None:
        return Outcome.ERROR if response.error else Outcome.REFUSED
    if status is not Status.FAIL:
        return Outcome.RIGHT
    return Outcome.LAST_DIGIT if case.is_within(response.outputs, case.answer.tolerance.doubled()) else Outcome.WRONG


def _predicted(case: Case, target: Target) -> str:
    """What `opgap model` says of the case's nodes, the worst first."""
    if not target.registry.providers:
        return "unknown"
    nodes = list(place(case.model, target.registry))
    for node in nodes:
        nodes += node.body
    found = {node.placement.removesuffix("-preferred") for node in nodes}
    return next((one for one in ("none", "unknown", "cpu") if one in found), "gpu")
