"""Edits the C++ of a version change: caps a kernel's definitions and list items, and copies them for each new range."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from opgap.cpp.macros import Macro
from opgap.cpp.source import Source
from opgap.edits import Edit, indentation, line_end
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.rewrite.calls import UneditableError, WrittenCall, call_with_version, without_backslashes
from opgap.rewrite.companions import CallWriter
from opgap.rewrite.constraints import Carryover
from opgap.rewrite.functions.code import Piece, statement_around
from opgap.rewrite.tables import NewItem, consecutive_groups, item_of
from opgap.templates import Templates


@dataclass
class _DefiningCall:
    """The version is written in this call, and `definitions` come from it."""

    call: WrittenCall
    source: Source
    inside: Macro | None
    """This `#define` holds the call."""
    definitions: list[Mention] = field(default_factory=list)

    @property
    def semicolon(self) -> str:
        return ";" if self.source.text.startswith(";", self.call.span.end) else ""

    @property
    def end(self) -> int:
        return self.call.span.end + len(self.semicolon)


def definition_edits(
    definitions: Sequence[Mention],
    ranges: Sequence[Carryover],
    ranges_of: Callable[[Mention], Sequence[Carryover]],
    alike: Collection[str],
    provider: Provider,
    templates: Templates,
) -> Iterator[Edit]:
    """Each definition gets those `ranges` that `ranges_of` picks. The operators in `alike` get the same `ranges`."""
    # Calls on consecutive lines, one for each type, are extended as a block.
    for block in consecutive_groups(_defining_calls(definitions, provider), _on_next_line):
        added: dict[Carryover, list[str]] = defaultdict(list)
        for one in block:
            _require_unshared(one, provider, alike)
            call, first = one.call, one.definitions[0]
            writer = CallWriter(first.op, first.site.macros, templates, defines=True)
            wanted = {new for definition in one.definitions for new in ranges_of(definition)}
            own = [new for new in ranges if new in wanted]
            # The macro's other code must appear once. It moves to the newest range if the call is open, or else stays.
            is_open = call.versions[1] is None
            if is_open and not own and writer.expand(call).rest:
                own = [ranges[-1]]
            for new in own:
                write = writer.with_other_code if is_open and new is own[-1] else writer.kernels_only
                added[new].append(write(call, new.arguments, new) + one.semicolon)
            yield Edit.replacing(call.span, writer.capped(call, ranges[0].since - 1) if is_open else call.text())
            yield from writer.definitions
        yield _insertion(block[-1], [text for new in ranges for text in added[new]])
        if block[0].inside:
            yield from _rename_macro(block[0].inside, ranges[0].base.version)


def item_edits(
    mention: Mention, cap: int, ranges: Sequence[Carryover], provider: Provider, templates: Templates
) -> Iterator[Edit | NewItem]:
    """Cap a declaration or a table entry in place, and copy it for each range."""
    call, _ = call_with_version(mention)
    item, text = item_of(mention), mention.site.source.text
    if call.span != mention.span or not item.is_alone:
        message = f"its {mention.role} is made by a macro that holds the version or other kernels"
        raise UneditableError(mention.span, message)
    writer = CallWriter(mention.op, mention.site.macros, templates, defines=False)
    if mention.until is None:
        yield Edit.replacing(call.span, writer.capped(call, cap))
    copies = [writer.kernels_only(call, new.arguments) for new in ranges]
    if mention.role is Role.ENTRY and mention.is_called:
        statement = statement_around(Piece(item.source, call.span.start, call.span.end), provider)
        prefix, suffix = text[statement.start : call.span.start], text[call.span.end : statement.end]
        yield statement.followed_by([prefix + copy + suffix for copy in copies])
    else:
        prefix, suffix = without_backslashes(text[item.start : call.span.start]), text[call.span.end : item.end]
        yield from (NewItem(item, new.since, prefix + copy + suffix) for new, copy in zip(ranges, copies, strict=True))
    yield from writer.definitions


def _defining_calls(definitions: Sequence[Mention], provider: Provider) -> list[_DefiningCall]:
    """Return the calls that define at least one kernel which a table lists, in the order of the source."""
    calls: dict[WrittenCall, _DefiningCall] = {}
    for definition in definitions:
        written, call = call_with_version(definition)
        source = call.name.source
        macros = (outer.macro for outer in call.chain() if outer.macro and outer.macro.source is source)
        inside = next((macro for macro in macros if macro.start < call.name.start < macro.end), None)
        calls.setdefault(written, _DefiningCall(written, source, inside)).definitions.append(definition)
    listed = [one for one in calls.values() if any(map(provider.entries, one.definitions))]
    return sorted(listed, key=lambda one: one.call.span)


def _on_next_line(last: _DefiningCall, one: _DefiningCall) -> object:
    between = one.source.code[last.end : one.call.span.start]
    return last.source is one.source and re.fullmatch(r"[ \t\\\r]*\n[ \t]*", between)


def _require_unshared(one: _DefiningCall, provider: Provider, alike: Collection[str]) -> None:
    """Several operators may share a version that is inside a macro, or in a call that registers them all."""
    version = one.definitions[0].argument("since")[0]
    for other in provider.mentions:
        if other.role is Role.DEFINITION and other.op not in alike and other.argument("since")[0] == version:
            message = f"this version is also that of {other.op}, which does not get the same ranges"
            raise UneditableError(one.call.span, message)


def _insertion(last: _DefiningCall, calls: Sequence[str]) -> Edit:
    text = last.source.text
    indent = indentation(text, last.call.span.start) or ("  " if last.inside else "")
    separator = "\n\n" if "\n" in last.call.text() and not last.inside else "\n"
    position = line_end(text, last.end)
    if last.inside or last.source.code[last.end : position].strip() or "/*" in text[last.end : position]:
        position = last.end
    return Edit(last.source.path, position, position, "".join(separator + indent + call for call in calls))


def _rename_macro(macro: Macro, old_version: int) -> Iterator[Edit]:
    """A file's own macro whose name ends in the old version now covers more, and its name should say so."""
    source = macro.source
    name = re.sub(rf"(?<!SINCE)(?<!\d)(?<!_TO)_(?=V?{old_version}$)", "_SINCE_", macro.name)
    if source.path.endswith(".cc") and name not in source.text:
        for use in re.finditer(rf"\b{macro.name}\b", source.text):
            yield Edit(source.path, use.start(), use.end(), name)
