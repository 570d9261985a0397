"""Macro calls as they are written, and the layout that a changed one keeps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgap.cpp.macros import Call, Macro, split_arguments
from opgap.cpp.source import Source, Token
from opgap.edits import line_start
from opgap.registry.checkout.mentions import Mention
from opgap.rewrite.plan import ShapeError
from opgap.spans import Span

Versions = tuple[str, str | None]
"""The first and last version as text: numbers, or a macro's parameters. The last is None for an open range."""

_CONTINUATION = re.compile(r"[ \t]*\\?\r?\n")


@dataclass(frozen=True)
class Written:
    """A call, cut around its version arguments. Its text has no backslashes or carriage returns."""

    span: Span
    macro: str
    before: str
    versions: Versions
    after: str
    column: int
    """Where the call starts in its line."""

    def text(self) -> str:
        return f"{self.macro}({self.before}{', '.join(filter(None, self.versions))}{self.after})"

    def arguments_for(self, macro: str) -> tuple[str, str]:
        """`before` and `after`, with lines that are aligned to the parenthesis moved along with it."""
        if self.before.startswith("\n"):
            return self.before, self.after
        parenthesis = self.column + len(self.macro) + 1
        moved = "\n" + " " * (parenthesis + len(macro) - len(self.macro))
        return self.before.replace("\n" + " " * parenthesis, moved), self.after.replace("\n" + " " * parenthesis, moved)


def logical(text: str) -> str:
    return _CONTINUATION.sub("\n", text)


def _cut(name: Token, last: Token, since: Token, until: Token | None) -> Written:
    text = name.source.text
    before = text[text.index("(", name.end) + 1 : since.start]
    after = text[(until or since).end : last.start]
    span = name.source.span(name.start, last.end)
    if until and name.source.code[since.end : until.start].strip(" \t\r\n\\") != ",":
        raise ShapeError(span, f"the two versions are not neighbouring arguments of {name.text}")
    versions = since.text, until.text if until else None
    return Written(
        span, name.text, logical(before), versions, logical(after), name.start - line_start(text, name.start)
    )


def anchor(mention: Mention) -> tuple[Written, Call]:
    """The call in which a mention's version is written as a number. It may be inside a `#define`."""
    since = mention.argument("since")[0]
    until = mention.argument("until")[0] if mention.until is not None else None
    for call in mention.call.chain():
        if all(_is_argument(token, call) for token in filter(None, (since, until))):
            return _cut(call.name, call.last, since, until), call
    raise ShapeError(mention.span, "its version is not written as a number among the arguments of a macro")


def _is_argument(token: Token, call: Call) -> bool:
    source = call.name.source
    inside = token.source is source is call.last.source and call.name.start < token.start < call.last.start
    alone = any(len(argument) == 1 and argument[0].start == token.start for argument in call.arguments)
    # A pasted token or name is not in the text.
    return inside and alone and all(source.text.startswith(one.text, one.start) for one in (token, call.name))


def calls_passing(macro: Macro, versions: Versions) -> Iterator[Written]:
    """The calls in a macro's body that are given these parameters as their versions."""
    body, index = macro.body, 0
    while index < len(body) - 1:
        if not body[index].text.isidentifier() or body[index + 1].text != "(":
            index += 1
            continue
        arguments, end = split_arguments(body, index + 1)
        alone = {argument[0].text: argument[0] for argument in arguments if len(argument) == 1}
        if all(version in alone for version in filter(None, versions)):
            yield _cut(body[index], body[end - 1], alone[versions[0]], alone.get(versions[1] or ""))
        index = end


def tokens_of(text: str) -> Sequence[Token]:
    source = Source("<patch>", text)
    return source.tokens(source.code)


def continued(text: str, like: str) -> str:
    """A `#define` with a backslash on every line but the last, lined up in the way that those of `like` are."""
    lines = logical(text).split("\n")
    old = like.replace("\r", "").split("\n")
    columns = {len(line) - 1 for line in old[:-1]}
    if len(columns) > 1 and all(not line.endswith("  \\") for line in old[:-1]):
        return " \\\n".join(lines)
    # clang-format puts them one space after the longest line that has one; a wider column was someone's choice.
    chosen = max(columns, default=0)
    is_tight = chosen <= max(map(len, logical(like).split("\n")[:-1]), default=0) + 1
    width = max(max(map(len, lines[:-1]), default=0) + 1, 0 if is_tight else chosen)
    return "".join(f"{line:<{width}}\\\n" for line in lines[:-1]) + lines[-1]
