"""Runs a file's directives, and expands the macro uses that lead to a call of interest.

A header is run once, on its own, and every file that includes it shares the result. That is what makes a whole
provider readable in a second. Only a file that defines macros before an `#include` has that header run again.
"""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from opgap.cpp import conditions
from opgap.cpp.bodies import Function, functions
from opgap.cpp.conditions import Guard
from opgap.cpp.macros import Budget, Expander, LimitError, Macro
from opgap.cpp.outline import Branch, Code, Conditional, Include, Node, Undefine, outline
from opgap.cpp.source import Source, SourceError, Token, punctuation
from opgap.tree import Tree

MAX_INCLUDE_DEPTH = 60
_COPIES_PER_TOKEN = 20
"""Copying a macro, or scanning a byte, costs this much less than expanding a token."""
_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
# Names that start with two capitals are tried as macros, which passes over most of the code.
_WORD = re.compile(r"[A-Z](?<!\w.)[A-Z0-9_]\w*", re.ASCII)
_ANY_WORD = re.compile(r"\w+", re.ASCII)
_OPENING = re.compile(r"\s*\(")
_ARGUMENT_END = re.compile(r"\s*[,)]")


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A site is a macro use in plain code. `output` is what it expands to."""

    source: Source
    start: int
    end: int
    output: Sequence[Token]
    guard: Guard
    enabled: bool
    """This is false under an `#if` that this build skips. Such code is read too, as other builds compile it."""
    macros: Mapping[str, Macro]


@dataclass(eq=False)
class Unit:
    """A unit is a file after its directives have run."""

    source: Source
    macros: dict[str, Macro]
    includes: dict[str, "Unit"] = field(default_factory=dict)
    """These are all the files that it includes, directly or not."""
    missing: list[Include] = field(default_factory=list)
    """This build follows these `#include`s of the file, but the tree lacks their headers."""
    sites: list[Site] = field(default_factory=list)
    pieces: list[Code] = field(default_factory=list)

    def has_site_at(self, position: int) -> bool:
        starts, ends = self._extents
        before = bisect_right(starts, position)
        return before > 0 and position < ends[before - 1]

    @cached_property
    def _extents(self) -> tuple[list[int], list[int]]:
        """These are the sites' starts in order, and for each the furthest end so far."""
        ordered = sorted((site.start, site.end) for site in self.sites)
        return [start for start, _ in ordered], list(accumulate((end for _, end in ordered), max))

    @cached_property
    def code(self) -> str:
        """This is the code that this build compiles, at its offsets in the file."""
        return _join_at_offsets(self.source, self.pieces, 0)

    @cached_property
    def _functions(self) -> list[Function]:
        return list(functions(self.code))

    def function_at(self, offset: int) -> Function | None:
        index = bisect_right(self._functions, offset, key=lambda function: function.start) - 1
        return self._functions[index] if index >= 0 and offset < self._functions[index].end else None


class Preprocessor:
    """`keep` names the calls of interest. A header is searched for them only if its text contains `hint`."""

    def __init__(
        self,
        tree: Tree,
        include_dirs: Sequence[str],
        flags: Mapping[str, str],
        keep: Callable[[str], object],
        hint: str,
    ) -> None:
        self.tree = tree
        self.include_dirs = include_dirs
        self.flags = conditions.define(flags)
        self.keep = keep
        self.hint = hint
        self.lower_case_macros: set[str] = set()
        """These macros, from any file so far, lead to a kept call, but a search for capitals would miss them."""
        self._outlines: dict[str, tuple[Source, list[Node]]] = {}
        self._units: dict[str, Unit] = {}
        self._resolved: dict[tuple[str, str], str | None] = {}

    def unit(self, path: str, guard: Guard = (), depth: int = 0) -> Unit:
        """Run a file of the tree. `guard` holds the conditions under which the build compiles it at all."""
        if path not in self._units:
            source, nodes = self.outline(path)
            # The unit is stored before it runs, so that headers which include each other stop as if by `#pragma once`.
            unit = self._units[path] = Unit(source, dict(self.flags))
            enabled = all(conditions.holds(condition, self.flags) for condition in guard)
            try:
                _Pass(self, unit, unit.macros, enabled, depth, Budget(), shared=depth > 0).finish(nodes, guard)
            except RecursionError:
                raise LimitError(source.span(0, 0), "#include, #if and macros together nest too deep") from None
        return self._units[path]

    def outline(self, path: str) -> tuple[Source, list[Node]]:
        if path not in self._outlines:
            source = Source(path, self.tree.read(path) or "")
            self._outlines[path] = source, outline(source)
        return self._outlines[path]

    def resolve(self, name: str, folder: str) -> str | None:
        if (name, folder) not in self._resolved:
            paths = (posixpath.normpath(posixpath.join(base, name)) for base in (folder, *self.include_dirs))
            self._resolved[name, folder] = next(filter(self.tree.has, paths), None)
        return self._resolved[name, folder]


@dataclass
class _Pass:
    """This is one pass over a file, or over a branch of it that the build skips."""

    preprocessor: Preprocessor
    unit: Unit
    macros: dict[str, Macro]
    enabled: bool
    depth: int
    budget: Budget
    shared: bool
    """This is true if the result serves every file that includes this one."""
    skipped: bool = False
    defines: bool = False
    skipped_macros: dict[str, Macro] = field(default_factory=dict)
    """These macros come from skipped branches, and later skipped branches may use them."""
    pending: list[tuple[Code, Guard]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.expander = Expander(self.macros, self.preprocessor.keep, self.budget)

    def finish(self, nodes: Iterable[Node], guard: Guard) -> None:
        self._walk(nodes, guard)
        self._expand_pending()

    def _walk(self, nodes: Iterable[Node], guard: Guard) -> None:
        for node in nodes:
            if isinstance(node, Code):
                self.pending.append((node, guard))
            elif isinstance(node, Conditional):
                self._conditional(node, guard)
            else:
                # Code is expanded in long runs, because a call's arguments may have an `#if` among them.
                self._expand_pending()
                if isinstance(node, Include):
                    self._include(node, guard)
                elif isinstance(node, Undefine):
                    self.macros.pop(node.name, None)
                else:
                    self.macros[node.name] = node
                    self.defines = True
                    if not _WORD.match(node.name) and self._leading_to_kept({node.name}, node.start):
                        self.preprocessor.lower_case_macros.add(node.name)

    def _conditional(self, group: Conditional, guard: Guard) -> None:
        taken = False
        for branch, inner in group.guarded_branches(guard):
            self._spend(len(inner), branch.start)
            if not taken and self._holds(branch):
                taken = True
                self._walk(branch.nodes, inner)
            elif not self.shared and branch.condition != "0":
                self._read_skipped(branch, inner)

    def _spend(self, size: int, offset: int) -> None:
        self.budget.spend(size, self.unit.source, offset)

    def _holds(self, branch: Branch) -> bool:
        try:
            return branch.condition is None or conditions.holds(branch.condition, self.macros, self.budget)
        except ValueError as error:
            raise self.unit.source.error(branch.start, f"cannot evaluate this condition: {error}") from error

    def _read_skipped(self, branch: Branch, guard: Guard) -> None:
        macros = self.skipped_macros | self.macros
        self._spend(len(macros) // _COPIES_PER_TOKEN, branch.start)
        run = _Pass(self.preprocessor, self.unit, macros, False, self.depth, self.budget, False, skipped=True)
        try:
            run.finish(branch.nodes, guard)
        except LimitError:
            raise
        except SourceError:
            return  # The compiler does not read this branch either; it may hold half a call.
        if run.defines:
            self.skipped_macros = run.macros

    def _include(self, node: Include, guard: Guard) -> None:
        preprocessor, unit = self.preprocessor, self.unit
        path = preprocessor.resolve(node.path, posixpath.dirname(unit.source.path))
        if path is None:
            if self.enabled:
                unit.missing.append(node)
            return
        if self.depth >= MAX_INCLUDE_DEPTH:
            span = unit.source.span(node.start, node.start)
            raise LimitError(span, f"#include nests deeper than {MAX_INCLUDE_DEPTH}")
        if not path.endswith(_HEADER_SUFFIXES) or (self.defines and not self.depth and path not in unit.includes):
            source, nodes = preprocessor.outline(path)
            included = Unit(source, self.macros)
            self._spend(50 + len(source.text) // _COPIES_PER_TOKEN, node.start)
            run = _Pass(preprocessor, included, self.macros, self.enabled, self.depth + 1, self.budget, self.shared)
            run.finish(nodes, guard)
            unit.sites += included.sites
            included.sites = []
        elif path in unit.includes and not self.skipped:
            return
        else:
            included = preprocessor.unit(path, depth=self.depth + 1)
            self.macros.update(included.macros)
        if not self.skipped:
            unit.includes[path] = included
            unit.includes.update(included.includes)

    def _expand_pending(self) -> None:
        pending, self.pending = self.pending, []
        if not pending:
            return
        source = self.unit.source
        pieces = [piece for piece, _ in pending]
        if not self.skipped:
            self.unit.pieces += pieces
        offset = pieces[0].start
        if self.shared and source.text.find(self.preprocessor.hint, offset, pieces[-1].end) < 0:
            return
        code = _join_at_offsets(source, pieces, offset)
        pattern = _WORD if self.macros.keys().isdisjoint(self.preprocessor.lower_case_macros) else _ANY_WORD
        words = list(pattern.finditer(code))
        names = self._names_to_expand(words, offset)
        if not names:
            return
        macros = dict(self.macros)
        self._spend(len(macros) // _COPIES_PER_TOKEN, offset)
        starts = [piece.start for piece in pieces]
        end = 0
        for word in words:
            if word[0] in names and word.start() >= end:
                tokens = _call_tokens(source, code, offset, word)
                end = tokens[-1].end - offset
                output = self.expander.expand(tokens)
                start = tokens[0].start
                guard = pending[bisect_right(starts, start) - 1][1]
                self.unit.sites.append(Site(source, start, tokens[-1].end, output, guard, self.enabled, macros))

    def _names_to_expand(self, words: Sequence[re.Match[str]], offset: int) -> set[str]:
        present = {word[0] for word in words}
        used = self.macros.keys() & present
        names = self._leading_to_kept(used, offset)
        # A macro that is named but not called is an argument of another, as in `FOR_EACH_TYPE(REGISTER)`.
        if names and any(word[0] in names and _ARGUMENT_END.match(word.string, word.end()) for word in words):
            names = used
        return names | {name for name in present if self.preprocessor.hint in name and self.preprocessor.keep(name)}

    def _leading_to_kept(self, names: set[str], offset: int) -> set[str]:
        leading, visited = _find_leading(names, self.macros, self.preprocessor.keep)
        self._spend(visited, offset)
        return leading


def leads_to(name: str, macros: Mapping[str, Macro], keep: Callable[[str], object]) -> bool:
    """Tell whether expanding `name` can produce a call that `keep` accepts."""
    return bool(_find_leading({name}, macros, keep)[0])


def _find_leading(names: set[str], macros: Mapping[str, Macro], keep: Callable[[str], object]) -> tuple[set[str], int]:
    """Return those of `names` that lead to a kept call, and the number of macros visited. Each is visited once."""
    users: dict[str, list[str]] = defaultdict(list, {name: [] for name in names})
    reached = list(names)
    for name in reached:
        for word in macros[name].words if name in macros and not keep(name) else ():
            if word in macros or keep(word):
                if word not in users:
                    reached.append(word)
                users[word].append(name)
    leading = list(filter(keep, reached))
    for name in leading:
        leading += users.pop(name, ())
    return names.intersection(leading), len(reached)


def _join_at_offsets(source: Source, pieces: Sequence[Code], offset: int) -> str:
    parts = []
    for piece in pieces:
        parts += [" " * (piece.start - offset), source.code[piece.start : piece.end]]
        offset = piece.end
    return "".join(parts)


def _call_tokens(source: Source, code: str, offset: int, word: re.Match[str]) -> list[Token]:
    """Return the name with the parenthesized groups that follow it."""
    end = word.end()
    if _OPENING.match(code, end):
        unclosed = 0
        for mark, end, _ in punctuation(code, word.end()):
            unclosed += {"(": 1, ")": -1}.get(mark, 0)
            if not unclosed and not _OPENING.match(code, end):
                break
        else:
            raise source.error(offset + word.start(), f"the arguments of {word[0]} are never closed")
    return source.tokens(code[word.start() : end], offset + word.start())
