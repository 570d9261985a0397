"""Runs one case on a target, and gives it a status."""

from opgap.audit.models.predict import place
from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import CPU
from opgap.conformance.results import Result, Status
from opgap.conformance.targets import Target


def status_of(case: Case, target: Target, provider: str | None = None) -> tuple[Status, str | None]:
    outcome = target.run(case, provider)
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


def judge(case: Case, target: Target) -> Result:
    status, reason = status_of(case, target)
    if status is Status.FAIL and target.name == "ort-cuda":
        # The last of the authorities. It tells a fault of this provider from a reading that the runtime shares.
        verdicts = {Status.PASS: " (the CPU provider passes)", Status.FAIL: " (the CPU provider fails too)"}
        reason = f"{reason}{verdicts.get(status_of(case, target, CPU)[0], '')}"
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
