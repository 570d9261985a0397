"""Finds where an operator's tests are in a checkout, and where in that file more can go."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opgap import edits
from opgap.cpp.outline import Code, Conditional, Include, Node, outline
from opgap.cpp.source import Source, blank_comments, punctuation
from opgap.rewrite.optests.harness import TESTS_FOLDER
from opgap.tree import Tree

_NAMESPACE = re.compile(r"\bnamespace\s+([\w:]+)\s*\{$")
_NAMESPACE_REACH = 80
_TEST = re.compile(r"\b(\w*TEST(?:_[FP])?)\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)", re.ASCII)


@dataclass(frozen=True)
class Place:
    file: str
    offset: int
    in_namespace: bool
    """This is false if the file has no unconditional place in onnxruntime::test, so the tests must open it."""
    suite: str
    includes_end: int
    included: frozenset[str]
    """These are the base names of the headers that every build includes before `offset`."""


def read_tests(tree: Tree) -> dict[str, str]:
    return {path: tree.read(path) or "" for path in tree.walk(TESTS_FOLDER) if path.endswith(".cc")}


def is_taken(texts: Mapping[str, str], suite: str, name: str) -> bool:
    found = (match for text in texts.values() if name in text for match in _TEST.finditer(text))
    return any(match.groups()[1:] == (suite, name) for match in found)


def place(texts: Mapping[str, str], op: str) -> Place:
    """New tests go after the operator's last test, in the same suite."""
    path = _file(texts, op)
    source = Source(path, texts.get(path, ""))
    nodes = outline(source)
    suite, last = _suite(source.code, op)
    points = list(_insertion_points(source, nodes))
    offset = next((point for point in points if point > last >= 0), points[-1] if points else len(source.text))
    first_code = next((n.start for n in nodes if isinstance(n, Code) and source.code[n.start : n.end].strip()), offset)
    includes = [node for node in nodes if isinstance(node, Include) and node.start < first_code]
    end = source.text.find("\n", includes[-1].start) + 1 if includes else 0
    if not end and source.text:
        # With no include to follow, new ones go before the first code, and after a byte order mark.
        end = edits.line_start(source.text, len(source.code) - len(source.code.lstrip()))
        end = end or len(source.text) - len(source.text.removeprefix("\xef\xbb\xbf"))
    return Place(path, offset, bool(points), suite, end, frozenset(posixpath.basename(node.path) for node in includes))


def _file(texts: Mapping[str, str], op: str) -> str:
    """Returns the file that is named after the operator, else the one that tests it most, else a new one."""
    ranks = {}
    for path, text in texts.items():
        code = blank_comments(text) if f'"{op}"' in text else ""
        named = re.sub(r"(_ops?)?_test\.cc$|_", "", posixpath.basename(path)) == op.lower()
        direct = len(re.findall(rf'Tester\s*\w*\s*[({{]\s*"{op}"', code))
        # A helper such as TestActivationOp<float>("Elu", ...) takes the name first; AddNode takes it second.
        indirect = len(re.findall(rf'\(\s*"{op}"', code))
        if named or direct or indirect:
            ranks[path] = named, direct, indirect
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    return f"{TESTS_FOLDER}/{re.sub(r'(?<=[a-z0-9])(?=[A-Z])', '_', op).lower()}_op_test.cc"


def _suite(code: str, op: str) -> tuple[str, int]:
    """Returns the suite that most of the operator's tests are in, and where the last of them starts, or -1."""
    starts = list(_TEST.finditer(code))
    ends = [match.start() for match in starts[1:]] + [len(code)]
    own = [
        match
        for match, end in zip(starts, ends, strict=False)
        if f'"{op}"' in code[match.end() : end] or re.match(rf"{op}(Op)?(Test)?$", match[2])
    ]
    # gtest rejects a suite that mixes TEST with a fixture's TEST_F.
    suites = Counter(match[2] for match in own if match[1] == "TEST")
    return max(suites, key=suites.__getitem__, default=f"{op}OpsetTest"), own[-1].start() if own else -1


def _insertion_points(source: Source, nodes: Sequence[Node]) -> Iterator[int]:
    """Yields the ends of the lines that close something directly in onnxruntime::test, outside every `#if`."""
    scopes: list[str] = []
    for code, conditional in _code(nodes, False):
        text = source.code[code.start : code.end]
        for mark, end, _ in punctuation(text, 0):
            if mark in "({":
                opened = mark == "{" and _NAMESPACE.search(text, max(end - _NAMESPACE_REACH, 0), end)
                scopes.append(opened[1] if opened else mark)
            elif mark in ")}":
                del scopes[-1:]
            if mark in "{}" and not conditional and "::".join(scopes) == "onnxruntime::test":
                line_end = edits.line_end(source.text, code.start + end)
                rest = slice(code.start + end, line_end)
                if not source.code[rest].strip() and "/*" not in source.text[rest]:
                    yield line_end


def _code(nodes: Sequence[Node], conditional: bool) -> Iterator[tuple[Code, bool]]:
    """One branch of each `#if` is enough to pair the braces."""
    for node in nodes:
        if isinstance(node, Code):
            yield node, conditional
        elif isinstance(node, Conditional):
            yield from _code(node.branches[0].nodes, True)
