"""What a run measured."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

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
    """Already taken off every time."""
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
