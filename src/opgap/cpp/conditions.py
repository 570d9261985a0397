"""Normalizes and evaluates the conditions of `#if`."""

import operator
import re
from collections.abc import Callable, Mapping

from opgap.cpp.macros import MAX_NESTING, Budget, Expander, Macro
from opgap.cpp.source import Source, SourceError

Guard = tuple[str, ...]
"""A guard is the conditions around a piece of code, outermost first. `#ifndef X` is `!defined(X)`."""


def _divide(a: int, b: int) -> int:
    """Round toward zero, as C does. Dividing by zero gives 0, since `0 && 1 / 0` is valid."""
    return 0 if b == 0 else (a // b if (a < 0) == (b < 0) else -(-a // b))


def _int64(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


_BY_PRECEDENCE: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
]
_BINARY = {mark: (level, apply) for level, table in enumerate(_BY_PRECEDENCE) for mark, apply in table.items()}
_UNARY: dict[str, Callable[[int], int]] = {"!": operator.not_, "-": operator.neg, "+": operator.pos, "~": operator.inv}
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_SINGLE_TEST = re.compile(r"(!?)defined\((\w+)\)")


def normalize(keyword: str, text: str) -> str:
    """Return one spelling for the condition of any `#if...` or `#elif...` directive."""
    text = " ".join(text.replace("\\", " ").split())
    if keyword.endswith("def"):
        negation = "!" if keyword.endswith("ndef") else ""
        return f"{negation}defined({text.partition(' ')[0]})"
    text = re.sub(r"\b(or|and|not)\b", lambda match: {"or": "||", "and": "&&", "not": "!"}[match[0]], text)
    return _DEFINED.sub(lambda match: f"defined({match[1] or match[2]})", text)


def negate(condition: str) -> str:
    if single := _SINGLE_TEST.fullmatch(condition):
        return condition[1:] if single[1] else f"!{condition}"
    return f"!({condition})"


def flags_in(guard: Guard) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", " ".join(guard))) - {"defined"}


def define(flags: Mapping[str, str]) -> dict[str, Macro]:
    """Return the macros that `-D NAME=VALUE` makes."""
    sources = {name: Source("<command line>", f" {value}") for name, value in flags.items()}
    return {name: Macro(name, source, 0, 0, len(source.text)) for name, source in sources.items()}


def holds(condition: str, macros: Mapping[str, Macro], budget: Budget | None = None) -> bool:
    """Evaluate a normalized condition. Raise ValueError if it is not an expression."""
    if single := _SINGLE_TEST.fullmatch(condition):
        return (single[2] in macros) != bool(single[1])
    text = _DEFINED.sub(lambda match: str(int(match[1] in macros)), condition)
    try:
        tokens = Expander(macros, budget=budget).expand(Source("#if", text).tokens(text))
    except SourceError as error:
        raise ValueError(error.message) from error
    spaced = " ".join(token.text for token in tokens).replace("< <", "<<").replace("> >", ">>")
    words = re.findall(r"\w[\w']*|<<|>>|&&|\|\||[=!<>]=|\S", spaced)[::-1]
    value = _expression(words, 0, 0)
    if words:
        raise ValueError(f"unexpected {words[-1]}")
    return bool(value)


def _take(words: list[str], expected: str = "") -> str:
    if not words or expected not in ("", words[-1]):
        raise ValueError(f"expected {expected or 'a value'}")
    return words.pop()


def _expression(words: list[str], level: int, depth: int) -> int:
    """Parse by precedence climbing. `words` is reversed, and is consumed from its end."""
    value = _operand(words, depth + 1)
    while words and words[-1] in _BINARY and _BINARY[words[-1]][0] >= level:
        strength, apply = _BINARY[words.pop()]
        value = _int64(apply(value, _expression(words, strength + 1, depth + 1)))
    if not level and words[-1:] == ["?"]:
        words.pop()
        chosen, _, other = _expression(words, 0, depth + 1), _take(words, ":"), _expression(words, 0, depth + 1)
        return chosen if value else other
    return value


def _operand(words: list[str], depth: int) -> int:
    if depth > MAX_NESTING:
        raise ValueError(f"it nests deeper than {MAX_NESTING}")
    word = _take(words)
    if word in _UNARY:
        return _int64(_UNARY[word](_operand(words, depth + 1)))
    if word == "(":
        value = _expression(words, 0, depth)
        _take(words, ")")
        return value
    if word[0].isdigit():
        digits = word.rstrip("uUlL").replace("'", "")
        return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    if not word.isidentifier():
        raise ValueError(f"unexpected {word}")
    # The name is `__has_include` or a macro from a header that the checkout lacks, so its arguments are skipped.
    unclosed = 0
    while unclosed or words[-1:] == ["("]:
        unclosed += {"(": 1, ")": -1}.get(_take(words), 0)
    return int(word == "true")
