"""What `opgap run` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from opgap.runtime import Report


@dataclass(frozen=True)
class OperatorTime:
    op: str
    on_cpu: bool
    nodes: int
    milliseconds: float
    """This is the time of all those nodes in one run, when each waits for its kernels."""


@dataclass(frozen=True)
class Side:
    """This is one of the two sessions. If it does not load or run, it has only an error."""

    milliseconds: float | None = None
    """This is the median of the timed runs."""
    runs: int = 0
    operators: Sequence[OperatorTime] = ()
    error: str | None = None


class Agreement(StrEnum):
    SAME = "same"
    """The two sessions agree within the tolerance."""
    AS_CPU = "as-cpu"
    """The stock session fails or disagrees, and the closed one agrees with the CPU provider."""
    DIFFERENT = "different"
    RANDOM = "random"
    """Two runs of one session disagree, so the output cannot be compared."""
    UNKNOWN = "unknown"
    """Nothing but the closed session runs the model, or the output holds no tensors."""


@dataclass(frozen=True)
class OutputCheck:
    name: str
    agreement: Agreement
    difference: float | None = None
    """This is the largest difference, as a share of the reference's largest magnitude, if both are finite."""


@dataclass(frozen=True)
class Comparison:
    path: str
    runtime: str
    gpu: str
    options: Mapping[str, str]
    inputs: Mapping[str, str]
    """Each input has its type and shape here, as in `float[1, 3]`."""
    stock: Side
    closed: Side
    outputs: Sequence[OutputCheck]
    gaps: Report
    notes: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        return any(one.agreement is Agreement.DIFFERENT for one in self.outputs)
