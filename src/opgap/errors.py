"""Defines the error that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class OpgapError(Exception):
    """The input is unusable or a dependency is missing. The message names the cause; the command exits 2."""


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the member of `known` that `name` spells, in any letter case."""
    by_lower = {member.lower(): member for member in sorted(known)}
    if name.lower() in by_lower:
        return by_lower[name.lower()]
    close = [by_lower[match] for match in get_close_matches(name.lower(), by_lower, n=3)]
    if close:
        raise OpgapError(f"unknown {kind} {name!r}; did you mean {' or '.join(close)}?")
    listing = f"; choose from {', '.join(by_lower.values())}" if 0 < len(by_lower) <= 16 else ""
    raise OpgapError(f"unknown {kind} {name!r}{listing}")
