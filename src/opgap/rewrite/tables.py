"""Finds the lists of forward declarations and of table entries, and files new items in them by opset."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

from opgap.cpp.outline import Conditional, outline
from opgap.cpp.preprocessor import Site
from opgap.cpp.source import Source
from opgap.edits import Edit, indentation, line_end, line_start
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.templates import Templates

T = TypeVar("T")

BESIDE_SIBLING = 0
"""An item of this version goes under no heading."""

_PREFIX = re.compile(r"(?:BuildKernelCreateInfo\s*<\s*)?(?:class\s+)?(?:\w+::)*$")
_SUFFIX = re.compile(r"(\s*>)?(\s*[,;])?")
_BETWEEN_ITEMS = re.compile(r"(?:\s|#.*|BuildKernelCreateInfo<void>,)*+")
_HEADING = re.compile(r"(?im)^([ \t]*//\s*op ?set\s*)(\d+)(?: ?(?:-|to) ?\d+)?([.:]?)[ \t]*\r?$")

_outline = lru_cache(maxsize=4)(outline)


@dataclass(frozen=True)
class Item:
    """An item is a declaration or a table entry, with its `class` or `BuildKernelCreateInfo<>`."""

    mention: Mention
    source: Source
    start: int
    end: int
    stop: int
    """The comma or semicolon after `end` stops here. A table's last entry may have none."""

    @property
    def is_alone(self) -> bool:
        """This is true if its macro names no other kernel."""
        return sum(bool(token.call) for token in self.mention.site.output) == 1

    @property
    def separator(self) -> str:
        return ";" if self.mention.role is Role.DECLARATION else ","


@dataclass(frozen=True)
class NewItem:
    sibling: Item
    """The new item goes into the same list as this one, and under the same `#if`s."""
    version: int
    text: str


def item_of(mention: Mention) -> Item:
    return Item(mention, mention.site.source, *extent(mention.site))


def extent(site: Site) -> tuple[int, int, int]:
    """Return the `start`, `end` and `stop` that a macro use has as an `Item`."""
    code = site.source.code
    prefix, suffix = _PREFIX.search(code, max(0, site.start - 120), site.start), _SUFFIX.match(code, site.end)
    assert prefix and suffix
    return prefix.start(), site.end + len(suffix[1] or ""), suffix.end()


def placement_edits(added: Sequence[NewItem], provider: Provider, templates: Templates) -> Iterator[Edit]:
    """Put new items under their `// Opset N` heading if the list has such headings, or else after their siblings."""
    sources = {new.sibling.source for new in added}
    mentions = (one for one in provider.mentions if one.role is not Role.DEFINITION and one.site.source in sources)
    for members in lists_of(mentions):
        present = {item.mention for item in members}
        unplaced = [new for new in added if new.sibling.mention in present]
        for version in sorted({new.version for new in unplaced}):
            if place := _section_end(members, version):
                position, heading, guards = place
                own = [new for new in unplaced if new.version == version and guards.keys() <= _guards(new).keys()]
                unplaced = [new for new in unplaced if new not in own]
                if own:
                    text = templates.render("cpp/section.j2", heading=heading, groups=list(_by_guard(own, guards)))
                    yield Edit(members[0].source.path, position, position, text)
        yield from _after_siblings(unplaced)


def lists_of(mentions: Iterable[Mention]) -> list[list[Item]]:
    """Group the mentions' items by the table, or the block of declarations, that they are in."""
    return consecutive_groups(sorted(map(item_of, mentions), key=lambda item: item.mention.span), _in_one_list)


def next_section_start(members: Sequence[Item], version: int) -> int:
    """Return where the first heading of a later opset starts, or else where the list ends."""
    return next((one.start() for one in _headings(members) if int(one[2]) > version), members[-1].stop)


def consecutive_groups(items: Iterable[T], joined: Callable[[T, T], object]) -> list[list[T]]:
    """Cut a sequence wherever two neighbours are not `joined`."""
    groups: list[list[T]] = []
    for item in items:
        if groups and joined(groups[-1][-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def _headings(members: Sequence[Item]) -> list[re.Match[str]]:
    text = members[0].source.text
    # The first heading is above the first item.
    top = line_start(text, max(0, line_start(text, members[0].start) - 1))
    return list(_HEADING.finditer(text, top, members[-1].start))


def _in_one_list(last: Item, item: Item) -> object:
    return last.source is item.source and _BETWEEN_ITEMS.fullmatch(item.source.code, last.stop, item.start)


def _are_neighbours(last: Item, item: Item) -> bool:
    return last.mention.op == item.mention.op and not item.source.code[last.stop : item.start].strip()


def _rest_of_line(source: Source, position: int) -> str:
    return source.code[position : line_end(source.text, position)].strip()


def _section_end(members: Sequence[Item], version: int) -> tuple[int, str, dict[str, str]] | None:
    """Return where new items of `version` go, the heading to create there if any, and the `#if`s around that place."""
    source, headings = members[0].source, _headings(members)
    earlier = [heading for heading in headings if int(heading[2]) <= version]
    if not earlier:
        return None
    heading = max(reversed(earlier), key=lambda heading: int(heading[2]))
    limit = next((later.start() for later in headings if later.start() > heading.start()), len(source.text))
    last = [item for item in members if item.start < limit][-1]
    position = max(last.stop, heading.end())
    if last.stop == last.end or _rest_of_line(source, position):
        return None
    guards = _guards_at(source, heading.start())
    # The section's last item may be under an `#if` of its own, whose `#endif` has to be passed.
    while (position := source.text.find("\n", position) + 1) and _guards_at(source, position) != guards:
        if _rest_of_line(source, position)[:1] not in ("", "#"):
            return None
    created = "" if int(heading[2]) == version else f"{heading[1]}{version}{heading[3]}"
    return (position, created, guards) if position else None


def _guards(new: NewItem) -> dict[str, str]:
    return _guards_at(new.sibling.source, new.sibling.start)


def _guards_at(source: Source, position: int) -> dict[str, str]:
    """Map each condition around the line at `position` to a directive that opens it."""
    guards: dict[str, str] = {}
    nodes = _outline(source)
    while group := next((one for one in nodes if isinstance(one, Conditional) and one.contains(position)), None):
        branch, conditions = [(one, own) for one, own in group.guarded_branches() if one.start < position][-1]
        guards |= {condition: f"#if {condition}" for condition in conditions}
        # A first branch keeps the file's own spelling, such as `#ifdef`, if that is on one line.
        if branch is group.branches[0] and "\\" not in (line := _rest_of_line(source, branch.start)):
            guards[conditions[0]] = line
        nodes = branch.nodes
    return guards


def _by_guard(items: Sequence[NewItem], around: dict[str, str]) -> Iterator[dict[str, list[str]]]:
    def own_guards(new: NewItem) -> list[str]:
        return [line for condition, line in _guards(new).items() if condition not in around]

    indent = indentation(items[0].sibling.source.text, items[0].sibling.start)
    ordered = sorted(items, key=lambda new: (new.sibling.mention.op, bool(own_guards(new)), new.sibling.start))
    for guards, group in groupby(ordered, key=own_guards):
        yield {"guards": guards, "lines": [indent + new.text + new.sibling.separator for new in group]}


def _after_siblings(items: Sequence[NewItem]) -> Iterator[Edit]:
    """Insert the items after the block of neighbours that their sibling is in, and so under the same `#if`s."""
    siblings = sorted({new.sibling for new in items}, key=lambda item: item.mention.span)
    for block in consecutive_groups(siblings, _are_neighbours):
        last, source = block[-1], block[-1].source
        ordered = sorted(
            (new for new in items if new.sibling in block), key=lambda new: (new.version, new.sibling.start)
        )
        lines = [f"\n{indentation(source.text, last.start)}{new.text}" for new in ordered]
        if last.stop > last.end and not _rest_of_line(source, last.stop):
            end = line_end(source.text, last.stop)
            yield Edit(source.path, end, end, "".join(line + last.separator for line in lines))
        else:
            yield Edit(source.path, last.end, last.end, "".join(last.separator + line for line in lines))
