"""Takes a run's failures through grouping, shrinking, confirming and saving."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from opgap.conformance import folders
from opgap.conformance.cases import Case
from opgap.conformance.causes import examples, grouping, upstream
from opgap.conformance.causes.examples import Candidates, Example
from opgap.conformance.results import FAILURES, Cause, Result
from opgap.conformance.targets.base import Target


@dataclass(frozen=True)
class Suspect:
    """This is a cause as the grouping found it, before anything has run alone."""

    cause: Cause
    candidates: Candidates
    """There are none if all of the failures are expected."""


def suspects(ran: Sequence[tuple[Case, Result]]) -> list[Suspect]:
    """The cases are all of one operator's."""
    causes = grouping.group([result for _, result in ran], [case.sample for case, _ in ran])
    unexpected = {one.name: (case, one) for case, one in ran if one.status in FAILURES and not one.expected}
    return [
        Suspect(cause, examples.candidates(cause, causes, [unexpected[n] for n in cause.cases if n in unexpected]))
        for cause in causes
    ]


def investigate(
    found: Sequence[Suspect],
    results: Sequence[Result],
    target: Target,
    root: Path | None,
    jobs: int,
    progress: Callable[[str, float], object],
) -> list[Cause]:
    """Confirms each cause that has an unexpected failure. With a `root`, its example is shrunk and saved there."""
    by_source = defaultdict(list)
    for suspect in sorted(found, key=lambda one: not one.candidates.failures):
        by_source[grouping.source_of(suspect.cause)].append(suspect)
    joined = [Suspect(grouping.joined([one.cause for one in same]), same[0].candidates) for same in by_source.values()]

    def examine(suspect: Suspect) -> Example:
        progress(f"confirming {suspect.cause.example.name}", 1)
        return examples.examine(suspect.cause, suspect.candidates, target, shrink=root is not None)

    pool = ThreadPoolExecutor(jobs)
    try:
        # The oracle silences warnings for the whole process, so its threads would undo each other's filters.
        with warnings.catch_warnings(action="ignore"):
            examined = list(pool.map(examine, (one for one in joined if one.candidates.failures)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    causes = [one.cause for one in examined]
    if root is not None:
        failures = {one.name: one for one in results if one.status in FAILURES}
        try:
            for number, example in enumerate(examined):
                causes[number] = _saved(example, [failures[name] for name in example.cause.cases], target, root)
        except OSError as error:  # The results are worth more than the folders.
            target.notes.append(f"Failures could not be saved in {root}: {error.strerror}.")
    return grouping.worst_first([*causes, *(one.cause for one in joined if not one.candidates.failures)])


def _saved(example: Example, failures: Sequence[Result], target: Target, root: Path) -> Cause:
    result = example.cause.example
    texts = upstream.files(example, failures, target)
    folder = folders.save(example.case, result.name, result.reason, target, root, texts)
    return replace(example.cause, example=replace(result, saved=str(folder)))
