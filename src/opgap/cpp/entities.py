"""Splits an expanded file into what it declares: classes, functions, aliases, variables and instantiations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from opgap.cpp.expanded import Excerpt, ExpandedFile

_MACRO_NAME = re.compile(r"[A-Z][A-Z0-9]*_[A-Z0-9_]+")
_TAKE_PARENTHESES = {"__launch_bounds__", "__attribute__", "__declspec", "__align__", "alignas", "decltype"}
_MAX_CLASS_NESTING = 20


class Form(Enum):
    PLAIN = auto()
    TEMPLATE = auto()
    SPECIALIZATION = auto()
    INSTANTIATION = auto()
    MACRO = auto()
    """This is the use of a macro that was not expanded."""


@dataclass(frozen=True, eq=False)
class Entity:
    name: str
    owner: str
    """This is the class or the namespace before its name, or the class that holds it. It is empty if there is none."""
    form: Form
    whole: Excerpt
    head: Excerpt
    """The head ends before a body, an initializer or a list of base classes."""
    arguments: tuple[Excerpt, ...] = ()
    """These template arguments follow its name, or its owner's."""
    is_function: bool = False
    is_defined: bool = True
    members: tuple["Entity", ...] | None = None
    """Only a class has members."""

    @property
    def file(self) -> ExpandedFile:
        return self.whole.file

    @property
    def code(self) -> Excerpt:
        """This is all of it but the members of a class."""
        return self.whole._replace(stop=self.members[0].whole.start) if self.members else self.whole


def entities(file: ExpandedFile) -> list[Entity]:
    return list(_entities(file, 0, len(file.words), "", 0))


def _entities(file: ExpandedFile, start: int, stop: int, owner: str, depth: int) -> Iterator[Entity]:
    while start < stop:
        word = file.words[start]
        if word in (";", "}", ":", "public", "protected", "private"):
            end = start + 1
        elif word == "namespace" or (word == "extern" and file.word(start + 2) == "{"):
            end = next((index for index in range(start, stop) if file.words[index] in "{;"), stop) + 1
        elif _MACRO_NAME.fullmatch(word) and file.word(start + 1) == "(":
            end = min(file.closer(start + 1) + 1, stop)
            yield Entity(word, owner, Form.MACRO, whole := Excerpt(file, start, end), whole)
        else:
            end = _statement_end(file, start, stop)
            if entity := _entity(Excerpt(file, start, end), owner, depth):
                yield entity
        start = end


def _statement_end(file: ExpandedFile, start: int, stop: int) -> int:
    """A brace in a constructor's initializers is followed by a comma or by the body."""
    for index in file.level(start, stop):
        if file.words[index] == ";":
            return index + 1
        if file.words[index] == "{" and file.word(file.closer(index) + 1) not in (",", "{", ";"):
            return min(file.closer(index) + 1, stop)
    return stop


def _entity(whole: Excerpt, owner: str, depth: int) -> Entity | None:
    file, index, form = whole.file, whole.start, Form.PLAIN
    while file.word(index) == "template":
        if not (parameters := file.template_arguments(index + 1)):
            form, index = Form.INSTANTIATION, index + 1
            break
        form = Form.TEMPLATE if parameters[0].words or form is Form.TEMPLATE else Form.SPECIALIZATION
        index = parameters[-1].stop + 1
    is_class = file.word(index) in ("class", "struct", "union")
    if file.word(index) in ("friend", "extern", "static_assert", "enum") or file.word(index + 1) == "namespace":
        return None
    names, arguments, index = _declarator(file, index, whole.stop)
    if not names or file.words[index : index + 2] == ["(", "*"] or names[-1] == "sizeof":
        return None
    is_function = file.word(index) == "(" and not is_class
    rest = [one for one in file.level(index, whole.stop) if file.words[one] in ("{", "=", ":", ";")]
    head = whole._replace(stop=rest[0]) if rest else whole
    body = next((one for one in rest if file.words[one] == "{"), None)
    members = None
    if is_class and body is not None and depth < _MAX_CLASS_NESTING:
        members = tuple(_entities(file, body + 1, min(file.closer(body), whole.stop), names[-1], depth + 1))
    is_defined = file.word(head.stop) != ";" or not (is_function or is_class)
    owner = names[-2] if len(names) > 1 else owner
    return Entity(names[-1], owner, form, whole, head, tuple(arguments), is_function, is_defined, members)


def _declarator(file: ExpandedFile, index: int, stop: int) -> tuple[list[str], list[Excerpt], int]:
    """Return the parts of the declared name, the template arguments among them, and the position after it."""
    names: list[str] = []
    arguments: list[Excerpt] = []
    while index < stop and (word := file.words[index]) not in ("(", "{", "=", ":", ";", "["):
        if word in _TAKE_PARENTHESES and file.word(index + 1) == "(":
            index = file.closer(index + 1)
        elif word == "operator":
            opening = next((one for one in range(index + 2, stop) if file.words[one] == "("), stop)
            return [*(names if file.word(index - 1) == "::" else ()), word], arguments, opening
        elif listed := file.template_arguments(index):
            arguments += listed
            index = listed[-1].stop
        elif word.isidentifier() and word != "final":
            if file.word(index - 1) != "::":
                names, arguments = [], []
            names.append(word)
        index += 1
    return names, arguments, index
