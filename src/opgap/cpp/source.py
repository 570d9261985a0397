"""Finds the comments, directives and tokens in the text of one C++ file."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from opgap.errors import OpgapError
from opgap.spans import Span

if TYPE_CHECKING:
    from opgap.cpp.macros import Call

_BOM = "\xef\xbb\xbf"
_UTF16_BOMS = ("\xff\xfe", "\xfe\xff")

_CONTINUATION = r"\\[ \t]*+\r?\n"
_COMMENT = rf"//(?:[^\n\\]++|{_CONTINUATION}|\\)*+|/\*(?s:.*?)(?:\*/|\Z)"
# Each alternative starts with a literal, which lets the regex engine skip ordinary code quickly.
# A string that is never closed ends with its line, as it does for a compiler.
_STRING = r'"(?<=R")(?P<end>[^\s()\\"]{0,16})\((?s:.*?)(?:\)(?P=end)"|\Z)|"(?:[^"\\\n]++|\\(?s:\r?.))*+"?'
_CHARACTER = r"'(?:[^'\\\n]|\\.[0-9a-fA-F]*+)'"
_LEXEME = re.compile(rf"{_COMMENT}|{_STRING}|{_CHARACTER}")
_DIRECTIVE = rf"""\#(?:[^\n\\/"']++|{_CONTINUATION}|{_LEXEME.pattern}|[^\n])*+"""
_DIRECTIVE_OR_LEXEME = re.compile(rf"{_DIRECTIVE.replace('end', 'inner')}|{_LEXEME.pattern}")
_BRACKET = re.compile(rf"[(){{}};]|{_STRING}|{_CHARACTER}")
_DEPTH_STEPS = {"(": 1, "{": 1, ")": -1, "}": -1}
_TOKEN = re.compile(
    rf"[(),]|\d(?:[\w.]|'\w)*|\w+|{_STRING}|{_CHARACTER}|::|\#\#|->|\.\.\.|&&|\|\||[=!<>]=|[^\s\\]", re.ASCII
)


class Token(NamedTuple):
    text: str
    start: int
    source: "Source"
    inert: bool = False
    """This is true once the expander has finished with the token."""
    call: "Call | None" = None
    """This is set on the one token that stands for a call which the expander was told to keep."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Source:
    """The text has one character for each byte of the file."""

    def __init__(self, path: str, text: str) -> None:
        if text.startswith(_UTF16_BOMS):
            raise OpgapError(f"{path} is UTF-16; save it as UTF-8")
        self.path = path
        self.text = text

    @cached_property
    def code(self) -> str:
        """This is the text with its comments turned to spaces, so that offsets hold."""
        return blank_comments(self.text.removeprefix(_BOM).rjust(len(self.text)))

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.end() for match in re.finditer("\n", self.text)]

    def span(self, start: int, end: int) -> Span:
        return Span(self.path, bisect_right(self._line_ends, start) + 1, start, end)

    def error(self, offset: int, message: str) -> "SourceError":
        return SourceError(self.span(offset, offset), message)

    def directives(self) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each preprocessor line, continuations included."""
        text = self.text
        for match in _DIRECTIVE_OR_LEXEME.finditer(text):
            start = match.start()
            if text[start] == "#":
                line = text.rfind("\n", 0, start) + 1
                before = (self.code if "*/" in text[line:start] else text)[line:start]
                if not before.removeprefix(_BOM).strip():
                    yield match.span()

    def tokens(self, code: str, offset: int = 0) -> list[Token]:
        """Return the tokens of `code`, a piece of this file that starts at `offset` and has no comments."""
        # Token() itself would cost a third of the time that reading a provider takes.
        return [tuple.__new__(Token, (m[0], offset + m.start(), self, False, None)) for m in _TOKEN.finditer(code)]


class SourceError(OpgapError):
    """The C++ cannot be read."""

    def __init__(self, span: Span, message: str) -> None:
        super().__init__(f"{span}: {message}")
        self.span = span
        self.message = message


def blank_comments(text: str) -> str:
    if "/" not in text:
        return text
    return _LEXEME.sub(lambda match: " " * len(match[0]) if match[0][0] == "/" else match[0], text)


def punctuation(code: str, start: int) -> Iterator[tuple[str, int, int]]:
    """Yield each parenthesis, brace and semicolon from `start` on, with its end and the depth after it."""
    depth = 0
    for match in _BRACKET.finditer(code, start):
        mark = match[0]
        if len(mark) == 1:
            depth += _DEPTH_STEPS.get(mark, 0)
            yield mark, match.end(), depth


def spell(tokens: Sequence[Token]) -> str:
    """Join tokens into text, with a space only between words and after commas."""
    text = ""
    for token in tokens:
        between_words = text[-1:].replace("_", "a").isalnum() and token.text[:1].replace("_", "a").isalnum()
        text += f" {token.text}" if between_words or text.endswith(",") else token.text
    return text
