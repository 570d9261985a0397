"""Expands the macros of a whole file, and remembers which macro use each token came from."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from opgap.cpp import conditions
from opgap.cpp.macros import Budget, Expander, Macro, split_arguments
from opgap.cpp.outline import Code, Conditional, Include, Node, Undefine
from opgap.cpp.preprocessor import Preprocessor
from opgap.cpp.source import Source, Token
from opgap.spans import Span

_CLOSERS = {")", "]", "}"}
_ENDS_TEMPLATE_ARGUMENTS = {";", "{", "&&", "||", *_CLOSERS}


@dataclass(frozen=True, eq=False)
class MacroUse:
    """This is a macro use in plain code, from `start` to `end` in its file, where `macros` are defined."""

    start: int
    end: int
    tokens: Sequence[Token]
    macros: Mapping[str, Macro]


class ExpandedFile:
    """This has the tokens that a build compiles. Its methods take and return positions in `tokens`."""

    def __init__(self, source: Source, expanded: Iterable[tuple[Token, MacroUse | None]]) -> None:
        self.source = source
        pairs = list(expanded)
        self.tokens = [token for token, _ in pairs]
        self.uses = [use for _, use in pairs]
        self.words = [token.text for token in self.tokens]
        self.opener: list[int] = []
        """For each token, this is the innermost bracket around it, or -1."""
        self._closers: dict[int, int] = {}
        stack = [-1]
        for index, word in enumerate(self.words):
            if word in _CLOSERS and len(stack) > 1:
                self._closers[stack.pop()] = index
            self.opener.append(stack[-1])
            if word in ("(", "[", "{"):
                stack.append(index)

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def closer(self, opening: int) -> int:
        return self._closers.get(opening, len(self.words))

    def level(self, start: int, stop: int) -> Iterator[int]:
        """Yield the positions from `start` to `stop`, and skip what follows an opening bracket up to its closer."""
        while start < min(stop, len(self.words)):
            yield start
            start = self._closers.get(start, start) + 1

    def arguments(self, opening: int) -> list["Excerpt"]:
        """Split what is between two brackets at its commas."""
        end = self.closer(opening)
        cuts = [opening, *(one for one in self.level(opening + 1, end) if self.words[one] == ","), end]
        return [Excerpt(self, before + 1, after) for before, after in pairwise(cuts)]

    def template_arguments(self, opening: int) -> list["Excerpt"] | None:
        """Return the arguments if a template's list opens here. The last one stops at the closing `>`."""
        if self.word(opening) != "<":
            return None
        arguments, start, depth = [], opening + 1, 0
        for index in self.level(opening, opening + 500):
            word = self.words[index]
            depth += (word == "<") - (word == ">")
            if word in _ENDS_TEMPLATE_ARGUMENTS:
                break
            if not depth or (depth == 1 and word == ","):
                arguments.append(Excerpt(self, start, index))
                start = index + 1
            if not depth:
                return arguments
        return None

    def span(self, index: int) -> Span:
        """The token is written here, which may be inside a `#define`."""
        token = self.tokens[index]
        return token.source.span(token.start, token.end)


class Excerpt(NamedTuple):
    """These are the tokens of an expanded file from `start` up to `stop`."""

    file: ExpandedFile
    start: int
    stop: int

    @property
    def positions(self) -> range:
        return range(self.start, self.stop)

    @property
    def words(self) -> list[str]:
        return self.file.words[self.start : self.stop]

    @property
    def span(self) -> Span:
        """This is the plain code that expands to the tokens."""
        first, last = (self.file.uses[index] or self.file.tokens[index] for index in (self.start, self.stop - 1))
        return self.file.source.span(first.start, last.end)


def expand_file(preprocessor: Preprocessor, path: str, expands: Callable[[Macro], bool]) -> ExpandedFile:
    """A macro that `expands` does not accept stays as it is written."""
    source, nodes = preprocessor.outline(path)
    every, budget = dict(preprocessor.flags), Budget()
    chosen: dict[str, Macro] = {}
    expanded: list[tuple[Token, MacroUse | None]] = []
    pending: list[Token] = []
    for node in _compiled(nodes, every):
        if isinstance(node, Code):
            pending += source.tokens(source.code[node.start : node.end], node.start)
            continue
        expanded += _expanded(pending, chosen, budget)
        pending = []
        if isinstance(node, Undefine):
            every.pop(node.name, None)
            chosen.pop(node.name, None)
        else:
            added = {name: one for name, one in _defined_by(node, preprocessor, path).items() if name not in every}
            added |= {node.name: node} if isinstance(node, Macro) else {}
            every |= added
            chosen |= {name: macro for name, macro in added.items() if expands(macro)}
    return ExpandedFile(source, [*expanded, *_expanded(pending, chosen, budget)])


def _compiled(nodes: Iterable[Node], macros: Mapping[str, Macro]) -> Iterator[Code | Macro | Include | Undefine]:
    """The caller updates `macros` between the nodes."""
    for node in nodes:
        if not isinstance(node, Conditional):
            yield node
        elif taken := next((one for one in node.branches if _holds(one.condition, macros)), None):
            yield from _compiled(taken.nodes, macros)


def _holds(condition: str | None, macros: Mapping[str, Macro]) -> bool:
    try:
        return condition is None or conditions.holds(condition, macros)
    except ValueError:
        return False  # The condition calls a macro of a header that the tree lacks.


def _defined_by(node: Macro | Include, preprocessor: Preprocessor, path: str) -> Mapping[str, Macro]:
    header = preprocessor.resolve(node.path, posixpath.dirname(path)) if isinstance(node, Include) else None
    return preprocessor.unit(header, depth=1).macros if header else {}


def _expanded(tokens: list[Token], macros: dict[str, Macro], budget: Budget) -> Iterator[tuple[Token, MacroUse | None]]:
    macros = dict(macros) if tokens else macros
    index = 0
    while index < len(tokens):
        macro, stop = macros.get(tokens[index].text), index + 1
        if macro and macro.parameters is not None:
            if stop < len(tokens) and tokens[stop].text == "(":
                stop = split_arguments(tokens, stop)[1]
            else:
                macro = None
        if macro:
            use = MacroUse(tokens[index].start, tokens[stop - 1].end, tokens[index:stop], macros)
            yield from ((token, use) for token in Expander(macros, budget=budget).expand(use.tokens))
        else:
            yield tokens[index], None
        index = stop
