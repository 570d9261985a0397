"""What a macro use expands to, in a form in which two uses can be compared."""

from collections.abc import Iterable
from typing import NamedTuple

from opgap.cpp.macros import flatten
from opgap.cpp.source import Token
from opgap.cpp.syntax import Items, nest, split
from opgap.registry.checkout import conventions
from opgap.rewrite.calls import Versions


class Kernel(NamedTuple):
    """A definition, a declaration or a table entry, without its range."""

    op: str
    names: tuple[tuple[str, str], ...]
    """Its provider, domain and types."""
    builder: frozenset[Items] | None
    """The builder's calls, whose order does not matter. Only a definition has them."""
    kernel_class: tuple[str, ...]


def kernels_and_code(tokens: Iterable[Token]) -> tuple[list[tuple[Versions, Kernel]], tuple[str, ...]]:
    """The kernels among expanded tokens, and all other code but semicolons."""
    kernels: list[tuple[Versions, Kernel]] = []
    code: list[str] = []
    for token in tokens:
        form = conventions.form(token.text)
        if not form or not token.call or len(token.call.arguments) < len(form.arguments):
            code += [word for word in flatten([token]) if word != ";"]
            continue
        words = [flatten(argument) for argument in token.call.arguments]
        named = [*form.implied, *zip(form.arguments, map("".join, words), strict=False)]
        values = dict(named)
        names = [pair for pair in named if pair[0] in ("provider", "domain", "tag")]
        kernel = Kernel(
            values["op"],
            tuple(sorted(names, key=lambda pair: pair[0])),
            frozenset(split(nest(words[len(form.arguments) - 1]), ".")) if form.defines else None,
            tuple(word for argument in words[len(form.arguments) :] for word in (",", *argument))[1:],
        )
        kernels.append(((values["since"], values.get("until")), kernel))
    return kernels, tuple(code)
