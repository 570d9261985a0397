"""What can be told of code that registers kernels and could not be run: where it is, and whose kernels it may be."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opgap.cpp.bodies import Function
from opgap.cpp.macros import Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, Items, arguments_of, nest, split, statement_at
from opgap.registry.checkout import conventions
from opgap.spans import Span

_LONGEST_INDENT = 1000
_CALL_WITH_REGISTRY = re.compile(r"(?<![\w.>])(Register\w+)\s*\(\s*[*&]?\s*(\w+)(?:\.get\(\))?\s*[,)]")
_OTHER_DOMAINS = re.compile("Contrib|Nhwc|Training")


class Absent(NamedTuple):
    """A part of a provider that was not read."""

    span: Span | None
    name: str
    message: str
    may_hold_onnx: bool = True
    """It may hold a kernel of any ONNX operator. A header, or the table of another domain, does not."""


def operators_of(
    function: Function | None, unit: Unit, units: Sequence[Unit], listed: Sequence[str]
) -> tuple[str, ...]:
    """The operators that a function may register. Empty, which means any, unless each of its kernels is named.

    `listed` has the operators of the table entries that stand in the function.
    """
    if function is None:
        return ()
    tokens = Expander(unit.macros, conventions.is_kept).expand(statement_at(unit, function.start))
    match nest(token.text for token in tokens):
        case (Group("(", parameters), *_, Group("{", body)):
            pass
        case _:
            return ()
    names: list[str | None] = []
    for argument in arguments_of("SetName", body):
        names += _strings_behind(argument, split(parameters), function, units)
    for argument in arguments_of("Register", body):
        if not (listed and "BuildKernelCreateInfo" in argument) and not (names and _is_built_here(argument)):
            return ()
    return () if None in names else tuple(dict.fromkeys(filter(None, [*names, *listed])))


def _is_built_here(argument: Items) -> bool:
    """Whether the kernel comes from a builder, which the function's own `SetName` has named."""
    return any(True for _ in arguments_of("Build", argument))


def _strings_behind(
    argument: Items, parameters: Sequence[Items], function: Function, units: Sequence[Unit]
) -> list[str | None]:
    """A string, or those that the callers pass for a parameter. None stands for one that is not known."""
    positions = [index for index, one in enumerate(parameters) if split(one, "=")[0][-1:] == argument]
    if not positions or not function.name:
        return [_string(argument)]
    found: list[str | None] = []
    for unit in (unit for unit in units if function.name in unit.source.text):
        for use in re.finditer(rf"\b{function.name}\b\s*", unit.source.code):
            caller = unit.function_at(use.start())
            match nest(token.text for token in statement_at(unit, use.end())) if caller else ():
                case (Group("(", given), *_) if len(passed := split(given)) > positions[0]:
                    found.append(_string(passed[positions[0]]))
                case _ if use.end() != function.start:
                    found.append(None)
    return found or [None]


def _string(items: Items) -> str | None:
    match items:
        case (str(word),) if re.fullmatch(r'"\w+"', word):
            return word[1:-1]
    return None


def absent_parts(tables: Sequence[Unit], units: Sequence[Unit], folder: str) -> Iterator[Absent]:
    """What the files of a provider's tables call or include to get more kernels, where the checkout lacks it."""
    own = [f"{top.partition('/')[2]}/{folder}/" for top in (conventions.PROVIDERS_FOLDER, conventions.CONTRIB_FOLDER)]
    for unit in tables:
        for include in unit.missing:
            in_function = unit.function_at(include.start) is not None
            if in_function or include.path.startswith(tuple(own)):
                message = f"{include.path} was not found, so the kernels behind it were not checked"
                yield Absent(unit.source.span(include.start, include.start), include.path, message, in_function)
        for call in _CALL_WITH_REGISTRY.finditer(unit.code):
            if not re.search(rf"KernelRegistry\W+{call[2]}\b|\b{call[2]}\s*=[^;]*KernelRegistry", unit.code):
                continue  # It registers something else, such as streams.
            body = re.compile(rf"\b{call[1]}\s*\([^;{{}}]*\)\s*\{{")
            if not any(call[1] in one.source.text and body.search(one.source.code) for one in units):
                message = f"no definition of {call[1]} was found, so its kernels were not checked"
                yield Absent(unit.source.span(*call.span(1)), call[1], message, not _OTHER_DOMAINS.search(call[1]))


def unread_use(table: Unit, op: str) -> Span | None:
    """Where the operator is the argument of a macro that leads to no kernel, as when the macro's header is absent."""
    # A pattern that starts with the name is found many times quicker.
    for use in re.finditer(rf"{re.escape(op)}\s*[,)]", table.code):
        before = table.code[max(0, use.start() - _LONGEST_INDENT) : use.start()]
        if before.rstrip().endswith(("(", ",")) and not table.has_site_at(use.start()):
            return table.source.span(*use.span())
    return None
