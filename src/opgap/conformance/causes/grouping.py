"""Groups failures by their symptom, and by the traits that set them apart from the cases that pass."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, groupby

from opgap.conformance.causes import traits
from opgap.conformance.causes.conditions import Condition, Evidence, members
from opgap.conformance.causes.symptoms import OF_VALUES, Symptom, symptom_of
from opgap.conformance.results import FAILURES, Cause, Kind, Report, Result, Status
from opgap.opinfo.core.samples import Sample

_FURTHER_OUTPUT = re.compile(r"output [1-9]\d*: ")
_SURE = 0.9
"""A condition that fails this often also explains its cases whose first wrong element looks different."""
_CAUSES_OF_A_MESSAGE = 3
"""If a message needs more conditions than this, its real one is not among the traits."""


def causes_of(report: Report) -> Sequence[Cause]:
    """An early report has no causes. They are found from its reasons, types and versions."""
    if report.causes:
        return report.causes
    by_op = groupby(sorted(report.cases, key=lambda case: case.op), lambda case: case.op)
    return worst_first(cause for _, results in by_op for cause in group(list(results)))


def worst_first(causes: Iterable[Cause]) -> list[Cause]:
    return sorted(causes, key=lambda one: (list(Kind).index(one.kind), -len(one.cases), one.example.name))


def group(results: Sequence[Result], samples: Sequence[Sample] | None = None) -> list[Cause]:
    """The results are of one operator, and each has its sample if any has."""
    by_symptom: dict[Symptom, int] = defaultdict(int)
    for number, result in enumerate(results):
        if result.status in FAILURES:
            by_symptom[symptom_of(result)] |= 1 << number
    if not by_symptom:
        return []
    versions = sorted({result.opset for result in results})
    of_samples = map(traits.of_sample, samples) if samples else [()] * len(results)
    evidence = Evidence(
        (chain(traits.of_result(result, versions), own) for result, own in zip(results, of_samples, strict=True)),
        passing=sum(1 << number for number, result in enumerate(results) if result.status is Status.PASS),
    )
    # A further output, such as a pool's indices, is written by other code than the first.
    further = sum(1 << number for number, one in enumerate(results) if _FURTHER_OUTPUT.match(one.reason or ""))
    found = [*_of_values(by_symptom, ~further, evidence), *_of_values(by_symptom, further, evidence)]
    for symptom, failing in by_symptom.items():
        if symptom.message:
            is_specific = symptom.kind is Kind.LIMIT or _is_raised_by_a_kernel(results[members(failing)[0]])
            found += [(symptom, one) for one in _of_a_message(failing, evidence, is_specific=is_specific)]
        elif symptom not in OF_VALUES:
            found += [(symptom, one) for one in evidence.split(failing)]
    return [_cause(symptom, condition, results) for symptom, condition in found]


def _of_values(by_symptom: dict[Symptom, int], among: int, evidence: Evidence) -> list[tuple[Symptom, Condition]]:
    found: list[tuple[Symptom, Condition]] = []
    for symptom in OF_VALUES:
        failing = by_symptom.get(symptom, 0) & among
        for number, (earlier, condition) in enumerate(found):
            if condition.failure_rate >= _SURE:
                explained = evidence.meeting(condition.traits, failing)
                found[number] = earlier, replace(condition, failing=condition.failing | explained)
                failing &= ~explained
        found += [(symptom, condition) for condition in evidence.split(failing)]
    return found


def _of_a_message(failing: int, evidence: Evidence, *, is_specific: bool) -> list[Condition]:
    """A message names its cause. But a check in shared code, as of a tensor's type, may fail for several reasons."""
    whole = evidence.shared_by(failing)
    if is_specific or whole.failure_rate >= _SURE:
        return [whole]
    sure = [one for one in evidence.split(failing) if one.failure_rate >= _SURE]
    rest = failing - sum(one.failing for one in sure)
    parts = [*sure, evidence.shared_by(rest)] if rest else sure
    return parts if len(parts) <= _CAUSES_OF_A_MESSAGE else [whole]


def _is_raised_by_a_kernel(error: Result) -> bool:
    return "providers/" in (error.raised_in or "")


def _cause(symptom: Symptom, condition: Condition, results: Sequence[Result]) -> Cause:
    failures = [results[number] for number in members(condition.failing)]
    example = min((one for one in failures if symptom_of(one) == symptom), key=lambda one: (len(one.name), -one.opset))
    when = tuple(trait.text for trait in sorted(condition.traits))
    names = tuple(one.name for one in failures)
    is_further = symptom in OF_VALUES and _FURTHER_OUTPUT.match(example.own_reason)
    predicate = f"{symptom.predicate} in a further output" if is_further else symptom.predicate
    return Cause(symptom.kind, (example.op,), predicate, when, names, condition.passing.bit_count(), example)


def source_of(cause: Cause) -> object:
    """Errors of several operators have one cause if one line of a provider's source raises them."""
    error = cause.example
    return (error.raised_in, symptom_of(error)) if _is_raised_by_a_kernel(error) else cause


def joined(causes: Sequence[Cause]) -> Cause:
    """The first of several causes with one source gives the example."""
    if len(causes) == 1:
        return causes[0]
    return replace(
        causes[0],
        ops=tuple(dict.fromkeys(op for one in causes for op in one.ops)),
        when=tuple(text for text in causes[0].when if all(text in one.when for one in causes)),
        cases=tuple(name for one in causes for name in one.cases),
        passing=None,
    )
