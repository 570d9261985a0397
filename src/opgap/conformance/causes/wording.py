"""Puts a cause into sentences, for a report and for an issue alike."""

from collections.abc import Sequence

from opgap.audit.report.common import numbers, short_types
from opgap.conformance.results import Cause, Kind, Result
from opgap.page import code, count

HEADINGS = {
    Kind.WRONG: "Wrong results",
    Kind.CRASH: "Crashes",
    Kind.ERROR: "Errors",
    Kind.LIMIT: "Declared limits",
    Kind.LAST_DIGIT: "Off in the last digit",
}


def reach(cause: Cause, failures: Sequence[Result]) -> str:
    """Says how many cases fail, at which versions and in which types."""
    total = len(cause.cases)
    share = f"{total} of {total + cause.passing} such cases" if cause.when and cause.passing else count(total, "case")
    versions = sorted({one.opset for one in failures})
    types = short_types({name for one in failures for name in [*one.types.values()][:1]})
    return f"{share}, at version{'s' if versions[1:] else ''} {numbers(versions)}{f', in {types}' if types else ''}."


def example(cause: Cause) -> str:
    node = f" ({code(cause.example.node)})" if cause.example.node else ""
    return f"{code(cause.example.name)}{node}: {(cause.example.reason or '').rstrip('.')}."


def doubt(cause: Cause) -> str | None:
    if cause.confirmed is False:
        return "It did not fail alone, so it depends on what ran before or on stray memory."
    return None
