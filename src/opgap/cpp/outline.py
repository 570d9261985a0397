"""Parses a file into a tree of code, directives and `#if` groups."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from opgap.cpp import conditions
from opgap.cpp.macros import MAX_NESTING, LimitError, Macro
from opgap.cpp.source import Source, blank_comments


@dataclass(frozen=True, slots=True)
class Code:
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Include:
    path: str
    start: int


@dataclass(frozen=True, slots=True)
class Undefine:
    name: str


@dataclass(slots=True)
class Branch:
    condition: str | None
    """This is None for `#else`."""
    start: int
    """The branch's directive starts here."""
    nodes: list["Node"] = field(default_factory=list)


@dataclass(slots=True)
class Conditional:
    branches: list[Branch]
    end: int = 0
    """The `#endif` line ends here."""

    def contains(self, position: int) -> bool:
        return self.branches[0].start < position < self.end

    def guarded_branches(self, around: conditions.Guard = ()) -> Iterator[tuple[Branch, conditions.Guard]]:
        """Yield each branch with its guard: `around`, the earlier branches' conditions negated, and its own."""
        for branch in self.branches:
            if branch.condition is None:
                yield branch, around
            else:
                yield branch, (*around, branch.condition)
                around = (*around, conditions.negate(branch.condition))


Node = Code | Macro | Include | Undefine | Conditional

_CONDITIONALS = {"if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"}
_HEAD = re.compile(r"""\#(?:\s|\\|/\*.*?\*/)*(\w*)(?:\s|\\)*(?:(\w+)|["<]([^">\n]*))?""")


def outline(source: Source) -> list[Node]:
    """Raise SourceError if the `#if`s and `#endif`s do not pair up."""
    top: list[Node] = []
    nodes = top
    open_groups: list[Conditional] = []
    position = 0
    for start, end in source.directives():
        if source.text[position:start].strip():
            nodes.append(Code(position, start))
        position = end
        head = _HEAD.match(source.text, start, end)
        assert head
        keyword, name, path = head.groups()
        if keyword == "define" and name:
            nodes.append(Macro(name, source, start, head.end(2), end))
        elif keyword == "undef" and name:
            nodes.append(Undefine(name))
        elif keyword == "include" and path:
            nodes.append(Include(path, start))
        elif keyword in _CONDITIONALS:
            if keyword.startswith("if"):
                open_groups.append(Conditional([]))
                nodes.append(open_groups[-1])
            if not open_groups:
                raise source.error(start, f"#{keyword} without #if")
            if len(open_groups) > MAX_NESTING:
                raise LimitError(source.span(start, end), f"#if nests deeper than {MAX_NESTING}")
            if keyword == "endif":
                open_groups.pop().end = end
            elif any(branch.condition is None for branch in open_groups[-1].branches[-1:]):
                raise source.error(start, f"#{keyword} after #else")
            else:
                text = blank_comments(source.text[head.end(1) : end])
                condition = None if keyword == "else" else conditions.normalize(keyword, text)
                open_groups[-1].branches.append(Branch(condition, start))
            nodes = open_groups[-1].branches[-1].nodes if open_groups else top
    if open_groups:
        raise source.error(open_groups[-1].branches[0].start, "#if without #endif")
    nodes.append(Code(position, len(source.text)))
    return top


def definitions(nodes: Iterable[Node], guard: conditions.Guard = ()) -> Iterator[tuple[Macro, conditions.Guard]]:
    """Yield each `#define` of every branch, with the conditions around it."""
    for node in nodes:
        if isinstance(node, Macro):
            yield node, guard
        elif isinstance(node, Conditional):
            for branch, inner in node.guarded_branches(guard):
                yield from definitions(branch.nodes, inner)
