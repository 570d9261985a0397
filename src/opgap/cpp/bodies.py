"""Finds the function definitions of a file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgap.cpp.source import punctuation

_SPECIFIERS = re.compile(r"\s*+(?:(?:const|noexcept|override|final)\s*+)*+(?:->[^;{}()]*+)?\{")
_NAME = re.compile(r"\b(\w+)\s*$")


class Function(NamedTuple):
    start: int
    """Its parameter list opens here."""
    end: int
    name: str
    """This is empty for a lambda."""


def functions(code: str) -> Iterator[Function]:
    """Yield the definitions that are in no other function, in order."""
    start, in_body = None, False
    for mark, end, depth in punctuation(code, 0):
        if start is None:
            if mark == "(":
                start, outer_depth, in_body = end - 1, depth - 1, False
        elif depth == outer_depth and in_body:
            name = _NAME.search(code[max(0, start - 100) : start])
            yield Function(start, end, name[1] if name else "")
            start = None
        elif depth == outer_depth:
            # The parentheses have closed. They held parameters only if a body follows.
            in_body = True
            start = start if _SPECIFIERS.match(code, end) else None
