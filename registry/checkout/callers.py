"""Finds the functions that lead to a call of `Register`, and which of them a build starts from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opgap.cpp.bodies import Function
from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import is_declared_at

REGISTER = re.compile(r"Register(?:(?<=\.Register)|(?<=->Register))\s*\(")
_CALL = re.compile(r"\b(\w++)\s*+\((\s*+(?:\w*+::)*+KernelRegistry\b)?", re.ASCII)
"""With the second group, it is no call but the head of a function that takes a registry."""
_LAST_WORD = re.compile(r"\b(\w+)\W*$")
_LOOP = re.compile(r"\bfor\s*\((?:[^:;{}]*?\b(\w+)\s*:(?!:))?[^}]*$")
_MAKES_REGISTRY = re.compile(r"make_\w+\s*<\s*(?:\w*::)*KernelRegistry\s*>|KernelRegistry(?:::Create\b|\s+\w+\s*[;{])")
_CALLED = re.compile(r"\s*[(<]")
_ON_OBJECT = re.compile(r"(?:\.|->)\s*$")
_MAX_FUNCTIONS = 500
_HEAD_LENGTH = 600


class Place(NamedTuple):
    file: Unit
    offset: int

    @property
    def function(self) -> "Defined | None":
        function = self.file.function_at(self.offset)
        return function and Defined(self.file, function)


class Defined(NamedTuple):
    """A function with the file that defines it."""

    file: Unit
    function: Function

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def head(self) -> str:
        return self.file.code[self.function.start : min(self.function.end, self.function.start + _HEAD_LENGTH)]

    @property
    def code(self) -> str:
        return self.file.code[self.function.start : self.function.end]


def switched_off(units: Sequence[Unit]) -> set[str]:
    """The functions that fill a registry and are called only under an `#if` that this build skips."""
    users = [unit for unit in units if "KernelRegistry" in unit.source.text]
    written = {found for unit in users for found in _CALL.findall(unit.source.code)}
    live = {found for unit in users for found in _CALL.findall(unit.code)}
    skipped = {name for name, head in written - live if not head} & {name for name, head in live if head}
    if not skipped:
        return skipped
    directives = (unit.source.code[start:end] for unit in users for start, end in unit.source.directives())
    return skipped - {name for text in directives for name, _ in _CALL.findall(text)}


def register_calls(files: Sequence[Unit]) -> tuple[list[Place], list[Place]]:
    """The calls of `Register` in a table's loop, and the others. A macro that holds one counts where it is used."""
    in_tables, others = [], []
    for file in (file for file in files if REGISTER.search(file.source.text)):
        for call in REGISTER.finditer(file.code):
            if _is_in_table_loop(file.code, call.start()):
                in_tables.append(Place(file, call.start()))
            elif _is_on_registry(Place(file, call.start())):
                others.append(Place(file, call.start()))
        for name, text in _macros(file):
            if REGISTER.search(text):
                uses = uses_of(name, files)
                others += (use for use in uses if "registry" in text.lower() or _has_registry(use.function))
    return in_tables, others


def _is_in_table_loop(code: str, call: int) -> bool:
    """A table's loop calls each of its elements: `entry()` or `table[i]()`."""
    loop = _LOOP.search(code, max(0, call - 400), call)
    if not loop:
        return False
    element = rf"\b{loop[1]}\)?" if loop[1] else r"\]"
    return bool(re.search(rf"{element}\s*\(\s*\)", code[loop.start() : call + 80]))


def _is_on_registry(call: Place) -> bool:
    receiver = _LAST_WORD.search(call.file.code[max(0, call.offset - 100) : call.offset])
    return not receiver or "registry" in receiver[1].lower() or _has_registry(call.function)


def _has_registry(function: Defined | None) -> bool:
    """Whether the start of a function names a kernel registry, as a parameter or as a variable that it makes."""
    return function is not None and "KernelRegistry" in function.head


def _macros(file: Unit) -> Iterator[tuple[str, str]]:
    for start, end in file.source.directives():
        if found := re.match(r"#\s*define\s+(\w+)", text := file.source.code[start:end]):
            yield found[1], text[found.end() :]


def uses_of(name: str, files: Sequence[Unit]) -> Iterator[Place]:
    """Where this build's code names `name` without declaring it, directly or through macros."""
    names = [name]
    for one in names:
        word = re.compile(rf"\b{re.escape(one)}\b")
        for file in (file for file in files if one in file.source.text):
            names += [macro for macro, text in _macros(file) if word.search(text) and macro not in names]
            for use in word.finditer(file.code):
                if one != name or name.isupper() or not is_declared_at(file, use.start()):
                    yield Place(file, use.start())


@dataclass
class Callers:
    """The functions that lead to some calls of `Register`, up to those that make the registry."""

    files: Sequence[Unit]
    calls: dict[Defined, list[Place]] = field(default_factory=lambda: defaultdict(list))
    """These are each function's own calls of `Register`."""
    callees: dict[Defined, set[Defined]] = field(default_factory=dict)
    uses: dict[Defined, list[Place]] = field(default_factory=dict)

    @classmethod
    def of(cls, calls: Sequence[Place], files: Sequence[Unit]) -> "Callers":
        found = cls(files)
        for call in calls:
            if function := call.function:
                found.calls[function].append(call)
                found.callees[function] = set()
        pending = list(found.callees)
        for function in pending:
            is_followed = function.name and len(found.uses) < _MAX_FUNCTIONS
            found.uses[function] = list(uses_of(function.name, files)) if is_followed else []
            # The evaluator knows no objects, so a method is where it starts.
            calls = [
                use for use in found.uses[function] if not _ON_OBJECT.search(use.file.code, use.offset - 20, use.offset)
            ]
            for caller in [] if makes_registry(function) else filter(None, (use.function for use in calls)):
                if caller not in found.callees:
                    pending.append(caller)
                found.callees.setdefault(caller, set()).add(function)
        return found

    def below(self, function: Defined) -> list[Defined]:
        """The function, and all that it leads to."""
        found = [function]
        for one in found:
            found += self.callees[one].difference(found)
        return found

    def roots(self) -> list[Defined]:
        """The functions that a build is taken to call. Of those that call each other, the first one is taken."""
        called = set().union(*self.callees.values())
        roots, reached = [], set()
        for function in sorted(self.callees, key=lambda function: function in called):
            if function not in reached:
                reached.update(self.below(function))
                if makes_registry(function) or not self._is_left_out(function):
                    roots.append(function)
        return roots

    def _is_left_out(self, function: Defined) -> bool:
        """A header of the provider offers the function to its other files, and none of them calls it."""
        headers = (file for file in self.files if file is not function.file and function.name in file.source.text)
        pattern = re.compile(rf"\b{function.name}\s*\(\s*(?:\w*::)*KernelRegistry\b")
        return not self.uses[function] and any(pattern.search(file.code) for file in headers)

    def is_passed_around(self, function: Defined) -> bool:
        """Whether code takes the function's address, and so may call it from anywhere."""
        return any(
            use.file.code.startswith(function.name, use.offset)
            and not _CALLED.match(use.file.code, use.offset + len(function.name))
            for use in self.uses[function]
        )


def makes_registry(function: Defined) -> bool:
    return bool(_MAKES_REGISTRY.search(function.code))
