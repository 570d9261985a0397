"""Chooses the failures that are worth keeping, shrinks them and saves them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opgap.conformance import folders, shrinking
from opgap.conformance.cases import Case
from opgap.conformance.judging import status_of
from opgap.conformance.results import Result, Status
from opgap.conformance.targets.base import Target

_SAVED_PER_OPERATOR = 12
_ORIGINS = ("edge_", "test_", "sweep")
_SHRINK_TRIES = {Status.FAIL: 200, Status.CRASH: 6}
"""A crash gets few tries, since each one costs a new process."""


def save_failures(
    failing: Sequence[tuple[Case, Result]], target: Target, root: Path, progress: Callable[[str, float], object]
) -> Iterator[tuple[str, str]]:
    """Saves one failure of each kind, at its newest version, and yields its name and folder. Sweeps come last."""
    kinds: set[tuple[object, ...]] = set()
    counts: Counter[str] = Counter()
    for case, result in sorted(failing, key=lambda pair: (_ORIGINS.index(pair[0].name[:5]), -pair[0].opset)):
        symptom = shrinking.symptom(result.reason)
        is_edge = case.name.startswith("edge_")
        # Each edge case is a kind of its own, and wrong integers usually have another cause than wrong floats.
        in_integers = symptom == "values differ" and "int" in next(iter(case.types.values()), "")
        kind = case.op, symptom, case.answer.sample.name if is_edge else in_integers
        if kind in kinds or counts[case.op] == _SAVED_PER_OPERATOR:
            continue
        kinds.add(kind)
        counts[case.op] += 1
        progress(f"shrinking {case.name}", 1)
        small, reason = _smallest(case, result, target)
        yield case.name, str(folders.save(small, case.name, reason, target, root))


def _smallest(case: Case, result: Result, target: Target) -> tuple[Case, str | None]:
    reasons = {case: result.reason}

    def fails(smaller: Case) -> bool:
        status, reasons[smaller] = status_of(smaller, target.run(smaller))
        return status is result.status and shrinking.symptom(reasons[smaller]) == shrinking.symptom(result.reason)

    is_hang = (result.reason or "").startswith("no answer")
    small = shrinking.shrunk(case, fails, 0 if is_hang else _SHRINK_TRIES[result.status])
    return small, reasons[small]
