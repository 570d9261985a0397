"""Gives cases their statuses."""

from collections.abc import Sequence

from opgap.audit.models.predict import place
from opgap.conformance.cases import Case
from opgap.conformance.execution import Outcome, run_alone, run_together
from opgap.conformance.isolation.child import CPU
from opgap.conformance.results import Result, Status
from opgap.conformance.targets import Target


def status_of(case: Case, outcome: Outcome) -> tuple[Status, str | None]:
    for status, reason in (
        (Status.CRASH, outcome.crash),
        (Status.FALLBACK, outcome.elsewhere),
        (Status.UNSUPPORTED, outcome.declined),
    ):
        if reason:
            return status, reason
    reason = f"error: {outcome.error}" if outcome.outputs is None else case.wrong(outcome.outputs)
    if reason is None:
        return Status.PASS, None
    dispute = case.dispute(outcome.outputs)
    return (Status.DISPUTED, f"{dispute}; {reason}") if dispute else (Status.FAIL, reason)


def judge(cases: Sequence[Case], target: Target) -> list[Result]:
    known = run_together(cases, target) if target.name == "ort-cuda" else {}
    return [_result(case, known.get(case) or run_alone(case, target), target) for case in cases]


def _result(case: Case, outcome: Outcome, target: Target) -> Result:
    status, reason = status_of(case, outcome)
    if status is Status.FAIL and target.name == "ort-cuda":
        # The last of the authorities. It tells a fault of this provider from a reading that the runtime shares.
        verdicts = {Status.PASS: " (the CPU provider passes)", Status.FAIL: " (the CPU provider fails too)"}
        reason = f"{reason}{verdicts.get(status_of(case, run_alone(case, target, CPU))[0], '')}"
    predicted = _predicted(case, target) if target.name == "ort-cuda" else None
    return Result(case.name, case.op, case.opset, status, reason, case.types, case.answer.oracle, predicted)


def _predicted(case: Case, target: Target) -> str:
    """What `opgap model` says of the case's nodes, the worst first."""
    if not target.registry.providers:
        return "unknown"
    nodes = list(place(case.model, target.registry))
    for node in nodes:
        nodes += node.body
    found = {node.placement.removesuffix("-preferred") for node in nodes}
    return next((one for one in ("none", "unknown", "cpu") if one in found), "gpu")
