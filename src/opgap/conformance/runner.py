"""Run cases on a target, and give each a status."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from opgap.conformance.cases import Case, node_cases
from opgap.conformance.compare import difference
from opgap.conformance.edges import edge_cases
from opgap.conformance.targets import Target, target_named
from opgap.errors import OpgapError, choose
from opgap.kernels import UnavailableError, UnsupportedError
from opgap.registry import schemas


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    """A wrong output, or a valid case rejected as invalid."""
    UNSUPPORTED = "unsupported"
    """The target has no kernel for the case, and says so."""
    DISPUTED = "disputed"
    """Another output than the expected one, where the authorities disagree."""
    CRASH = "crash"
    """The target raised an error that is not one of its own refusals."""


@dataclass(frozen=True)
class Result:
    name: str
    op: str
    opset: int
    status: Status
    reason: str | None
    """Why the case did not pass."""


@dataclass(frozen=True)
class Report:
    target: str
    cases: tuple[Result, ...]

    @property
    def failed(self) -> bool:
        return any(case.status in (Status.FAIL, Status.CRASH) for case in self.cases)


def conform(ops: Iterable[str] = (), *, target: str = "cupy") -> Report:
    """Run ONNX's node cases and opgap's edge cases for `ops` on a target, by default for all that it has.

    Raises `OpgapError` for an unknown operator or target, and when the target cannot run on this machine.
    """
    provider = target_named(target)
    known = [name for _, name in schemas.operators()]
    chosen = sorted({choose("operator", op, known) for op in ops} or provider.operators)
    if absent := [op for op in chosen if op not in provider.operators]:
        present = ", ".join(sorted(provider.operators))
        raise OpgapError(f"the {provider.name} target has no {' or '.join(absent)}; choose from {present}")
    cases = (case for op in chosen for case in (*node_cases(op), *edge_cases(op)))
    return Report(provider.name, tuple(Result(c.name, c.op, c.opset, *_outcome(c, provider)) for c in cases))


def _outcome(case: Case, target: Target) -> tuple[Status, str | None]:
    try:
        outputs = target.run(case.model, case.inputs)
    except UnavailableError:
        raise
    except UnsupportedError as error:
        return Status.UNSUPPORTED, str(error)
    except OpgapError as error:
        return Status.FAIL, str(error)
    except Exception as error:  # Whatever the target throws costs one case, not the report.
        return Status.CRASH, f"{type(error).__name__}: {error}"
    reason = difference(outputs, case.expected, case.tolerance)
    if reason is None:
        return Status.PASS, None
    return (Status.DISPUTED, f"{case.dispute}; {reason}") if case.dispute else (Status.FAIL, reason)
