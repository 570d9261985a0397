"""What following a sibling finds: code to copy for the new type, and places that stop that."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from typing import NamedTuple

from opgap.cpp.expanded import Excerpt, ExpandedFile
from opgap.errors import OpgapError
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import element_type
from opgap.registry.dtypes import ElementType
from opgap.spans import Span

INDEX_TYPES = frozenset({"int32", "int64"})
"""Code names these for its indices and sizes, whatever its elements are."""
ENUMERATOR = re.compile(r"(TensorProto_DataType_|ONNX_TENSOR_ELEMENT_DATA_TYPE_)([A-Z0-9]+)")
_DEVICE_SPELLINGS = {"half": "float16", "__half": "float16"}


class Pair(NamedTuple):
    """The new type follows its sibling."""

    sibling: ElementType
    new: ElementType


class Part(StrEnum):
    """These are the parts of a kernel that name a type."""

    DEFINITION = "registration"
    INSTANTIATION = "instantiation"
    SPECIALIZATION = "specialization"
    FORWARD = "overload that computes in float"
    ELEMENT = "entry in a list of types"
    BRANCH = "branch"
    CASE = "case"
    OPERAND = "type check"


@dataclass(frozen=True)
class Copy:
    """This code is written for the sibling. The new type needs a copy that names it at `positions`."""

    part: Part
    excerpt: Excerpt
    positions: tuple[int, ...]
    new: ElementType
    name: str = ""
    """This is the function that is instantiated, or that a forward calls."""

    def respelled(self, word: str) -> str:
        """Spell the new type in the way in which `word` spells the sibling."""
        if found := ENUMERATOR.fullmatch(word):
            return found[1] + self.new.name.upper()
        return self.new.name.upper() if word.isupper() else str(self.new.cpp)


class Obstacle(NamedTuple):
    """The text is a sentence without its full stop."""

    span: Span | None
    text: str
    is_doubt: bool = False
    """The code would build, and a person has to judge what it computes."""

    def __str__(self) -> str:
        return f"{self.text} ({self.span})" if self.span else self.text


def unreadable(error: OpgapError) -> Obstacle:
    return Obstacle(None, f"the kernel's code cannot be read: {error}")


@cache
def _named(word: str) -> str | None:
    if found := ENUMERATOR.fullmatch(word):
        return found[2].lower() if found[2].lower() in dtypes.BY_NAME else None
    return _DEVICE_SPELLINGS.get(word) or element_type(word)


def is_enumerator(file: ExpandedFile, index: int) -> bool:
    word = file.words[index]
    return bool(ENUMERATOR.fullmatch(word)) or (word.isupper() and file.word(index - 2) == "TensorProto")


def type_at(file: ExpandedFile, index: int) -> str | None:
    """Return ONNX's name of the element type that a token names, as a C++ type or as an enumerator."""
    word = file.words[index]
    if word.isupper() and file.word(index - 2) == "TensorProto":
        return word.lower() if word.lower() in dtypes.BY_NAME else None
    return _named(word)


@lru_cache(maxsize=8192)
def types_in(excerpt: Excerpt) -> Mapping[int, str]:
    """Map the position of each token that names an element type to that type."""
    return {index: name for index in excerpt.positions if (name := type_at(excerpt.file, index))}


def sibling_positions(own: Excerpt, peers: Iterable[Excerpt], sibling: ElementType) -> tuple[int, ...] | None:
    """Tell the tokens that name the element type from those that name, say, an index, by comparing with other types.

    The peers are the same code for other types. Return None if they do not settle it.
    """
    named = types_in(own)
    candidates = tuple(index for index, name in named.items() if name == sibling.name)
    for other in (list(types_in(peer).values()) for peer in peers):
        if len(other) == len(named):
            differing = tuple(index for (index, name), its in zip(named.items(), other, strict=True) if name != its)
            if differing and set(differing) <= set(candidates):
                return differing
    is_ambiguous = sibling.name in (*INDEX_TYPES, "bool") and len({own.file.tokens[one] for one in candidates}) > 1
    return None if is_ambiguous else candidates
