"""What became of each case."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from opgap.errors import OpgapError
from opgap.stored import FORMAT_VERSION, parse_document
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


@dataclass(frozen=True)
class Result:
    name: str
    op: str
    opset: int
    status: Status
    reason: str | None
    """Why the case did not pass."""
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By the schema's type constraints."""
    oracle: str | None = None
    predicted: str | None = None
    """On ort-cuda: where the registry says that the node runs: `gpu`, `cpu`, `none` or `unknown`."""
    expected: bool = False
    """It is listed among the expected failures."""
    saved: str | None = None
    """The folder with the smallest form of this failure."""

    @property
    def placement(self) -> str:
        """As `predicted` would say it."""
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
    """Empty for a run of only some cases."""

    @property
    def failed(self) -> bool:
        """Whether a case failed or crashed that was not expected to."""
        return any(case.status in FAILURES and not case.expected for case in self.cases)


def document(report: Report) -> dict[str, object]:
    return {"format_version": FORMAT_VERSION, **asdict(report)}


def load(file: str | os.PathLike[str]) -> Report:
    """A report from the JSON of `opgap conform`."""
    kind = "a report of `opgap conform`"
    stored = parse_document(str(file), read_file(Path(file)), kind, "cases")
    try:
        cases = tuple(map(_result, stored["cases"]))
        texts = [text for case in cases for text in (case.name, case.op, case.reason or "", *case.types.values())]
        untested = tuple(Untested(**{**item, "types": tuple(item["types"])}) for item in stored.get("untested", ()))
        report = Report(stored["target"], cases, stored.get("runtime", ""), tuple(stored.get("notes", ())), untested)
        # Raises unless each field that a page prints has its type.
        "".join([report.target, report.runtime, *texts, *(f"{case.opset:d}" for case in cases)])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OpgapError(f"{file} is not {kind}: a field is missing or of the wrong kind ({error})") from error
    return report


def _result(item: dict[str, Any]) -> Result:
    """A later release may have added fields."""
    known = {one.name: item[one.name] for one in fields(Result) if one.name in item}
    return replace(Result(**known), status=Status(item["status"]))
