"""A span is a place in a source file."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Span:
    """It covers bytes `start` to `end` of a file, whose path is relative to the checkout and uses forward slashes."""

    file: str
    line: int
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
