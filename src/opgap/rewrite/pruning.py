"""Leaves out the definitions that a patch does not use, from CUDA that many kernels share.

It reads only opgap's own sources, which are formatted alike: a definition starts a line, and its last line ends it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(r'//[^\n]*|"(?:[^"\\\n]|\\.)*"')
_WORD = re.compile(r"[A-Za-z_]\w*")
_INNERMOST_BRACKETS = re.compile(r"<[^<>(){};]*>|\([^(){}]*\)|\{[^{}]*\}")
_DECORATION = re.compile(r"__launch_bounds__\(.*?\)|__attribute__\(\(.*?\)\)")
_DECLARED = re.compile(r"\b(?:struct|enum class|enum|using|define) (\w+)(?![\w:])|(\w+)(?:@? ?[=$\[]|@[,;])")


class _Definition(NamedTuple):
    text: str
    """This includes the comment above it, and the empty lines below."""
    names: frozenset[str]
    """With no names, as for a comment on a whole file, it is always kept."""
    uses: frozenset[str]


def pruned(source: str, user: str) -> str:
    """Return the definitions of `source` that the code `user` needs, each as it is and in the same order."""
    definitions = [_Definition(text, _declared(text), words(text)) for text in _split(source)]
    needed, kept = set(words(user)), set[_Definition]()
    while new := {one for one in definitions if one.names & needed or not one.names} - kept:
        kept |= new
        needed.update(*(one.uses for one in new))
    # A definition that ends a paragraph leaves its empty line behind.
    texts = (one.text if one in kept else "\n" * one.text.endswith("\n\n") for one in definitions)
    return re.sub(r"\n{3,}", "\n\n", "".join(texts)).strip("\n")


def words(code: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_NOT_CODE.sub("", code)))


def _split(source: str) -> Iterator[str]:
    """Yield the top-level definitions. All the branches of an `#if` are one of them."""
    text, depth = "", 0
    for line in re.findall(r".+\n*|\n+", source):
        code = _NOT_CODE.sub("", line).strip()
        text += line
        depth += code.count("{") - code.count("}") + code.startswith("#if") - code.startswith("#endif")
        if not depth and (code.endswith((";", "}")) or code.startswith("#") or line.endswith("\n\n")):
            yield text
            text = ""
    yield text


def _declared(text: str) -> frozenset[str]:
    code = _DECORATION.sub("", _NOT_CODE.sub("", text))
    enumerators = re.findall(r"\benum \w+ \{(.*?)\}", code, re.DOTALL)
    # What stands in brackets declares nothing at the top level. Parameters leave a $, and anything else an @.
    while (outer := _INNERMOST_BRACKETS.sub(lambda found: "$" if found[0][0] == "(" else "@", code)) != code:
        code = outer
    # An initializer declares nothing either, and the line of an `#if` only uses names.
    code = re.sub(r"(?<==)[^,;]*|#(?:if|else|endif).*|\bstatic_assert\$", "", code)
    return frozenset(kind or other for kind, other in _DECLARED.findall(code)) | words(" ".join(enumerators))
