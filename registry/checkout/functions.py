"""Kernels that a provider registers by calling a function, outside its table."""

import re
from collections.abc import Iterator

from opgap.cpp.macros import Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, nest, split, statement_at
from opgap.registry.checkout.evaluator import Builder, Scope
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.spans import Span

_REGISTER = re.compile(r"[rR]egistry\w*(?:\.|->)(Register)\s*\(")
_TABLE_LOOP = re.compile(r"\bfor\s*\([^{}]*\{[^}]*$")
_FUNCTION_HEAD = re.compile(r"^\w[^\n;{}()]*(?=\([^;{}]*\)\s*(?:const\s*)?\{)", re.MULTILINE)


class _Word(str):
    """A token's text that remembers its offset."""

    start: int


def registered_by_functions(unit: Unit, symbols: Symbols) -> Iterator[tuple[Span, Builder | UnresolvedError]]:
    """Run each function that calls `Register`, with its switches off as in a default session."""
    if "Register(" not in unit.source.text:
        return
    code = unit.code
    starts: dict[int | None, int] = {}
    for call in _REGISTER.finditer(code):
        if not _TABLE_LOOP.search(code, max(0, call.start() - 400), call.start()):
            heads = [head.end() for head in _FUNCTION_HEAD.finditer(code) if head.end() < call.start()]
            starts.setdefault(heads[-1] if heads else None, call.start(1))
    for start, first_call in starts.items():
        results = _run(unit, symbols, start) if start else []
        for offset, value in results or [(first_call, None)]:
            if not isinstance(value, Builder | UnresolvedError):
                value = UnresolvedError("cannot tell which kernel this registers")
            yield unit.source.span(offset, offset + len("Register")), value


def _run(unit: Unit, symbols: Symbols, start: int) -> list[tuple[int, object]]:
    # ORT_RETURN_IF_ERROR and its kin are easier to see through than their expansions.
    macros = {name: macro for name, macro in unit.macros.items() if macro.source is unit.source}
    words = []
    for token in Expander(macros).expand(statement_at(unit, start)):
        words.append(word := _Word(token.text))
        word.start = token.start
    results: list[tuple[int, object]] = []
    match nest(words):
        case (Group("(", parameters), *_, Group("{", body)):
            switches: dict[str, object] = {str(p[1]): False for p in split(parameters) if p[0] == "bool" and p[1:]}
            Scope(
                symbols, unit, switches, lambda word, value: results.append((getattr(word, "start", start), value))
            ).run(body)
    return results
