"""Registers one more instance of a kernel whose class is a template on its type, as WebGPU's Range is."""

import re
from collections.abc import Iterator

from opgap.cpp.syntax import Word, words_in
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.values import Builder
from opgap.registry.dtypes import ElementType
from opgap.registry.model import Registration
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.functions.code import CodeEdit, extent, instantiations, piece_of, statement_around

_FIXED_WIDTH = re.compile(
    r"\bbit_cast<u?int(\d+)_t>|static_assert\(sizeof\(T\) == (?:(\d+)|sizeof\(\w+?(\d+)(?:_t)?\))"
)


def instance_edits(sibling: Registration, old: ElementType, new: ElementType, provider: Provider) -> Iterator[CodeEdit]:
    """Copy the statement that registers `sibling` for the type `old`, and the instantiations that it needs."""
    call = next((call for kernel, call in provider.calls if kernel == sibling), None)
    if not call:
        message = "each type has a kernel and table entries of its own, and opgap does not add those yet"
        raise UneditableError(sibling.span, message)
    assert isinstance(call.value, Builder) and old.cpp and new.cpp
    words = [word for one in reversed(call.statements) for word in words_in(one.items) if word == old.cpp]
    if not words or not isinstance(words[0], Word):
        raise UneditableError(sibling.span, f"{old.cpp} is not written in the statement that registers it")
    statement = statement_around(piece_of(words[0]), provider)
    builder = call.value.version_call and extent((call.value.version_call,))
    source = builder.source if builder else statement.source
    for found in _FIXED_WIDTH.finditer(source.code):
        if (bits := int(found[1] or found[3] or 0) or 8 * int(found[2])) != new.bits:
            message = f"this code compiles only for a type of {bits} bits, and {new.name} has {new.bits}"
            raise UneditableError(source.span(*found.span()), message)
    spelled = re.compile(rf"\b{old.cpp}\b")
    yield statement.followed_by([spelled.sub(new.cpp, statement.text)])
    for name in {sibling.op, *re.findall(rf"(\w+)\s*<[^<>]*\b{old.cpp}\b", statement.text)}:
        lines = [(line, arguments.text.strip()) for line, arguments in instantiations(name, provider)]
        written = {arguments for _, arguments in lines}
        for line, arguments in lines:
            if spelled.search(arguments) and spelled.sub(new.cpp, arguments) not in written:
                yield line.followed_by([spelled.sub(new.cpp, line.text)])
