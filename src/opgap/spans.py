"""Places in source files."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Span:
    """Bytes `start` to `end` of a file, whose path is relative to the checkout and uses forward slashes."""

    file: str
    line: int
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
