"""What became of each case."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from opgap import stored
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.schema_changes import listing
from opgap.tree import read_file


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    """A wrong output, or an error from a kernel that claims the case."""
    FALLBACK = "fallback"
    """The runtime put a node on another provider."""
    UNSUPPORTED = "unsupported"
    """The target has no kernel for the case, and says so."""
    DISPUTED = "disputed"
    """Another answer than the expected one, where the specification is silent or the authorities disagree."""
    CRASH = "crash"
    """The target's process died, hung, or could run nothing afterwards."""


FAILURES = (Status.FAIL, Status.CRASH)
CPU_REMARKS = {
    Outcome.RIGHT: " (the CPU provider passes)",
    **dict.fromkeys((Outcome.LAST_DIGIT, Outcome.ERROR, Outcome.CRASH, Outcome.WRONG), " (the CPU provider fails too)"),
}
"""How the reason of a failure on a GPU ends."""


@dataclass(frozen=True)
class Result:
    name: str
    op: str
    opset: int
    status: Status
    reason: str | None
    """Why the case did not pass."""
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The node's type for each of the schema's type constraints."""
    oracle: str | None = None
    predicted: str | None = None
    """On a device, the registry predicts this placement: `gpu`, `cpu`, `none` or `unknown`."""
    expected: bool = False
    """It is listed among the expected failures, and either has the listed status or passes."""
    saved: str | None = None
    """The folder with the smallest form of this failure."""
    claimed: bool = True
    """A kernel of the target claims the node. Otherwise whatever ran was the operator's function body."""
    node: str | None = None
    """A failure has its node's inputs and attributes here, in words."""
    outcome: Outcome | None = None
    """A failure has its kind here, and so has a wrong result that only the device's own rules excuse."""
    on_cpu: Outcome | None = None
    """A failure on a device has here what the CPU provider of the same build does with the case."""
    harness_error: bool = False
    """An error in opgap kept the case from running, so it says nothing about the kernel."""
    raised_in: str | None = None
    """An error has here the file and line of the runtime's source that raised it, if its message names them."""

    @property
    def own_reason(self) -> str:
        """The reason without its remark on the CPU provider."""
        reason = self.reason or ""
        for remark in CPU_REMARKS.values():
            reason = reason.removesuffix(remark)
        return reason

    @property
    def public_reason(self) -> str:
        """The own reason without a child's last words and a library's details, which can name the machine."""
        return re.sub(r"^(the process ended \(.*?\)).*| ; GPU=.*", r"\1", self.own_reason)

    @property
    def own_outcome(self) -> Outcome:
        """A failure's outcome. A report of release 0.1.0 has none, so there it is read from the reason."""
        failure = Outcome.ERROR if self.own_reason.startswith("error:") else Outcome.WRONG
        return self.outcome or (Outcome.CRASH if self.status is Status.CRASH else failure)

    @property
    def placement(self) -> str:
        """Where the node ran, in the terms of `predicted`."""
        return {Status.FALLBACK: "cpu", Status.UNSUPPORTED: "none"}.get(self.status, "gpu")


class Kind(StrEnum):
    """The kinds of cause, the worst first."""

    WRONG = "wrong"
    CRASH = "crash"
    ERROR = "error"
    LIMIT = "limit"
    """The kernel claims the node, and then says that it does not support it."""
    LAST_DIGIT = "last-digit"


@dataclass(frozen=True)
class Cause:
    """Failures that one change to a kernel is likely to mend."""

    kind: Kind
    ops: tuple[str, ...]
    symptom: str
    """What the kernel does, such as `gives wrong values`."""
    when: tuple[str, ...]
    """Every one of the failures has these traits, and few of the cases that pass."""
    cases: tuple[str, ...]
    passing: int | None
    """So many cases have the traits and pass. It is None where the traits were revised after the count."""
    example: Result
    """One of the failures, which may have been shrunk."""
    confirmed: bool | None = None
    """Whether the example also fails as the first case of a new process. It is None if that was not tried."""

    @property
    def title(self) -> str:
        others = f", as {'do' if self.ops[2:] else 'does'} {listing(self.ops[1:])}" if self.ops[1:] else ""
        return f"{self.ops[0]} {self.symptom}{f' when {listing(self.when)}' if self.when else ''}{others}"


class Change(StrEnum):
    """What can become of a case between two runs."""

    BROKE = "broke"
    """It fails, and before it did not, or did less harm."""
    NEW = "new"
    """It fails, and the baseline does not have it."""
    LOST = "lost"
    """It passed, and now no kernel of the target takes it."""
    MENDED = "mended"
    GAINED = "gained"
    """It passes, and before it was not run on the target, or was disputed."""
    MOVED = "moved"
    """It has changed its status in any other way, as when a failure now falls back."""


@dataclass(frozen=True)
class Comparison:
    baseline: str
    """What ran the baseline's cases."""
    shared: int
    """Both runs have so many cases."""
    changes: Mapping[Change, Mapping[str, tuple[str, ...]]] = field(hash=False)
    """The names of the cases that changed, by operator."""
    mended: tuple[Cause, ...]
    """These are the baseline's causes of which at least one case now passes."""
    has_same_sweeps: bool

    def names(self, change: Change) -> list[str]:
        return [name for names in self.changes.get(change, {}).values() for name in names]


@dataclass(frozen=True)
class Untested:
    """Types that a kernel lists, and that no case has at this version."""

    op: str
    opset: int
    constraint: str
    types: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    target: str
    cases: tuple[Result, ...]
    runtime: str = ""
    """The library that ran the cases, and its version."""
    notes: tuple[str, ...] = ()
    untested: tuple[Untested, ...] = ()
    """This is empty for a run of only some cases."""
    seed: int | None = 0
    """The seed of the sweeps. It is None for saved cases, whose data may have been shrunk."""
    provider: str | None = None
    """The provider's name in a registry. A report of release 0.1.0 lacks it."""
    plugin: str | None = None
    """The plugin's own version, if the provider is a plugin."""
    options: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The provider options that the user gave."""
    causes: tuple[Cause, ...] = ()
    """Each failure is in exactly one. The worst come first."""
    is_filtered: bool = False
    """Only some of the operators' cases ran."""
    comparison: Comparison | None = None

    @property
    def failed(self) -> bool:
        """Whether a case failed or crashed that was not expected to, a kernel was lost, or the run shows too little."""
        return self.fails_on(FAILURES)

    def fails_on(self, statuses: Collection[Status]) -> bool:
        unexpected = any(case.status in statuses and not case.expected for case in self.cases)
        has_lost = bool(self.comparison and self.comparison.names(Change.LOST))
        return unexpected or has_lost or self.shows_nothing or bool(self.harness_errors)

    @property
    def harness_errors(self) -> list[Result]:
        return [case for case in self.cases if case.harness_error]

    @property
    def shows_nothing(self) -> bool:
        """No case passed on the target, and none ran there to the outcome that was expected of it."""
        ran = (case for case in self.cases if case.placement == "gpu")
        return not any(case.status is Status.PASS or case.expected for case in ran)


def document(report: Report) -> dict[str, object]:
    return stored.CONFORMANCE.document(asdict(report))


def load(file: str | os.PathLike[str]) -> Report:
    """Reads the JSON of `opgap conform`."""
    return stored.CONFORMANCE.read(str(file), read_file(Path(file)), Report)
