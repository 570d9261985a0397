"""What became of each case."""

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from opgap import stored
from opgap.audit.faults.outcomes import Outcome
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

    @property
    def placement(self) -> str:
        """Where the node ran, in the terms of `predicted`."""
        return {Status.FALLBACK: "cpu", Status.UNSUPPORTED: "none"}.get(self.status, "gpu")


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

    @property
    def failed(self) -> bool:
        """Whether a case failed or crashed that was not expected to, or the run is incomplete or shows nothing."""
        return self.fails_on(FAILURES)

    def fails_on(self, statuses: Collection[Status]) -> bool:
        unexpected = any(case.status in statuses and not case.expected for case in self.cases)
        return unexpected or self.shows_nothing or bool(self.harness_errors)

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
