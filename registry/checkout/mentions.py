"""The three places where a kernel's class is named: its definition, its declaration and its table entry."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from opgap.cpp.macros import Call, flatten
from opgap.cpp.preprocessor import Site, Unit
from opgap.cpp.source import SourceError, Token, spell
from opgap.registry.checkout import conventions
from opgap.registry.checkout.conventions import Form
from opgap.registry.checkout.symbols import Symbols
from opgap.registry.model import ONNX, range_name
from opgap.spans import Span


class Role(StrEnum):
    DEFINITION = "definition"
    DECLARATION = "declaration"
    ENTRY = "table entry"


@dataclass(frozen=True, eq=False, slots=True)
class Mention:
    role: Role
    class_name: str
    """What the linker joins the three by."""
    domain: str
    op: str
    since: int
    until: int | None
    tags: tuple[str, ...]
    """The C++ types in the class name."""
    form: Form
    call: Call
    site: Site
    unit: Unit
    declares: bool = False
    """An entry written `BuildKernelCreateInfo<class ...>` is its own declaration."""

    @property
    def span(self) -> Span:
        """The macro use in plain code that leads here."""
        return self.site.source.span(self.site.start, self.site.end)

    @property
    def in_contrib(self) -> bool:
        return self.site.source.path.startswith(conventions.CONTRIB_FOLDER)

    @property
    def label(self) -> str:
        """The kernel as a message names it, such as `Abs 6-12 for float`."""
        types = f" for {' and '.join(conventions.element_type(tag) or tag for tag in self.tags)}" if self.tags else ""
        domain = "" if self.domain == ONNX else f" in {self.domain}"
        return f"{self.op} {range_name(self.since, self.until)}{types}{domain}"

    @property
    def words(self) -> tuple[str, ...]:
        """The macro call that names the class, without its brackets and commas."""
        return self.form.name, *(word for argument in self.call.arguments for word in flatten(argument))

    @property
    def is_called(self) -> bool:
        """Whether an entry is in no table, but is called where it stands: `BuildKernelCreateInfo<...>()`."""
        after = "".join(token.text for token in self.site.output[-200:] if not token.call)
        return bool(_CALLED.match(self.site.source.code, self.site.end)) or ">()" in after

    def argument(self, meaning: str) -> Sequence[Token]:
        return self.call.arguments[self.form.arguments.index(meaning)]


_CALLED = re.compile(r"\s*>?\s*\(\s*\)")
_CONTEXT = re.compile(r"(?:BuildKernelCreateInfo\s*<\s*(?:class\s+)?|class\s+)(?:\w*\s*::\s*)*$")


def mentions_in(site: Site, unit: Unit, symbols: Symbols) -> Iterator[Mention | SourceError]:
    """Each mention that a macro use expands to, or the reason why one cannot be read."""
    for index, token in enumerate(site.output):
        form = conventions.form(token.text) if token.call else None
        if not form or not token.call:
            continue
        try:
            role, declares = (Role.DEFINITION, False) if form.defines else _role(site, index)
            yield _mention(role, declares, form, token.call, site, unit, symbols)
        except ValueError as error:
            yield SourceError(site.source.span(site.start, site.end), f"{form.name}: {error}")


def _role(site: Site, index: int) -> tuple[Role, bool]:
    before = site.source.code[max(0, site.start - 120) : site.start].rstrip() + " "
    before += "".join(f"{token.text} " for token in site.output[max(0, index - 8) : index])
    context = _CONTEXT.search(before)
    if not context:
        raise ValueError("it is neither a declaration nor a table entry")
    return Role.ENTRY if context[0].startswith("Build") else Role.DECLARATION, "class " in context[0]


def _mention(role: Role, declares: bool, form: Form, call: Call, site: Site, unit: Unit, symbols: Symbols) -> Mention:
    if len(call.arguments) < len(form.arguments) or (not form.defines and len(call.arguments) > len(form.arguments)):
        raise ValueError(f"it has {len(call.arguments)} arguments")
    words = dict(form.implied)
    tags = []
    for meaning, tokens in zip(form.arguments, call.arguments, strict=False):
        if meaning != "builder":
            words[meaning] = tokens[0].text if len(tokens) == 1 else spell(tokens)
            if meaning == "tag":
                tags.append(words[meaning])
    versions = [words[meaning] for meaning in ("since", "until") if meaning in words]
    if not all(version.isdecimal() and len(version) < 11 for version in versions):
        raise ValueError(f"the version {'-'.join(versions)} of {words['op']} is not a number")
    domain = symbols.domain(unit, words["domain"])
    if domain is None:
        raise ValueError(f"no definition was found of {words['domain']}, the domain of {words['op']}")
    class_name = "_".join([words["provider"], words["op"], words["domain"], f"ver{versions[0]}", *versions[1:], *tags])
    since, until = int(versions[0]), int(versions[1]) if versions[1:] else None
    return Mention(role, class_name, domain, words["op"], since, until, tuple(tags), form, call, site, unit, declares)
