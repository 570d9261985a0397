"""Gives cases their statuses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgap.audit.faults.outcomes import Outcome
from opgap.conformance.cases import Case
from opgap.conformance.describing import describe
from opgap.conformance.results import CPU_REMARKS, FAILURES, Result, Status
from opgap.conformance.targets.base import Response, Target
from opgap.opinfo.core.tolerance import difference, type_and_shape
from opgap.opinfo.core.values import is_float, limits


def status_of(case: Case, response: Response) -> tuple[Status, str | None]:
    if response.outputs is None and response.status is not Status.FAIL:
        return response.status, response.reason
    outputs = response.outputs
    reason = f"error: {response.reason}" if outputs is None else case.mismatch(outputs, response.tolerance)
    if reason is None:
        return Status.PASS, None
    dispute = case.dispute(outputs)
    return (Status.DISPUTED, f"{dispute}; {reason}") if dispute else (Status.FAIL, reason)


def judge(cases: Sequence[Case], target: Target) -> list[Result]:
    return [result_of(case, response, target) for case, response in zip(cases, target.run_batch(cases), strict=True)]


def own_result(case: Case, response: Response) -> Result:
    """This has what the response alone shows."""
    status, reason = status_of(case, response)
    result = Result(case.name, case.op, case.opset, status, reason, case.types, case.answer.oracle)
    if status not in FAILURES and not response.is_harmful:
        return replace(result, harness_error=True) if response.in_harness else result
    return replace(result, node=describe(case.sample), outcome=_outcome(case, response), raised_in=response.raised_in)


def result_of(case: Case, response: Response, target: Target) -> Result:
    predicted = None if response.lacks_feature else target.predicted_placement(case)
    result = replace(own_result(case, response), predicted=predicted, claimed=target.claims(case))
    if result.outcome and (cpu_response := target.run_on_cpu(case)) and not cpu_response.in_harness:
        on_cpu = _outcome(case, cpu_response)
        return replace(result, reason=f"{result.reason}{CPU_REMARKS.get(on_cpu, '')}", on_cpu=on_cpu)
    return result


def _outcome(case: Case, response: Response) -> Outcome:
    if response.is_harmful:
        return Outcome.WRONG
    if response.outputs is None:
        return {Status.CRASH: Outcome.CRASH, Status.FAIL: Outcome.ERROR}.get(response.status, Outcome.REFUSED)
    if status_of(case, response)[0] is not Status.FAIL:
        return Outcome.RIGHT
    tolerance = response.tolerance or case.answer.tolerance
    is_near = case.is_within(response.outputs, tolerance.doubled()) or _is_next_to_infinity(case, response.outputs)
    return Outcome.LAST_DIGIT if is_near else Outcome.WRONG


def _is_next_to_infinity(case: Case, outputs: Sequence[Any]) -> bool:
    """Tells whether a kernel that picks among its floats is wrong only by a finite limit in place of an infinity."""
    (want, *others), data = case.expected, case.sample.input_arrays[:1]
    if others or not case.answer.tolerance.accuracy.is_exact or not isinstance(want, np.ndarray):
        return False
    if list(map(type_and_shape, outputs)) != [type_and_shape(want)]:
        return False
    if not data or data[0].dtype != want.dtype or not is_float(want.dtype) or not np.isinf(data[0]).any():
        return False
    finite = np.clip(want, limits(want.dtype).min, limits(want.dtype).max).astype(want.dtype)
    return not difference([np.where(outputs[0] == want, finite, outputs[0])], [finite], case.answer.tolerance)
