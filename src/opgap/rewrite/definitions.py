"""Edits the operator's own files: caps its definitions, and adds one for each new range."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from opgap.cpp.macros import Macro
from opgap.cpp.source import Source
from opgap.edits import Edit, apply, indentation, line_end
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.rewrite.calls import Written, anchor, continued
from opgap.rewrite.constraints import Retyping
from opgap.rewrite.plan import Plan, Range, ShapeError
from opgap.rewrite.twins import Twins
from opgap.templates import Templates

T = TypeVar("T")


@dataclass
class _Anchor:
    """A call in which the version is written, and the definitions that come from it."""

    call: Written
    source: Source
    inside: Macro | None
    """The `#define` that holds the call."""
    definitions: list[Mention] = field(default_factory=list)

    @property
    def end(self) -> int:
        """After the call's semicolon, if it has one."""
        return self.call.span.end + self.source.text.startswith(";", self.call.span.end)


def extended(plan: Plan, provider: Provider, role: Role) -> list[Mention]:
    """The mentions of the kernels that a plan extends, in every build."""
    return [
        mention
        for mention in provider.mentions
        if mention.role is role
        and plan.extends(mention.domain, mention.op, mention.since, mention.until)
        and provider.named(mention.class_name, Role.DEFINITION)
    ]


def listed(plan: Plan, provider: Provider, *roles: Role) -> list[Mention]:
    """Those of `extended` that have a table entry. A kernel that no table lists is left alone."""
    mentions = (mention for role in roles for mention in extended(plan, provider, role))
    return [mention for mention in mentions if provider.named(mention.class_name, Role.ENTRY)]


def ranges_of(plan: Plan, provider: Provider, mention: Mention) -> list[Range]:
    """The new ranges that still allow the types of this kernel."""
    kernel = provider.registration(provider.named(mention.class_name, Role.DEFINITION)[0])
    return [new for new in plan.ranges if plan.carried(kernel, new)]


def definition_edits(plan: Plan, provider: Provider, templates: Templates, together: Sequence[Plan]) -> list[Edit]:
    """Edits inside a `#define` still need `continue_macros`, once those of all plans are known."""
    _require_macros_and_room(plan, provider)
    edits = []
    for run in runs(_anchors(plan, provider), _on_next_line):
        added: dict[Range, list[str]] = defaultdict(list)
        for one in run:
            _require_unshared(one, plan, provider, together)
            twins = Twins(plan.op, one.definitions[0].site.macros, templates, defines=True)
            wanted = {new for definition in one.definitions for new in ranges_of(plan, provider, definition)}
            capped, new_calls = _calls(one.call, [new for new in plan.ranges if new in wanted], plan, twins)
            edits.append(Edit(one.source.path, one.call.span.start, one.call.span.end, capped))
            for new, text in new_calls.items():
                added[new].append(text + ";" * (one.end > one.call.span.end))
            edits += twins.definitions
        edits.append(_insertion(run[-1], [text for new in plan.ranges for text in added[new]]))
        edits += _renames(run[0].inside, plan) if run[0].inside else []
    return edits


def _require_macros_and_room(plan: Plan, provider: Provider) -> None:
    defined = {mention.span for mention in extended(plan, provider, Role.DEFINITION)}
    for kernel in plan.kernels:
        if kernel.span not in defined:
            raise ShapeError(kernel.span, "it is registered by a function, not by a macro")
    starts = {(kernel.domain, plan.op, new.since) for kernel in plan.kernels for new in plan.ranges}
    for one in provider.active(Role.DEFINITION):
        if (one.domain, one.op, one.since) in starts and not provider.entries(one):
            raise ShapeError(one.span, f"{one.label} is defined already, and only lacks its table entry")


def _anchors(plan: Plan, provider: Provider) -> list[_Anchor]:
    anchors: dict[Written, _Anchor] = {}
    for definition in extended(plan, provider, Role.DEFINITION):
        written, call = anchor(definition)
        source = call.name.source
        macros = (outer.macro for outer in call.chain() if outer.macro and outer.macro.source is source)
        inside = next((macro for macro in macros if macro.start < call.name.start < macro.end), None)
        anchors.setdefault(written, _Anchor(written, source, inside)).definitions.append(definition)
    entered = [one for one in anchors.values() if any(map(provider.entries, one.definitions))]
    return sorted(entered, key=lambda one: one.call.span)


def runs(items: Iterable[T], joined: Callable[[T, T], object]) -> list[list[T]]:
    """Cut a sequence wherever two neighbours are not `joined`."""
    found: list[list[T]] = []
    for item in items:
        if found and joined(found[-1][-1], item):
            found[-1].append(item)
        else:
            found.append([item])
    return found


def _on_next_line(last: _Anchor, one: _Anchor) -> object:
    """Calls on consecutive lines, one for each type, are extended as a block."""
    between = one.source.code[last.end : one.call.span.start]
    return last.source is one.source and re.fullmatch(r"[ \t\\\r]*\n[ \t]*", between)


def _require_unshared(one: _Anchor, plan: Plan, provider: Provider, together: Sequence[Plan]) -> None:
    """A version inside a macro, or in a call that registers several operators, is theirs too."""
    version = one.definitions[0].argument("since")[0]
    alike = {other.op for other in together if list(map(str, other.ranges)) == list(map(str, plan.ranges))}
    for other in provider.mentions:
        if other.role is Role.DEFINITION and other.op not in alike and other.argument("since")[0] == version:
            raise ShapeError(
                one.call.span, f"this version is also that of {other.op}, which does not get the same ranges"
            )


def _calls(call: Written, ranges: Sequence[Range], plan: Plan, twins: Twins) -> tuple[str, dict[Range, str]]:
    """What takes the call's place, and the call for each new range. The code that the macro expands to besides its
    kernels must appear once: it moves to the newest range if the call is open, and otherwise stays.
    """
    is_open = call.versions[1] is None
    if is_open and not ranges and twins.expand(call.text(), call.versions).rest:
        ranges = plan.ranges[-1:]
    new_calls = {}
    for new in ranges:
        write = twins.moved if is_open and new is ranges[-1] else twins.alone
        new_calls[new] = write(call, new.arguments, Retyping(plan, new))
    kept = twins.alone(call, (call.versions[0], str(plan.cap))) if is_open else call.text()
    return kept, new_calls


def _insertion(last: _Anchor, calls: Sequence[str]) -> Edit:
    text = last.source.text
    indent = indentation(text, last.call.span.start) or "  " * bool(last.inside)
    separator = "\n\n" if "\n" in last.call.text() and not last.inside else "\n"
    position = line_end(text, last.end)
    if last.inside or last.source.code[last.end : position].strip() or "/*" in text[last.end : position]:
        position = last.end
    return Edit(last.source.path, position, position, "".join(separator + indent + call for call in calls))


def _renames(macro: Macro, plan: Plan) -> Iterator[Edit]:
    """A file's own macro whose name ends in the old version now covers more, and its name should say so."""
    source = macro.source
    name = re.sub(rf"(?<!SINCE)(?<!\d)(?<!_TO)_(?=V?{plan.base.version}$)", "_SINCE_", macro.name)
    if source.path.endswith(".cc") and name not in source.text:
        for use in re.finditer(rf"\b{macro.name}\b", source.text):
            yield Edit(source.path, use.start(), use.end(), name)


def continue_macros(source: Source, edits: Sequence[Edit]) -> Iterator[Edit]:
    """The edits to a file, with those inside each `#define` made one that gives it its backslashes again."""
    remaining = list(edits)
    for start, end in source.directives():
        end = line_end(source.text, end)
        # A new macro is inserted at the end of an old one, and is complete.
        inside = [edit for edit in remaining if start < edit.start <= end and not edit.text.startswith("\n\n")]
        if inside:
            remaining = [edit for edit in remaining if edit not in inside]
            old = source.text[start:end]
            yield Edit(source.path, start, end, continued(apply(old, inside, start), old))
    yield from remaining
