"""Finds where one function or alias chooses code by a tensor's type: in a list, a switch, or a chain of tests."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from opgap.audit.siblings.findings import (
    INDEX_TYPES,
    Copy,
    Obstacle,
    Pair,
    Part,
    is_enumerator,
    sibling_positions,
    type_at,
    types_in,
)
from opgap.cpp.expanded import Excerpt
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import TYPE_CONTROL

LIST_LENGTH = 4
"""A template with this many different element types among its arguments takes a list of them."""
_LIST_NAME = re.compile(r"Dispatcher|TypeList|Constraints|mp_list")
_TESTS = {"IsDataType", "IsPrimitiveDataType", "GetType", "GetTensorType", "ToTensorProtoElementType"}
_LEAVES_CASE = {"break", "return", "ORT_THROW", "ORT_RETURN_IF_ERROR"}
_BEFORE_OPERAND = {"&&", "||", ",", ";", "=", "return"}


@dataclass
class Dispatch:
    """This is what one piece of code does with the sibling. `served` has the names of all the kernel's types."""

    code: Excerpt
    pair: Pair
    served: Collection[str]
    copies: list[Copy] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    regions: list[tuple[Excerpt, Pair]] = field(default_factory=list)
    """The new type will run these branches, or their copies."""
    has_list: bool = False
    """A list of types has the new one, or will have it."""

    def __post_init__(self) -> None:
        self._file = self.code.file
        self._types = types_in(self.code)
        in_lists: set[int] = set()
        for elements in _lists(self.code) if self._types else ():
            in_lists.update(index for element in elements for index in element.positions)
            self._follow_list(elements)
        self._follow_tests([index for index in self._types if index not in in_lists and self._is_test(index)])
        self._follow_widths()

    def _is_own(self, names: Collection[str]) -> bool:
        """A choice between int32 and int64 is one of an index's type."""
        return not set(names) <= INDEX_TYPES or set(self.served) <= INDEX_TYPES

    def _doubt(self, index: int) -> None:
        sibling, new = self.pair
        text = f"the code treats {sibling.name} in a way of its own, which {new.name} may or may not need"
        self.obstacles.append(Obstacle(self._file.span(index), text, is_doubt=True))

    def _follow_list(self, elements: list[Excerpt]) -> None:
        names = [name for element in elements for name in types_in(element).values()]
        if self.pair.new.name in names:
            self.has_list = True
        elif self.pair.sibling.name in names and self._is_own(names):
            self.has_list = True
            # The copy goes to the end of the list, unless a macro may give that end to other lists too.
            own = elements[names.index(self.pair.sibling.name)]
            first, last = self._file.tokens[own.start], self._file.tokens[elements[-1].start]
            between = first.source.code[first.start : last.start] if first.source is last.source else ""
            is_plain = re.fullmatch(r"(?:[\w\s,:<>\\]|\(\))+", between) and elements[-1].words[0] != "std"
            element = elements[-1] if is_plain else own
            self.copies.append(Copy(Part.ELEMENT, element, tuple(types_in(element)), self.pair.new))

    def _is_test(self, index: int) -> bool:
        file = self._file
        return is_enumerator(file, index) or (file.word(index - 1) == "<" and file.word(index - 2) in _TESTS)

    def _follow_tests(self, tests: list[int]) -> None:
        sibling, new = self.pair
        counts = Counter(self._types[index] for index in tests)
        if not self._is_own(counts):
            return
        is_handled = counts[new.name] >= max(counts[sibling.name], 1)
        for index in tests:
            if is_handled and self._types[index] == new.name:
                self._follow_existing(index)
            elif not is_handled and self._types[index] == sibling.name:
                if counts[new.name] or len(counts) == 1:
                    self._doubt(index)
                elif case := self._case(index):
                    self._copy(Part.CASE, index, case, [self._case(other) for other in tests], self.pair)
                elif branch := self._branch(index):
                    self._copy(Part.BRANCH, index, branch, [self._branch(other) for other in tests], self.pair)
                else:
                    self._follow_operand(index, tests)

    def _follow_widths(self) -> None:
        """A switch on the size of an element gets one case for each width, whichever types have that width."""
        file, new = self._file, self.pair.new
        switches: dict[int, dict[int, int]] = {}
        for index, name in self._types.items():
            if file.words[index - 3 : index] == ["case", "sizeof", "("] and name in dtypes.BY_NAME:
                switches.setdefault(file.opener[index - 3], {})[dtypes.BY_NAME[name].bits] = index
        for cases in switches.values():
            if new.bits in cases:
                self.regions.append((self.code._replace(stop=0), self.pair))
                continue
            index = cases[min(cases, key=lambda bits: abs(bits - new.bits))]
            pair = Pair(dtypes.BY_NAME[self._types[index]], dtypes.BY_NAME[f"int{new.bits}"])
            if case := self._case(index):
                self._copy(Part.CASE, index, case, [self._case(other) for other in cases.values()], pair)

    def _follow_existing(self, test: int) -> None:
        """A branch for the new type may exist only to say that the type is not supported."""
        region = self._case(test) or self._branch(test)
        shares_body = region and region.words[-1] == ":" and self._file.word(region.stop) == "case"
        if region and not shares_body and len(types_in(region)) == 1:
            text = f"the branch for {self.pair.new.name} does not seem to compute in it"
            self.obstacles.append(Obstacle(self._file.span(test), text, is_doubt=True))
        self.regions.append((region or self.code._replace(stop=0), self.pair))

    def _copy(self, part: Part, test: int, region: Excerpt, peers: list[Excerpt | None], pair: Pair) -> None:
        """A branch is copied only if another type's is the same but for the type, which shows that it is general."""
        alike = [peer for peer in peers if peer and peer != region and _untyped(peer) == _untyped(region)]
        positions = sibling_positions(region, alike, pair.sibling) if alike else None
        falls_through = part is Part.CASE and _LEAVES_CASE.isdisjoint(region.words)
        shares_body = part is Part.CASE and self._file.word(region.start - 1) == ":"
        if not positions or falls_through or shares_body:
            self._doubt(test)
        else:
            self.copies.append(Copy(part, region, positions, pair.new))
            self.regions.append((region, pair))

    def _case(self, test: int) -> Excerpt | None:
        """Return the code from a test's `case` to the next label."""
        file = self._file
        start = test - 3 if file.word(test - 2) == "sizeof" else test - 1
        while file.word(start) == "::":
            start -= 2
        if file.word(start) != "case":
            return None
        end = file.closer(file.opener[start])
        labels = (index for index in file.level(start + 1, end) if file.words[index] in ("case", "default"))
        return Excerpt(file, start, next(labels, end))

    def _branch(self, test: int) -> Excerpt | None:
        """Return the `if` and its body, if this test is its whole condition."""
        file, opening = self._file, self._file.opener[test]
        closing = file.closer(opening)
        if file.word(opening - 1) != "if" or {"&&", "||", "!", "!="} & set(file.words[opening:closing]):
            return None
        ends = (one for one in file.level(closing + 1, self.code.stop) if file.words[one] in ("{", ";"))
        last = next((file.closer(one) if file.words[one] == "{" else one for one in ends), self.code.stop)
        return Excerpt(file, opening - 1, last + 1) if last < self.code.stop else None

    def _follow_operand(self, test: int, tests: list[int]) -> None:
        """The test may be one of a chain such as `is<float> || is<double>`, which only checks the type."""
        file, opening = self._file, self._file.opener[test]
        closing = file.closer(opening)
        cuts = [opening, *(one for one in file.level(opening + 1, closing) if file.words[one] in _BEFORE_OPERAND)]
        start = max(one for one in cuts if one < test) + 1
        operand = Excerpt(file, start, min((one for one in cuts if one > test), default=closing))
        joint = "&&" if {"!", "!="} & set(operand.words) else "||"
        in_chain = sum(file.opener[one] == opening for one in tests) > 1
        in_chain = in_chain and joint in (file.word(start - 1), file.word(operand.stop))
        body = Excerpt(file, closing, file.closer(closing + 1) if file.word(closing + 1) == "{" else closing + 30)
        guards_code = file.word(opening - 1) != "ORT_ENFORCE" and (joint == "||" or "return" not in body.words[:3])
        if in_chain and not guards_code:
            self.copies.append(Copy(Part.OPERAND, operand, (test,), self.pair.new, joint))
        else:
            self._doubt(test)


def _untyped(code: Excerpt) -> list[str]:
    """Return the words without the element types, and without the `std::` that one branch may have and another not."""
    named = types_in(code)
    words = ("" if index in named else code.file.words[index] for index in code.positions)
    return [word for word in words if word not in ("std", "::")]


@lru_cache(maxsize=8192)
def _lists(code: Excerpt) -> list[list[Excerpt]]:
    """Return the lists of types in some code, which is walked once for each new type."""
    return list(_find_lists(code))


def _find_lists(code: Excerpt) -> Iterator[list[Excerpt]]:
    file = code.file
    for index in code.positions:
        word, before = file.words[index], file.word(index - 1)
        if word == "<" and (arguments := file.template_arguments(index)):
            elements = [one for one in arguments if type_at(file, one.stop - 1) and len(one.words) in (1, 3)]
            if _LIST_NAME.search(before) or len({one.words[-1] for one in elements}) == len(elements) >= LIST_LENGTH:
                yield elements
        elif word == "(" and (macro := TYPE_CONTROL.fullmatch(before)) and macro["specify"]:
            yield [one for one in file.arguments(index) if len(one.words) == 1 and type_at(file, one.start)]
        elif word == "{" and "GetTensorType" in file.words[index + 1 : index + 4]:
            yield [one for one in file.arguments(index) if len(types_in(one)) == 1 and ";" not in one.words]
