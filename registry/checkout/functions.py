"""The functions that fill a provider's registry: which ones a build calls, and what they add outside the table."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence

from opgap.cpp.bodies import Function
from opgap.cpp.macros import Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, nest, split, statement_at
from opgap.registry.checkout.evaluator import Builder, Scope
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.spans import Span

_REGISTER = re.compile(r"Register(?:(?<=\.Register)|(?<=->Register))\s*\(")
_CALL = re.compile(r"\b(\w++)\s*+\((\s*+(?:\w*+::)*+KernelRegistry\b)?", re.ASCII)
"""With the second group, it is no call but the head of a function that takes a registry."""
_LAST_WORD = re.compile(r"\b(\w+)\W*$")
_LOOP = re.compile(r"\bfor\s*\((?:[^:;{}]*?\b(\w+)\s*:(?!:))?[^}]*$")


class _Word(str):
    """A token's text that remembers its offset."""

    start: int


def switched_off(units: Sequence[Unit]) -> set[str]:
    """The functions that fill a registry and are called only under an `#if` that this build skips."""
    users = [unit for unit in units if "KernelRegistry" in unit.source.text]
    written = {found for unit in users for found in _CALL.findall(unit.source.code)}
    live = {found for unit in users for found in _CALL.findall(unit.code)}
    skipped = {name for name, head in written - live if not head} & {name for name, head in live if head}
    if not skipped:
        return skipped
    directives = (unit.source.code[start:end] for unit in users for start, end in unit.source.directives())
    return skipped - {name for text in directives for name, _ in _CALL.findall(text)}


def registered_by_functions(unit: Unit, symbols: Symbols) -> Iterator[tuple[Span, Builder | UnresolvedError]]:
    """Run each function that calls `Register`, with its switches off as in a default session."""
    if not _REGISTER.search(unit.source.text):
        return
    code = unit.code
    in_tables = set()
    first_calls: dict[Function | None, int] = {}
    for call in _REGISTER.finditer(code):
        if _is_in_table_loop(code, call.start()):
            in_tables.add(call.start())
        elif _is_on_registry(code, call.start(), function := unit.function_at(call.start())):
            first_calls.setdefault(function, call.start())
    for function, first_call in first_calls.items():
        results = (
            [found for found in _run(unit, symbols, function.start) if found[0] not in in_tables] if function else []
        )
        for offset, value in results or [(first_call, None)]:
            if not isinstance(value, Builder | UnresolvedError):
                value = UnresolvedError("cannot tell which kernel this registers")
            yield unit.source.span(offset, offset + len("Register")), value


def _is_in_table_loop(code: str, call: int) -> bool:
    """A table's loop calls each of its elements: `entry()` or `table[i]()`."""
    loop = _LOOP.search(code, max(0, call - 400), call)
    if not loop:
        return False
    element = rf"\b{loop[1]}\)?" if loop[1] else r"\]"
    return bool(re.search(rf"{element}\s*\(\s*\)", code[loop.start() : call + 80]))


def _is_on_registry(code: str, call: int, function: Function | None) -> bool:
    receiver = _LAST_WORD.search(code[max(0, call - 100) : call])
    if not receiver or "registry" in receiver[1].lower():
        return True
    head = code[function.start : min(call, function.start + 400)] if function else ""
    return bool(re.search(rf"\bKernelRegistry\W+{receiver[1]}\b", head))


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
            given: dict[str, object] = {
                str(declared[-1]): False if "bool" in declared else UnresolvedError(f"{declared[-1]} is a parameter")
                for parameter in split(parameters)
                for declared in split(parameter, "=")[:1]
            }
            scope = Scope(
                symbols,
                unit,
                ChainMap(given),
                lambda word, value: results.append((getattr(word, "start", start), value)),
            )
            try:
                scope.run(body)
            except (UnresolvedError, RecursionError):
                results.append((start, UnresolvedError("the function is too long or too deep to follow")))
    return results
