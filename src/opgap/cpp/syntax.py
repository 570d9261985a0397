"""Parses just enough C++ to follow a declaration: brackets, lists, statements and name lookup."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opgap.cpp.macros import MAX_NESTING, Budget, Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.source import Token, punctuation


class Word(str):
    """A word remembers the token that it came from, so that a value can be traced to its place."""

    token: Token
    closer: "Word"
    """An opening bracket has this once `nest` has paired it."""


def located(tokens: Sequence[Token]) -> list[Word]:
    """This is `flatten`, with words that know their places."""

    def word(text: str, token: Token) -> Word:
        made = Word(text)
        made.token = token
        return made

    words = []
    for token in tokens:
        words.append(word(token.text, token))
        if token.call:
            for index, argument in enumerate(token.call.arguments):
                words += [word("," if index else "(", token), *located(argument)]
            words.append(word(")", token.call.last))
            Budget().spend(len(words), token.source, token.start)
    return words


class Group(NamedTuple):
    """A group holds what is between a pair of brackets."""

    bracket: str
    items: "Items"


Items = tuple[str | Group, ...]

_CLOSERS = {")": "(", "]": "[", "}": "{"}


def nest(words: Iterable[str]) -> Items:
    """Group words by their brackets. A `<` that no `>` closes in time is an operator.

    Brackets past the nesting limit stay words, which nothing that reads groups will accept.
    """
    stack: list[tuple[str, list[str | Group]]] = [("", [])]
    for word in words:
        if word in _CLOSERS or word in (";", "&&", "||"):
            _ungroup_less_than(stack)
        if word in ("(", "[", "{", "<") and len(stack) <= MAX_NESTING:
            stack.append((word, []))
        elif len(stack) > 1 and (word in _CLOSERS or (word == ">" and stack[-1][0] == "<")):
            bracket, items = stack.pop()
            if isinstance(bracket, Word) and isinstance(word, Word):
                bracket.closer = word
            stack[-1][1].append(Group(bracket, tuple(items)))
        else:
            stack[-1][1].append(word)
    _ungroup_less_than(stack)
    return tuple(stack[0][1])


def _ungroup_less_than(stack: list[tuple[str, list[str | Group]]]) -> None:
    while stack[-1][0] == "<":
        less_than, items = stack.pop()
        stack[-1][1].extend([less_than, *items])


def split(items: Items, separator: str = ",") -> list[Items]:
    """Return the non-empty parts between separators."""
    parts: list[list[str | Group]] = [[]]
    for item in items:
        if item == separator:
            parts.append([])
        else:
            parts[-1].append(item)
    return [tuple(part) for part in parts if part]


def words_in(items: Items) -> Iterator[str]:
    for item in items:
        if isinstance(item, Group):
            yield from words_in(item.items)
        else:
            yield item


def arguments_of(name: str, items: Items) -> Iterator[Items]:
    """Yield what stands between the brackets of each call of `name`, at any depth."""
    for before, item in zip((None, *items), items, strict=False):
        if isinstance(item, Group):
            if before == name and item.bracket == "(":
                yield item.items
            yield from arguments_of(name, item.items)


def first_statement(items: Items) -> tuple[Items, Items]:
    """Return the first statement, without its semicolon, and the rest.

    The body of an `if` or a loop becomes a block, and an `if` always gets `else` and a second block.
    """
    match items:
        case (Group("{"), *_):
            return items[:1], items[1:]
        case ("if" | "for" | "while" | "switch" as keyword, *_):
            head = 3 if items[1:2] == ("constexpr",) else 2
            body, rest = first_statement(items[head:])
            statement = (*items[:head], Group("{", (*body, ";")))
            if keyword != "if":
                return statement, rest
            other, rest = first_statement(rest[1:]) if rest[:1] == ("else",) else ((), rest)
            return (*statement, "else", Group("{", (*other, ";"))), rest
    end = items.index(";") if ";" in items else len(items)
    return items[:end], items[end + 1 :]


@dataclass(frozen=True)
class Declaration:
    """This declares an alias, a variable, a function or a function's prototype."""

    unit: Unit
    template: list[Items]
    parameters: list[Items] | None
    """This is None unless it is a function."""
    body: Items | None
    """This is the aliased type, the initializer or the function's statements. A prototype has none."""
    constant: bool = True
    """This is false for a variable that code may change."""
    kind: Items = ()
    """This is the type of a variable."""


_BEFORE = re.compile(r"(?:\b(?!return\b|else\b)\w+\s+|[>&*]\s*)(?:\w+::)*$")
_AFTER = re.compile(r"\s*(?:\[\s*\w*\s*\]\s*)?(?:[({]|=(?!=))")
_TEMPLATE = re.compile(r"template\s*<([^;{}]*?)>\s*[\w:][^;{}]*$")
_CONSTANT = re.compile(r"\b(?:const|constexpr|using)\b[^;{}]*$")


def declarations(unit: Unit, name: str, keep: Callable[[str], object]) -> Iterator[Declaration]:
    """Yield the places outside functions where `unit` declares `name`, with macros expanded."""
    if name not in unit.source.text:
        return
    code = unit.code
    expander = Expander(unit.macros, keep)
    end = 0
    for match in re.finditer(rf"{re.escape(name)}\b", code):
        before = code[max(0, match.start() - 300) : match.start()]
        if match.start() < end or not _AFTER.match(code, match.end()) or not is_declared_at(unit, match.start()):
            continue
        head = _TEMPLATE.search(before)
        template = split(nest(token.text for token in unit.source.tokens(head[1]))) if head else []
        tokens = statement_at(unit, match.end())
        end = tokens[-1].end if tokens else len(code)
        items = nest(located(expander.expand(tokens)))
        size = items[:1] if items and isinstance(items[0], Group) and items[0].bracket == "[" else ()
        kind = (*nest(token.text for token in unit.source.tokens(re.split("[;{}]", before)[-1])), *size)
        match items[len(size) :]:
            case ("=", *value, ";"):
                yield Declaration(unit, template, None, tuple(value), bool(_CONSTANT.search(before)), kind)
            case (Group("{") as value,):
                yield Declaration(unit, template, None, (value,), bool(_CONSTANT.search(before)), kind)
            case (Group("(", parameters), *_, Group("{", body)):
                yield Declaration(unit, template, split(parameters), body)
            case (Group("(", parameters), ";"):
                yield Declaration(unit, template, split(parameters), None)


def is_declared_at(unit: Unit, offset: int) -> bool:
    """Whether the name at `offset` is that of a declaration or a definition, and not a use."""
    before = unit.code[max(0, offset - 80) : offset]
    return bool(_BEFORE.search(before)) and not before.rstrip().endswith("->") and not unit.function_at(offset)


def statement_at(unit: Unit, start: int) -> list[Token]:
    """Return the tokens from `start` to the declaration's semicolon, or to the brace that closes its body."""
    code = unit.code
    assigned = re.match(r"\s*(?:\[\s*\w*\s*\]\s*)?=", code[start : start + 200])
    for mark, end, depth in punctuation(code, start):
        if depth < 0 or (not depth and (mark == ";" or (mark == "}" and not assigned))):
            return unit.source.tokens(code[start:end], start)
    return []
