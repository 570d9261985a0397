"""These classes hold what a run measured."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from opgap.opinfo.core.workloads import STANDARD

OPGAP = "opgap"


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
    """This says why there is no time, or gives a caveat on it."""


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    set: str
    bytes: int
    """Any kernel must read and write this much."""
    floor_microseconds: float
    timings: Mapping[str, Timing]
    """The keys are the runners' names."""

    def ratio(self, runner: str) -> float | None:
        """Returns a runner's time over the floor."""
        taken = self.timings[runner].microseconds
        return None if taken is None else taken / self.floor_microseconds


@dataclass(frozen=True)
class Report:
    card: str
    versions: Mapping[str, str]
    """The keys are the libraries' names."""
    bytes_per_second: float
    """A large copy reads and writes this much."""
    empty_kernel_microseconds: float
    """This is already subtracted from every time."""
    runners: tuple[str, ...]
    absent: Mapping[str, str]
    """This says why each other peer could not run."""
    workloads: tuple[Row, ...]
    host_microseconds: Mapping[str, float]
    """A warm call of opgap on a small tensor takes this long, by operator."""

    @property
    def failed(self) -> bool:
        return any(row.timings[OPGAP].status in (Status.DIFFERS, Status.ERROR) for row in self.workloads)

    def rows(self, set: str) -> list[Row]:
        return [row for row in self.workloads if row.set == set]

    @property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(row.set for row in self.workloads))

    def mean(self, runner: str, set: str = STANDARD) -> tuple[float | None, int]:
        """Returns the geometric mean of a runner's ratios to the floor in a set, and how many workloads have one."""
        ratios = [ratio for row in self.rows(set) if (ratio := row.ratio(runner)) is not None]
        return statistics.geometric_mean(ratios) if ratios else None, len(ratios)
