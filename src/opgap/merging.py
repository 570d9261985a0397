"""Merges two edited versions of a text, line by line."""

import re
from difflib import SequenceMatcher


class ConflictError(Exception):
    """Both sides changed the same lines."""


def lines_of(text: str) -> list[str]:
    """The lines keep their ends. `str.splitlines` would also break at a form feed, and at other bytes."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def merge(base: str | None, ours: str | None, theirs: str | None) -> str | None:
    """Return `base` with the edits of both sides. None means no file, and a file that they deleted stays deleted."""
    if theirs in (base, ours):
        return ours
    if theirs is None:
        return None
    if base is None or ours is None:
        raise ConflictError
    lines = lines_of(base)
    merged: list[str] = []
    position, previous = 0, None
    for start, end, new in sorted(_hunks(lines, ours) | _hunks(lines, theirs)):
        if start < position or (start, end) == previous:
            raise ConflictError
        merged += [*lines[position:start], *new]
        position, previous = end, (start, end)
    return "".join([*merged, *lines[position:]])


def _hunks(base: list[str], text: str) -> set[tuple[int, int, tuple[str, ...]]]:
    """Each hunk is a range of the base's lines, and the lines that take its place."""
    lines = lines_of(text)
    steps = SequenceMatcher(None, base, lines, autojunk=False).get_opcodes()
    return {(start, end, tuple(lines[first:last])) for kind, start, end, first, last in steps if kind != "equal"}
