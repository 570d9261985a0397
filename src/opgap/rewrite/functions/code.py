"""Finds the text behind what the evaluator ran, and tries other text in its place."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opgap.cpp.macros import Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.source import Source, SourceError, punctuation
from opgap.cpp.syntax import Group, Items, Word, located, nest
from opgap.edits import Edit, indentation, line_end, line_start
from opgap.registry.checkout import conventions
from opgap.registry.checkout.expressions import Expressions, Run
from opgap.registry.checkout.provider import Provider
from opgap.rewrite.calls import UneditableError, tokens_of
from opgap.spans import Span

_NOT_REPEATABLE = re.compile(r"(?:return|else|do|case|default)\b|(?!std::ignore\b)[^(]*[={]")


class CodeEdit(Edit):
    """This edit changes plain code on purpose. Any other may change only registration macros and their uses."""


@dataclass(frozen=True)
class Piece:
    """This is a stretch of a file."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def span(self) -> Span:
        return self.source.span(self.start, self.end)

    def replaced(self, text: str) -> CodeEdit:
        return CodeEdit(self.source.path, self.start, self.end, text)

    def followed_by(self, statements: Sequence[str]) -> CodeEdit:
        """The statements go on lines of their own, after any comment that ends this piece's line."""
        end = line_end(self.source.text, self.end)
        is_last = not self.source.code[self.end : end].strip() and "/*" not in self.source.text[self.end : end]
        position, indent = end if is_last else self.end, indentation(self.source.text, self.start)
        return CodeEdit(self.source.path, position, position, "".join(f"\n{indent}{one}" for one in statements))

    @property
    def starts_line(self) -> bool:
        return not self.source.text[line_start(self.source.text, self.start) : self.start].strip()


def piece_of(word: Word) -> Piece:
    return Piece(word.token.source, word.token.start, word.token.end)


def extent(items: Items) -> Piece | None:
    """The text of an expression, or None if macros have put it together from several places."""
    first, last = (item.bracket if isinstance(item, Group) else item for item in (items[0], items[-1]))
    last = getattr(last, "closer", "") if isinstance(items[-1], Group) else last
    if not isinstance(first, Word) or not isinstance(last, Word) or first.token.source is not last.token.source:
        return None
    piece = Piece(first.token.source, first.token.start, last.token.end)
    return piece if nest(token.text for token in tokens_of(piece.text)) == items else None


def file_of(source: Source, provider: Provider) -> Unit | None:
    return next((file for file in provider.files if file.source is source), None)


def statement_around(inner: Piece, provider: Provider) -> Piece:
    """The statement of a function that holds a piece, if it can be written twice."""
    file = file_of(inner.source, provider)
    function = file and file.function_at(inner.start)
    if not file or not function or not file.code[inner.start : inner.end + 1].strip():
        raise UneditableError(inner.span, "this is not written in a statement of a function")
    start, parentheses = function.start, 0
    for mark, end, _ in punctuation(file.code, function.start):
        parentheses += {"(": 1, ")": -1}.get(mark, 0)
        if mark == ";" and not parentheses and end > inner.start:
            start += len(file.code[start:end]) - len(file.code[start:end].lstrip())
            statement, code = Piece(inner.source, start, end), file.code[start:end]
            is_whole = code == inner.source.code[start:end] and code.count("{") == code.count("}")
            if is_whole and not _NOT_REPEATABLE.match(code) and not re.match(r"\s*else\b", file.code[end : end + 200]):
                return statement
            break
        if mark in ";{}" and not parentheses and end <= inner.start:
            start = end
    raise UneditableError(inner.span, "the statement that registers it cannot simply be written twice")


def instantiations(name: str, provider: Provider) -> Iterator[tuple[Piece, Piece]]:
    """Each explicit instantiation of a template, with the text between its angle brackets."""
    pattern = re.compile(rf"\btemplate\s+(?!<)[\w:\s]*\b{name}\s*<([^;{{}}]*?)>\s*(?:\([^;{{}}]*\))?\s*;")
    for file in (file for file in provider.files if name in file.source.text):
        for found in pattern.finditer(file.code):
            yield Piece(file.source, *found.span()), Piece(file.source, *found.span(1))


def trial(scope: Expressions, text: str) -> tuple[Expressions, Items]:
    """A copy of a scope in which `text` can run without changing anything, and that text as items."""
    scope.symbols.start_again()
    run = Run(scope.run.switches, scope.run.registering)
    try:
        items = nest(located(Expander(scope.unit.macros, conventions.is_kept_in_function).expand(tokens_of(text))))
    except SourceError:
        items = ()
    return replace(scope, local=ChainMap(dict(scope.local)), run=run), items


def is_visible(name: str, file: Unit) -> bool:
    """Whether a file or its headers declare a function of this name."""
    declared = re.compile(rf"[\w>&*]\s+{name}\s*\(")
    return any(name in one.source.text and declared.search(one.code) for one in (file, *file.includes.values()))
