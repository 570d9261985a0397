"""Cuts macro calls around their versions, and keeps the layout of those that are changed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgap.cpp.macros import Call, Macro, split_arguments
from opgap.cpp.source import Source, Token
from opgap.edits import Edit, apply, line_end, line_start
from opgap.registry.checkout.mentions import Mention
from opgap.spans import Span
from opgap.templates import Templates

VersionArguments = tuple[str, str | None]
"""The first and last version are numbers, or a macro's parameters. The last is None for an open range."""


class UneditableError(Exception):
    """The source is written in a way that opgap cannot edit, so one operator is declined."""

    def __init__(self, span: Span | None, message: str) -> None:
        super().__init__(message)
        self.span, self.message = span, message


@dataclass(frozen=True)
class WrittenCall:
    """The call reads `macro(before, versions, after)`. These texts have no backslashes or carriage returns."""

    span: Span
    macro: str
    before: str
    versions: VersionArguments
    after: str
    column: int

    def text(self) -> str:
        return f"{self.macro}({self.before}{', '.join(filter(None, self.versions))}{self.after})"

    def arguments_for(self, macro: str) -> tuple[str, str]:
        """Return `before` and `after` for another macro. Lines that are aligned to the parenthesis move with it."""
        if self.before.startswith("\n"):
            return self.before, self.after
        old, new = ("\n" + " " * (self.column + len(name) + 1) for name in (self.macro, macro))
        return self.before.replace(old, new), self.after.replace(old, new)


def render_range(templates: Templates, folder: str, since: object, until: object, **values: object) -> str:
    """Render the folder's template for an open range if `until` is None, and its template for a capped one if not."""
    if until is None:
        return templates.render(f"{folder}/unversioned.j2", since=since, **values)
    return templates.render(f"{folder}/versioned.j2", since=since, until=until, **values)


def _cut(name: Token, last: Token, since: Token, until: Token | None) -> WrittenCall:
    text = name.source.text
    before = without_backslashes(text[text.index("(", name.end) + 1 : since.start])
    after = without_backslashes(text[(until or since).end : last.start])
    span = name.source.span(name.start, last.end)
    if until and name.source.code[since.end : until.start].strip(" \t\r\n\\") != ",":
        raise UneditableError(span, f"the two versions are not neighbouring arguments of {name.text}")
    versions = since.text, until.text if until else None
    return WrittenCall(span, name.text, before, versions, after, name.start - line_start(text, name.start))


def call_with_version(mention: Mention) -> tuple[WrittenCall, Call]:
    """Return the call in which a mention's version is written as a number. It may be inside a `#define`."""
    since = mention.argument("since")[0]
    until = mention.argument("until")[0] if mention.until is not None else None
    for call in mention.call.chain():
        if all(_is_argument(token, call) for token in filter(None, (since, until))):
            return _cut(call.name, call.last, since, until), call
    raise UneditableError(mention.span, "its version is not written as a number among the arguments of a macro")


def _is_argument(token: Token, call: Call) -> bool:
    source = call.name.source
    inside = token.source is source is call.last.source and call.name.start < token.start < call.last.start
    alone = any(len(argument) == 1 and argument[0].start == token.start for argument in call.arguments)
    # A token or name that `##` has pasted together is not in the text.
    return inside and alone and all(source.text.startswith(one.text, one.start) for one in (token, call.name))


def calls_passing(macro: Macro, versions: VersionArguments) -> Iterator[WrittenCall]:
    """Yield the calls in a macro's body that are given these parameters as their versions."""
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


def without_backslashes(text: str) -> str:
    return re.sub(r"[ \t]*\\?\r?\n", "\n", text)


def with_backslashes(text: str, original: str) -> str:
    """End every line of a `#define` but the last with a backslash, lined up as in the `original`."""
    lines = without_backslashes(text).split("\n")
    old = original.replace("\r", "").split("\n")
    columns = {len(line) - 1 for line in old[:-1]}
    if len(columns) > 1 and all(not line.endswith("  \\") for line in old[:-1]):
        return " \\\n".join(lines)
    # clang-format puts them one space after the longest line that has one; a wider column was someone's choice.
    chosen = max(columns, default=0)
    is_tight = chosen <= max(map(len, without_backslashes(original).split("\n")[:-1]), default=0) + 1
    width = max(max(map(len, lines[:-1]), default=0) + 1, 0 if is_tight else chosen)
    return "".join(f"{line:<{width}}\\\n" for line in lines[:-1]) + lines[-1]


def restore_backslashes(source: Source, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Yield a file's edits. Those inside one `#define` are merged into one that lines up its backslashes again."""
    remaining = list(edits)
    for start, end in source.directives():
        end = line_end(source.text, end)
        # A new macro is inserted at the end of an old one, and has its backslashes already.
        inside = [edit for edit in remaining if start < edit.start <= end and not edit.text.startswith("\n\n")]
        if inside:
            remaining = [edit for edit in remaining if edit not in inside]
            old = source.text[start:end]
            yield Edit(source.path, start, end, with_backslashes(apply(old, inside, start), old))
    yield from remaining
