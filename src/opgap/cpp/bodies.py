"""Where the function definitions of a file are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgap.cpp.source import punctuation

_SPECIFIERS = re.compile(r"\s*+(?:(?:const|noexcept|override|final)\s*+)*+(?:->[^;{}()]*+)?\{")
_NAME = re.compile(r"\b(\w+)\s*$")


class Function(NamedTuple):
    start: int
    """Where its parameter list opens."""
    end: int
    name: str
    """Empty for a lambda."""


def functions(code: str) -> Iterator[Function]:
    """The definitions that are in no other function, in order."""
    start = level = body = -1
    for mark, end, depth in punctuation(code, 0):
        if start < 0:
            start, level, body = (end - 1, depth - 1, -1) if mark == "(" else (-1, -1, -1)
        elif depth == level and body >= 0:
            name = _NAME.search(code[max(0, start - 100) : start])
            yield Function(start, end, name[1] if name else "")
            start = -1
        elif depth == level:
            body = end
            start = start if _SPECIFIERS.match(code, end) else -1
