"""What a checkout's kernel sources say about a schema change. It informs a review, and never settles one."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from opgap.audit.schema_changes import SchemaChange, names
from opgap.cpp.source import Source
from opgap.errors import OpgapError
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema
from opgap.spans import Span
from opgap.tree import Tree

_INCLUDE = re.compile(r'\n[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')
_PROVIDER = re.compile(r"(?:^|/)(?:providers|contrib_ops)/([^/]+)/")
# Operators live in a provider's subfolders; its top level and its *_inc folders are plumbing.
_OPERATOR_FOLDER = re.compile(r"(?:^|/)providers/[^/]+/(?!\w+_inc/)[^/]+/")
_COMPANIONS = tuple(tail + suffix for tail in ("", "_impl") for suffix in (".h", ".cc", ".cuh", ".cu"))


class SourceSearch:
    """The sources of one provider's kernels for one operator. Files are read only when a change asks for them."""

    def __init__(self, tree: Tree, kernels: Sequence[Registration]) -> None:
        self._tree = tree
        # A kernel that was read from the generated table has its span there, and no sources to search.
        files = {kernel.span.file for kernel in kernels if kernel.span}
        self._roots = sorted(file for file in files if file.endswith(_COMPANIONS) and tree.has(file))
        self._name = f"the {kernels[0].provider.upper()} {kernels[0].op} sources"

    def about(self, change: SchemaChange, schema: Schema) -> str:
        """Sentences about a change that `schema` made; empty if the sources have nothing to show."""
        try:
            return self._about(change, schema) if self._roots else ""
        except (OpgapError, OSError):
            return ""  # With a file unread, "nowhere" might be false.

    def _about(self, change: SchemaChange, schema: Schema) -> str:
        match change.kind:
            case "values":
                return self._values(change.added)
            case "attribute-added" | "default":
                return self._attribute(change.subject)
            case "input-added" | "output-added":
                side, parameters = (
                    ("Input", schema.inputs) if change.kind == "input-added" else ("Output", schema.outputs)
                )
                return self._argument(side, [parameter.name for parameter in parameters].index(change.subject))
        return ""

    def _values(self, values: Sequence[str]) -> str:
        findings: dict[str, list[str]] = {}
        for value in values:
            findings.setdefault(self._value(value), []).append(value)
        return " ".join(
            f"{names(group)} {'appears' if len(group) == 1 else 'appear'} {finding}."
            for finding, group in findings.items()
        )

    def _value(self, value: str) -> str:
        own, shared = self._sources
        parts = value.split("_")
        own = _containing(own, max(parts, key=len))
        # A string, or an enumerator in any of the usual spellings; `std::max(` is neither.
        enumerator = rf"(?:::{value}|\bk?{''.join(map(str.capitalize, parts))}|\b{value.upper()})\b(?!\s*[(<])"
        if span := _find(own, rf'"(?i:{value})"|{enumerator}'):
            return f"at {span}; check that every path handles it"
        loose = _find(own, rf"(?i)(?<![a-z]){'_?'.join(parts)}(?![a-z])")
        finding = f"{'neither as a value nor as an enumerator in' if loose else 'nowhere in'} {self._name}"
        if span := _find(_containing(shared, value), f'"{value}"'):
            finding += f"; shared code names it at {span}, so it may reach the kernel unhandled"
        return finding

    def _attribute(self, name: str) -> str:
        own, shared = self._sources
        sources = _containing((*own, *shared), name)
        name_pattern = re.escape(name)
        if span := _find(sources, rf'(?:Attr|Param)\w*(?:<[^;()]*>)?\([^;"]*"{name_pattern}"'):
            where = "" if any(source.path == span.file for source in own) else "in shared code "
            return f"`{name}` is read {where}at {span}; check that the kernel honours it."
        # A macro or a helper may turn the bare name into a read.
        if span := _find(sources, rf"\b{name_pattern}\b"):
            return f"No read of `{name}` was found in {self._name}, though the word appears at {span}."
        return f"`{name}` is never read in {self._name}."

    def _argument(self, side: str, position: int) -> str:
        if span := _find(self._sources[0], rf"{side}(?:<[^;()]*>)?\(\s*{position}\s*[,)]"):
            return f"`{side}({position})` is called at {span}."
        return f"No call of `{side}({position})` appears in {self._name}."

    @cached_property
    def _sources(self) -> tuple[list[Source], list[Source]]:
        """The provider's own files, and those it borrows from another provider; the nearest first."""
        homes = {_provider(root) for root in self._roots}
        own: list[Source] = []
        shared: list[Source] = []
        queue = list(self._roots)
        for path in queue:
            source = Source(path, self._tree.read(path) or "")
            is_own = _provider(path) in homes
            (own if is_own else shared).append(source)
            stem = posixpath.splitext(path)[0].removesuffix("_impl")
            found = [stem + ending for ending in _COMPANIONS]
            # A borrowed .cc may define a base class, but what it includes serves the other provider's kernel.
            if is_own or path.endswith(".h"):
                found += [self._resolve(path, name) for name in _INCLUDE.findall("\n" + source.text)]
            queue += [file for file in dict.fromkeys(found) if file not in queue and self._tree.has(file)]
        return own, shared

    def _resolve(self, including: str, name: str) -> str:
        """The path of an included file, or an empty one if it is no operator's code."""
        folders = including.split("/")[:-1]
        for depth in range(len(folders), -1, -1):
            path = posixpath.normpath("/".join((*folders[:depth], name)))
            if self._tree.has(path):
                beside = posixpath.dirname(path) == posixpath.dirname(including)
                return path if beside or _OPERATOR_FOLDER.search(path) else ""
        return ""


def _provider(path: str) -> str:
    match = _PROVIDER.search(path)
    return match[1] if match else ""


def _containing(sources: Iterable[Source], word: str) -> list[Source]:
    """The sources worth a closer look: blanking comments and matching patterns cost far more than this."""
    return [source for source in sources if word.lower() in source.text.lower()]


def _find(sources: Iterable[Source], pattern: str) -> Span | None:
    """Where the first match outside comments ends."""
    regex = re.compile(pattern)
    for source in sources:
        if regex.search(source.text) and (match := regex.search(source.code)):
            return source.span(match.end() - 1, match.end())
    return None
