"""Edits the forward declarations and the kernel table: caps entries in place, and files new ones by opset."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from opgap.cpp.conditions import negate
from opgap.cpp.outline import Conditional, outline
from opgap.cpp.preprocessor import Site
from opgap.cpp.source import Source
from opgap.edits import Edit, indentation, line_end, line_start
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.rewrite.calls import anchor, logical
from opgap.rewrite.definitions import listed, ranges_of, runs
from opgap.rewrite.plan import Plan, ShapeError
from opgap.rewrite.twins import Twins
from opgap.templates import Templates

_PREFIX = re.compile(r"(?:BuildKernelCreateInfo\s*<\s*)?(?:class\s+)?(?:\w+::)*$")
_SUFFIX = re.compile(r"(\s*>)?(\s*[,;])?")
_BETWEEN_ITEMS = re.compile(r"(?:\s|#.*|BuildKernelCreateInfo<void>,)*+")
_HEADING = re.compile(
    r"^([ \t]*//\s*op ?set\s*)(\d+)(?: ?(?:-|to) ?\d+)?([.:]?)[ \t]*\r?$", re.IGNORECASE | re.MULTILINE
)

_outline = lru_cache(maxsize=4)(outline)


@dataclass(frozen=True)
class Item:
    """A declaration or a table entry as it is written."""

    mention: Mention
    start: int
    end: int
    terminator: str
    """The comma or semicolon after `end`; a table's last entry may have none."""

    @property
    def source(self) -> Source:
        return self.mention.site.source

    @property
    def is_alone(self) -> bool:
        """Its macro names no other kernel."""
        return sum(bool(token.call) for token in self.mention.site.output) == 1

    @property
    def mark(self) -> str:
        """What separates it from the next."""
        return ";" if self.mention.role is Role.DECLARATION else ","

    @property
    def stop(self) -> int:
        return self.end + len(self.terminator)


@dataclass(frozen=True)
class NewItem:
    like: Item
    version: int
    text: str


def item_of(mention: Mention) -> Item:
    return Item(mention, *extent(mention.site))


def extent(site: Site) -> tuple[int, int, str]:
    """The start and end of a macro use with its `class` or `BuildKernelCreateInfo<>`, and its terminator."""
    code = site.source.code
    prefix, suffix = _PREFIX.search(code, max(0, site.start - 120), site.start), _SUFFIX.match(code, site.end)
    assert prefix and suffix
    return prefix.start(), site.end + len(suffix[1] or ""), suffix[2] or ""


def item_edits(plan: Plan, provider: Provider, templates: Templates) -> tuple[list[Edit], list[NewItem]]:
    """The edits that cap a plan's items, and the items that it adds."""
    edits, added = [], []
    for mention in listed(plan, provider, Role.DECLARATION, Role.ENTRY):
        call, _ = anchor(mention)
        item, text = item_of(mention), mention.site.source.text
        if call.span != mention.span or not item.is_alone:
            raise ShapeError(
                mention.span, f"its {mention.role} is made by a macro that holds the version or other kernels"
            )
        twins = Twins(plan.op, mention.site.macros, templates, defines=False)
        if mention.until is None:
            edits.append(
                Edit(
                    call.span.file, call.span.start, call.span.end, twins.alone(call, (call.versions[0], str(plan.cap)))
                )
            )
        for new in ranges_of(plan, provider, mention):
            new_call = twins.alone(call, new.arguments)
            added.append(
                NewItem(
                    item,
                    new.since,
                    logical(text[item.start : call.span.start]) + new_call + text[call.span.end : item.end],
                )
            )
        edits += twins.definitions
    return edits, added


def placement_edits(added: Sequence[NewItem], provider: Provider, templates: Templates) -> Iterator[Edit]:
    """Under the `// Opset N` heading where the list has such headings; otherwise right after the old items."""
    sources = {new.like.source for new in added}
    mentions = (one for one in provider.mentions if one.role is not Role.DEFINITION and one.site.source in sources)
    for members in lists_of(mentions):
        present = {item.mention for item in members}
        items = [new for new in added if new.like.mention in present]
        beside = list(items)
        for version in sorted({new.version for new in items}):
            if place := _section_end(members, version):
                position, heading, guards = place
                fitting = [new for new in items if new.version == version and guards.keys() <= _guards(new.like).keys()]
                beside = [new for new in beside if new not in fitting]
                if fitting:
                    text = templates.render("cpp/section.j2", heading=heading, groups=list(_groups(fitting, guards)))
                    yield Edit(members[0].source.path, position, position, text)
        yield from _beside(beside)


def lists_of(mentions: Iterable[Mention]) -> list[list[Item]]:
    """The items, by the table or the run of declarations that they are in."""
    return _runs(map(item_of, mentions), _in_one_list)


def later_section(members: Sequence[Item], version: int) -> int:
    """Where the first heading of a later opset starts, or else where the list ends."""
    return next((one.start() for one in _headings(members) if int(one[2]) > version), members[-1].stop)


def _headings(members: Sequence[Item]) -> list[re.Match[str]]:
    text = members[0].source.text
    # The first heading is above the first item.
    top = line_start(text, max(0, line_start(text, members[0].start) - 1))
    return list(_HEADING.finditer(text, top, members[-1].start))


def _runs(items: Iterable[Item], joined: Callable[[Item, Item], object]) -> list[list[Item]]:
    return runs(sorted(items, key=lambda item: item.mention.span), joined)


def _in_one_list(last: Item, item: Item) -> object:
    return last.source is item.source and _BETWEEN_ITEMS.fullmatch(item.source.code, last.stop, item.start)


def _are_neighbours(last: Item, item: Item) -> bool:
    return last.mention.op == item.mention.op and not item.source.code[last.stop : item.start].strip()


def _section_end(members: Sequence[Item], version: int) -> tuple[int, str, dict[str, str]] | None:
    """Where new items of `version` go, the heading to create there if any, and the `#if`s around that place."""
    source, headings = members[0].source, _headings(members)
    earlier = [heading for heading in headings if int(heading[2]) <= version]
    if not earlier:
        return None
    heading = max(reversed(earlier), key=lambda heading: int(heading[2]))
    limit = next((later.start() for later in headings if later.start() > heading.start()), len(source.text))
    last = [item for item in members if item.start < limit][-1]
    position = max(last.stop, heading.end())
    if not last.terminator or source.code[position : line_end(source.text, position)].strip():
        return None
    guards = _guards_at(source, heading.start())
    while (position := source.text.find("\n", position) + 1) and _guards_at(source, position) != guards:
        if source.code[position : line_end(source.text, position)].strip()[:1] not in ("", "#"):
            return None
    created = "" if int(heading[2]) == version else f"{heading[1]}{version}{heading[3]}"
    return (position, created, guards) if position else None


def _guards(item: Item) -> dict[str, str]:
    return _guards_at(item.source, item.start)


def _guards_at(source: Source, position: int) -> dict[str, str]:
    """Each condition around the line at `position`, with a directive that opens it."""
    guards = {}
    nodes = _outline(source)
    while group := next(
        (n for n in nodes if isinstance(n, Conditional) and n.branches[0].start < position < n.end), None
    ):
        *before, branch = [branch for branch in group.branches if branch.start < position]
        for condition in [*(negate(other.condition) for other in before if other.condition), branch.condition]:
            if condition:
                guards[condition] = f"#if {condition}"
        if (
            not before
            and branch.condition
            and "\\" not in (line := source.code[branch.start : line_end(source.text, branch.start)])
        ):
            guards[branch.condition] = line.rstrip()
        nodes = branch.nodes
    return guards


def _groups(items: Sequence[NewItem], around: dict[str, str]) -> Iterator[dict[str, list[str]]]:
    def own_guards(new: NewItem) -> list[str]:
        return [line for condition, line in _guards(new.like).items() if condition not in around]

    indent = indentation(items[0].like.source.text, items[0].like.start)
    ordered = sorted(items, key=lambda new: (new.like.mention.op, bool(own_guards(new)), new.like.start))
    for guards, group in groupby(ordered, key=own_guards):
        yield {"guards": guards, "lines": [indent + new.text + new.like.mark for new in group]}


def _beside(items: Sequence[NewItem]) -> Iterator[Edit]:
    """After the run of neighbouring old items of the operator, and so under the same `#if`s."""
    for run in _runs({new.like for new in items}, _are_neighbours):
        last, text = run[-1], run[-1].source.text
        mark = last.mark
        ordered = sorted((new for new in items if new.like in run), key=lambda new: (new.version, new.like.start))
        lines = [f"\n{indentation(text, last.start)}{new.text}" for new in ordered]
        end = line_end(text, last.stop)
        if last.terminator and not last.source.code[last.stop : end].strip():
            yield Edit(last.source.path, end, end, "".join(line + mark for line in lines))
        else:
            yield Edit(last.source.path, last.end, last.end, "".join(mark + line for line in lines))
