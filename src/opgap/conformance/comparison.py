"""Holds a run against an earlier one, to show what a build broke or mended."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from opgap.conformance.causes.grouping import causes_of
from opgap.conformance.causes.symptoms import symptom_of
from opgap.conformance.results import FAILURES, Change, Comparison, Kind, Report, Result, Status
from opgap.errors import OpgapError
from opgap.opinfo.core.samples import SWEEP_PREFIX


class Baseline:
    """An earlier run, as far as its cases are those of a run with this seed."""

    def __init__(self, report: Report, seed: int | None) -> None:
        self._report, self._has_same_sweeps = report, seed == report.seed
        self._cases = {(case.op, case.name): case for case in report.cases if self._is_comparable(case)}

    def _is_comparable(self, case: Result) -> bool:
        """Another seed gives a sweep other data under the same name."""
        return not case.harness_error and (self._has_same_sweeps or not case.name.startswith(SWEEP_PREFIX))

    def before(self, case: Result) -> Result | None:
        return self._cases.get((case.op, case.name))

    def excuses(self, case: Result) -> bool:
        """Whether a case that does not pass fared no better before."""
        before = self.before(case)
        if before is None or case.status is Status.PASS:
            return False
        return _change(before, case) is None

    def compare(self, report: Report) -> Comparison:
        if not any(map(self.before, report.cases)):
            raise OpgapError("the baseline has none of this run's cases, so there is nothing to compare")
        changes: dict[Change, dict[str, list[str]]] = {change: defaultdict(list) for change in Change}
        for case in report.cases:
            if not case.harness_error and (change := _change(self.before(case), case)):
                changes[change][case.op].append(case.name)
        for case in self._dropped(report):
            changes[Change.LOST][case.op].append(case.name)
        mended = {name for names in changes[Change.MENDED].values() for name in names}
        return Comparison(
            f"{self._report.target} ({self._report.runtime})" if self._report.runtime else self._report.target,
            sum(self.before(case) is not None for case in report.cases),
            {change: {op: tuple(names) for op, names in by_op.items()} for change, by_op in changes.items()},
            tuple(cause for cause in causes_of(self._report) if not mended.isdisjoint(cause.cases)),
            self._has_same_sweeps,
        )

    def _dropped(self, report: Report) -> Iterator[Result]:
        """Cases are made for the types that a kernel lists, so a type that it no longer lists has none."""
        if report.is_filtered:
            return
        ops = {case.op for case in report.cases}
        tried = {(case.op, case.opset, *pair) for case in report.cases for pair in case.types.items()}
        for case in self._cases.values():
            is_gone = any((case.op, case.opset, *pair) not in tried for pair in case.types.items())
            if case.op in ops and case.status is Status.PASS and is_gone:
                yield case


def _change(before: Result | None, now: Result) -> Change | None:
    if before is None:
        return Change.NEW if now.status in FAILURES else None
    if now.status in FAILURES:
        return Change.BROKE if before.status not in FAILURES or _is_worse(now, before) else None
    if now.status is before.status:
        return None
    if now.status is Status.PASS:
        return Change.MENDED if before.status in FAILURES else Change.GAINED
    return Change.LOST if before.status is Status.PASS and now.placement != "gpu" else Change.MOVED


def _is_worse(now: Result, before: Result) -> bool:
    began_to_crash = symptom_of(now).kind is Kind.CRASH and symptom_of(before).kind is not Kind.CRASH
    return began_to_crash or now.own_outcome.is_worse_than(before.own_outcome)


def compare(baseline: Report, report: Report) -> Report:
    """Returns `report` with its `comparison`. A case that is no worse than in the baseline becomes `expected`."""
    earlier = Baseline(baseline, report.seed)
    # What another baseline excused may be a regression against this one.
    kept = report.comparison is None
    cases = tuple(replace(one, expected=(kept and one.expected) or earlier.excuses(one)) for one in report.cases)
    return replace(report, cases=cases, comparison=earlier.compare(report))
