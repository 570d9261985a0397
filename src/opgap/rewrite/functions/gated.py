"""Puts a type behind an option for an operator that macros register, as WebGPU does for Clip's int64.

A macro cannot ask for an option. So the type gets a kernel of its own, which a function registers if the option is on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgap.cpp.macros import flatten, split_arguments
from opgap.cpp.source import Source, Token, spell
from opgap.edits import line_start
from opgap.registry.checkout.mentions import Mention
from opgap.registry.checkout.provider import Provider
from opgap.registry.dtypes import ElementType
from opgap.rewrite.calls import tokens_of
from opgap.rewrite.functions.code import CodeEdit, Piece
from opgap.templates import Templates

_REGISTER = re.compile(r"(?m)^[ \t]*((?:[A-Z_]+\()?\w+(?:->|\.)Register\()")
_RETURN = re.compile(r"\breturn\b[^;{}]*;\s*\}$")


@dataclass(frozen=True)
class GatedPlace:
    """This function of a provider's table has an option's value in the parameter `switch`."""

    source: Source
    head: int
    """The classes are declared here, before the function."""
    end: int
    """They are registered here, before the function's last statement."""
    switch: str
    call: str


def place_for(provider: Provider, option: str) -> GatedPlace | None:
    for table in provider.tables:
        for call in _REGISTER.finditer(table.code):
            if not (function := table.function_at(call.start(1))):
                continue
            parameters = re.findall(r"\w+", table.code[function.start : table.code.index(")", function.start)])
            switch = next((one for one in parameters if provider.functions.switches.key_of(one) == option), None)
            last = _RETURN.search(table.code[: function.end], function.start)
            blank = [*re.finditer(r"\n[ \t\r]*\n", table.source.text[: function.start])]
            if switch and last and blank:
                return GatedPlace(table.source, blank[-1].end(), line_start(table.code, last.start()), switch, call[1])
    return None


def gated_edits(
    kernels: Sequence[tuple[Mention, str]], new: ElementType, place: GatedPlace, templates: Templates
) -> Iterator[CodeEdit]:
    """Each definition gets a copy in which the named constraint has the new type alone."""
    classes = []
    for definition, name in kernels:
        op, domain, provider = (spell(definition.argument(one)) for one in ("op", "domain", "provider"))
        versions = [str(one) for one in (definition.since, definition.until) if one]
        rest = definition.call.arguments[len(definition.form.arguments) :]
        text = templates.render(
            "cpp/gated_kernel.j2",
            names=[op, domain, *versions],
            type=new.cpp,
            provider=provider,
            builder=_with_one_type(definition.argument("builder"), name, new),
            kernel_class=", ".join(map(spell, rest)),
        )
        site = definition.site
        yield Piece(site.source, site.start, site.end + site.source.code.startswith(";", site.end)).followed_by([text])
        macro = f"ONNX_OPERATOR_{'VERSIONED_' if definition.until else ''}TYPED_KERNEL_CLASS_NAME"
        classes.append(f"{macro}({', '.join([provider, domain, *versions, str(new.cpp), op])})")
    values = {"switch": place.switch, "call": place.call, "closing": ")" * place.call.count("("), "classes": classes}
    yield CodeEdit(place.source.path, place.head, place.head, "".join(f"class {one};\n" for one in classes) + "\n")
    yield CodeEdit(place.source.path, place.end, place.end, templates.render("cpp/gated_entries.j2", **values) + "\n\n")


def _with_one_type(builder: Sequence[Token], name: str, new: ElementType) -> str:
    tokens = list(tokens_of(" ".join(flatten(builder))))
    words = [token.text for token in tokens]
    opening = next(
        index for index in range(1, len(words)) if words[index - 1 : index + 2] == ["TypeConstraint", "(", f'"{name}"']
    )
    end = split_arguments(tokens, opening)[1] - 1
    return spell([*tokens[: opening + 3], *tokens_of(f"DataTypeImpl::GetTensorType<{new.cpp}>()"), *tokens[end:]])
