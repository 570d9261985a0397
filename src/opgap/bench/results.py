"""What a run measured, and its JSON."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from opgap.errors import OpgapError
from opgap.stored import FORMAT_VERSION, parse_document

OPGAP = "opgap"
STANDARD = "standard"


class Status(StrEnum):
    TIMED = "timed"
    UNSUPPORTED = "unsupported"
    """The runner has no kernel for the workload."""
    DIFFERS = "differs"
    """The result is not the reference's."""
    ERROR = "error"


@dataclass(frozen=True)
class Timing:
    status: Status
    microseconds: float | None = None
    reason: str | None = None
    """Why there is no time, or a caveat on it."""


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    set: str
    bytes: int
    """What any kernel must read and write."""
    floor_microseconds: float
    timings: Mapping[str, Timing]
    """By runner."""

    def ratio(self, runner: str) -> float | None:
        """A runner's time over the floor."""
        taken = self.timings[runner].microseconds
        return None if taken is None else taken / self.floor_microseconds


@dataclass(frozen=True)
class Report:
    card: str
    versions: Mapping[str, str]
    """By library."""
    bytes_per_second: float
    """Read and written by a large copy."""
    empty_kernel_microseconds: float
    runners: tuple[str, ...]
    absent: Mapping[str, str]
    """Why each other peer could not run."""
    workloads: tuple[Row, ...]
    host_microseconds: Mapping[str, float]
    """By operator, for a warm call of opgap on a small tensor."""

    @property
    def failed(self) -> bool:
        return any(row.timings[OPGAP].status in (Status.DIFFERS, Status.ERROR) for row in self.workloads)

    def rows(self, set: str) -> list[Row]:
        return [row for row in self.workloads if row.set == set]

    @property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(row.set for row in self.workloads))

    def mean(self, runner: str, set: str = STANDARD) -> tuple[float | None, int]:
        """The geometric mean of a runner's ratios to the floor in a set, and how many workloads have one."""
        ratios = [ratio for row in self.rows(set) if (ratio := row.ratio(runner)) is not None]
        return statistics.geometric_mean(ratios) if ratios else None, len(ratios)


def document(report: Report) -> dict[str, object]:
    means = {
        name: {
            runner: dict(zip(("ratio", "workloads"), report.mean(runner, name), strict=True))
            for runner in report.runners
        }
        for name in report.sets
    }
    return {"format_version": FORMAT_VERSION, **asdict(report), "geometric_means": means}


def load(path: str | os.PathLike[str]) -> Report:
    """The report in a file that `opgap bench --format json` wrote. Needs no GPU."""
    kind = "a report of opgap bench"
    stored = parse_document(str(path), Path(path).read_bytes(), kind, "workloads")
    try:
        runners = tuple(dict.fromkeys([OPGAP, *map(str, stored["runners"])]))
        return Report(
            str(stored["card"]),
            {library: str(version) for library, version in stored["versions"].items()},
            _positive(stored["bytes_per_second"]),
            _positive(stored["empty_kernel_microseconds"]),
            runners,
            {peer: str(why) for peer, why in stored["absent"].items()},
            tuple(_row(row, runners) for row in stored["workloads"]),
            {op: _positive(taken) for op, taken in stored["host_microseconds"].items()},
        )
    except KeyError as error:
        raise OpgapError(f"{path} is not {kind}: it lacks {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise OpgapError(f"{path} is not {kind}: {error}") from error


def _row(row: dict[str, Any], runners: tuple[str, ...]) -> Row:
    timings = {runner: _timing(row["timings"][runner]) for runner in runners}
    floor = _positive(row["floor_microseconds"])
    return Row(str(row["name"]), str(row["op"]), str(row["set"]), int(row["bytes"]), floor, timings)


def _timing(timing: dict[str, Any]) -> Timing:
    status, reason = Status(timing["status"]), timing["reason"]
    taken = _positive(timing["microseconds"]) if status is Status.TIMED else None
    return Timing(status, taken, None if reason is None else str(reason))


def _positive(value: Any) -> float:
    if not 0 < float(value) < float("inf"):
        raise ValueError(f"{value} is not a positive number")
    return float(value)
