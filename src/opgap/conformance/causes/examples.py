"""Gives each cause an example that is small, that has failed alone, and that is saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from opgap.audit.gaps import COMMON_TYPES
from opgap.conformance import shrinking
from opgap.conformance.cases import Case
from opgap.conformance.causes import traits
from opgap.conformance.causes.symptoms import HANG, OF_VALUES, symptom_of
from opgap.conformance.judging import own_result, result_of
from opgap.conformance.results import FAILURES, Cause, Kind, Result
from opgap.conformance.targets.base import Response, Target
from opgap.kernels import UnavailableError

_SHRINK_TRIES, _SHRINK_TRIES_OF_A_CRASH = 200, 6
"""A crash gets few tries, since each one costs a new process."""
_TRIES_ALONE = 3
_SMALL = 64
"""Below this many values, a common type and a new version matter more than size."""


@dataclass(frozen=True)
class Candidates:
    """These failures could stand for a cause, the best first."""

    failures: Sequence[tuple[Case, Result]]
    rivals: Sequence[frozenset[str]]
    """These are the conditions of the operator's other causes, into which shrinking must not stray."""


@dataclass(frozen=True)
class Example:
    cause: Cause
    case: Case
    response: Response | None
    """This is what the target made of the case when it ran alone, if it failed there."""


def candidates(cause: Cause, causes: Sequence[Cause], failures: Sequence[tuple[Case, Result]]) -> Candidates:
    """`causes` are all of the operator's, and `failures` those of this cause that were not expected."""
    symptom = symptom_of(cause.example)
    alike = OF_VALUES if symptom in OF_VALUES else (symptom,)
    others = (one for one in causes if one is not cause and one.when)
    rivals = [frozenset(one.when) for one in others if symptom_of(one.example) in alike]

    def rank(failure: tuple[Case, Result]) -> tuple[object, ...]:
        case, result = failure
        size = max(sum(array.size for array in case.sample.input_arrays), _SMALL)
        rare = sum(one not in COMMON_TYPES for one in result.types.values())
        is_mixed = bool(_met(rivals, case, result))
        return symptom_of(result) != symptom, is_mixed, not result.claimed, rare, size, -case.opset, len(case.name)

    return Candidates(sorted(failures, key=rank)[:_TRIES_ALONE], rivals)


def _met(conditions: Sequence[frozenset[str]], case: Case, result: Result) -> set[frozenset[str]]:
    own = _traits(case, result) if conditions else set()
    return {condition for condition in conditions if condition <= own}


def _traits(case: Case, result: Result) -> set[str]:
    versions = [schema.version for schema in case.sample.history]
    return {trait.text for trait in (*traits.of_result(result, versions), *traits.of_sample(case.sample))}


def examine(cause: Cause, chosen: Candidates, target: Target, *, shrink: bool) -> Example:
    """Runs the candidates, each as the first case of a new process, until one fails as it did among the others."""
    first_case, first_result = chosen.failures[0]
    is_hang = symptom_of(first_result) == HANG
    cause = replace(cause, example=first_result)
    for case, result in islice(_tries(chosen, target, shrink and not is_hang), 1 if is_hang else _TRIES_ALONE):
        try:
            with target.alone() as fresh:
                response = fresh.run(case)
        except UnavailableError:
            return Example(cause, first_case, None)
        if _fails_alike(own_result(case, response), result, exactly=False):
            confirmed = replace(cause, example=result_of(case, response, target), confirmed=True)
            return Example(_without_needless_traits(confirmed, case), case, response)
    return Example(replace(cause, confirmed=False), first_case, None)


def _without_needless_traits(cause: Cause, example: Case) -> Cause:
    """If the example still fails after shrinking took a trait away, the failures shared that trait by accident."""
    own = _traits(example, cause.example)
    if own.issuperset(cause.when):
        return cause
    return replace(cause, when=tuple(text for text in cause.when if text in own), passing=None)


def _tries(chosen: Candidates, target: Target, shrink: bool) -> Iterator[tuple[Case, Result]]:
    case, result = chosen.failures[0]
    if shrink and (small := _smallest(case, result, chosen.rivals, target)) is not case:
        yield small, result
    yield from chosen.failures


def _smallest(case: Case, result: Result, rivals: Sequence[frozenset[str]], target: Target) -> Case:
    met = _met(rivals, case, result)

    def fails(smaller: Case) -> bool:
        return _met(rivals, smaller, result) <= met and _fails_alike(own_result(smaller, target.run(smaller)), result)

    is_crash = symptom_of(result).kind is Kind.CRASH
    return shrinking.shrunk(case, fails, _SHRINK_TRIES_OF_A_CRASH if is_crash else _SHRINK_TRIES)


def _fails_alike(again: Result, before: Result, *, exactly: bool = True) -> bool:
    """A kernel that reads stray memory is wrong in another way each time, so the kind alone may have to do."""
    if again.status not in FAILURES:
        return False
    now, then = symptom_of(again), symptom_of(before)
    return now == then or (not exactly and now.kind is then.kind and not then.message)
