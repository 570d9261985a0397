"""Puts what a macro expands to into a form in which two expansions can be compared."""

from collections.abc import Iterable
from typing import NamedTuple

from opgap.cpp.macros import flatten
from opgap.cpp.source import Token
from opgap.cpp.syntax import Group, Items, nest, split
from opgap.registry.checkout import conventions
from opgap.rewrite.calls import VersionArguments


class ExpandedKernel(NamedTuple):
    """This is a definition, a declaration or a table entry, without its range."""

    op: str
    names: tuple[tuple[str, str], ...]
    """These are the provider, the domain and the types in its class name."""
    constraints: frozenset[tuple[str, Items]]
    builder: frozenset[Items] | None
    """These are the builder's calls other than TypeConstraint, in any order. Only a definition has them."""
    kernel_class: tuple[str, ...]


class Use(NamedTuple):
    """This is an expanded kernel at one place, with its range."""

    versions: VersionArguments
    kernel: ExpandedKernel
    guard: frozenset[str] = frozenset()
    code: tuple[str, ...] = ()
    """This code surrounds a declaration or a table entry in its macro."""


def uses_and_code(tokens: Iterable[Token]) -> tuple[list[Use], tuple[str, ...]]:
    """Return the kernels among expanded tokens, and all other code but semicolons."""
    uses, code = [], []
    for token in tokens:
        form = conventions.form(token.text)
        if not form or not token.call or len(token.call.arguments) < len(form.arguments):
            code += [word for word in flatten([token]) if word != ";"]
            continue
        words = [flatten(argument) for argument in token.call.arguments]
        named = [*form.implied, *zip(form.arguments, map("".join, words), strict=False)]
        values = dict(named)
        names = sorted((pair for pair in named if pair[0] in ("provider", "domain", "tag")), key=lambda pair: pair[0])
        constraints, builder = _split_builder(words[len(form.arguments) - 1]) if form.defines else (frozenset(), None)
        kernel_class = tuple(word for argument in words[len(form.arguments) :] for word in (",", *argument))[1:]
        kernel = ExpandedKernel(values["op"], tuple(names), constraints, builder, kernel_class)
        uses.append(Use((values["since"], values.get("until")), kernel))
    return uses, tuple(code)


def _split_builder(words: list[str]) -> tuple[frozenset[tuple[str, Items]], frozenset[Items]]:
    constraints, others = set(), set()
    for call in split(nest(words), "."):
        match call:
            case ("TypeConstraint", Group("(", (str(name), ",", *types))) if name.startswith('"'):
                constraints.add((name.strip('"'), tuple(types)))
            case _:
                others.add(call)
    return frozenset(constraints), frozenset(others)
