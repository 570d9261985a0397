"""What a lint rule is. A rule is a function; its docstring is its documentation."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from opgap.audit.lint.visibility import Visibility
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.reader import Checkout
from opgap.spans import Span


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Subject:
    """What a rule looks at."""

    checkout: Checkout
    provider: Provider
    ceiling: Ceiling
    visibility: Visibility


@dataclass(frozen=True)
class Defect:
    """What a rule yields."""

    domain: str | None
    op: str | None
    span: Span | None
    message: str
    key: str
    """The key tells this defect from the operator's others. It survives moved lines and capped ranges."""
    severity: Severity | None = None
    """This is set where the defect is milder than its rule."""


@dataclass(frozen=True)
class Rule:
    severity: Severity
    check: Callable[[Subject], Iterable[Defect]]

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def doc(self) -> str:
        return " ".join((inspect.getdoc(self.check) or "").split())


def rule(severity: Severity) -> Callable[[Callable[[Subject], Iterable[Defect]]], Rule]:
    return lambda check: Rule(severity, check)
