"""Says how a case failed, without what differs between the cases of one cause."""

import re
from typing import NamedTuple

from opgap.audit.faults.outcomes import Outcome
from opgap.conformance.results import Kind, Result
from opgap.registry import dtypes

_DECLARED = re.compile(
    r"unsupported|unimplemented|(not|n't|cannot|\bno)\b[\w ]{0,20}(support|implement|allowed)"
    r"|only\b.{0,80}\b(support|allowed)|support(s|ed)? only|maximum allowed|not_supported|not defined for|can't",
    re.IGNORECASE,
)
"""An error that is worded like this states a limit which the kernel's author knew of."""
_TYPE_NAMES = "|".join(name for one in dtypes.ALL for name in (one.name, one.cpp) if name)
_VARYING = re.compile(rf"[\[{{][-\d, ]*[\]}}]|\S*\d\S*|\b(?:{_TYPE_NAMES})\b")
_FIRST_WRONG = re.compile(r" got (\S+), expected (\S+)")
_WRONG_OUTPUT = re.compile(r"output is (\w+) .*, expected (\w+)|outputs, expected")


class Symptom(NamedTuple):
    kind: Kind
    predicate: str
    """This says what the kernel does, as in `gives wrong values`."""
    message: str = ""
    """An error's message, without its numbers, shapes and types."""


WRONG_VALUES = Symptom(Kind.WRONG, "gives wrong values")
HANG = Symptom(Kind.CRASH, "hangs")
OF_VALUES = (
    WRONG_VALUES,
    _MAKES_NAN := Symptom(Kind.WRONG, "gives NaN for a number"),
    _LOSES_NAN := Symptom(Kind.WRONG, "gives a number for NaN"),
    _INFINITY := Symptom(Kind.WRONG, "gains or loses an infinity"),
    _LAST_DIGIT := Symptom(Kind.LAST_DIGIT, Outcome.LAST_DIGIT.verb),
)
"""One fault can show as any of these, since each describes only the first wrong element."""


def symptom_of(failure: Result) -> Symptom:
    reason, outcome = failure.own_reason, failure.own_outcome
    if outcome is Outcome.CRASH:
        # A write out of bounds ends a process with any signal, so the signal tells no causes apart.
        return HANG if reason.startswith("no answer") else Symptom(Kind.CRASH, outcome.verb)
    if outcome is Outcome.ERROR:
        message = " ".join(_VARYING.sub("", reason).split())
        if _DECLARED.search(reason):
            return Symptom(Kind.LIMIT, "declines a valid node", message)
        return Symptom(Kind.ERROR, outcome.verb, message)
    if outcome is Outcome.LAST_DIGIT:
        return _LAST_DIGIT
    if output := _WRONG_OUTPUT.search(reason):
        return Symptom(Kind.WRONG, "gives a wrong shape" if output[1] == output[2] else "gives a wrong type")
    got, expected = first.groups() if (first := _FIRST_WRONG.search(reason)) else ("", "")
    if "nan" in (got, expected):
        return _MAKES_NAN if got == "nan" else _LOSES_NAN
    return _INFINITY if {got, expected} & {"inf", "-inf"} else WRONG_VALUES
