"""Finds what a name in a kernel's builder refers to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opgap.cpp.macros import flatten
from opgap.cpp.preprocessor import Preprocessor, Unit
from opgap.cpp.syntax import Declaration, Group, Items, declarations, nest, split, statement_at
from opgap.registry.checkout import conventions
from opgap.registry.model import ONNX

MAX_STEPS = 200_000
"""A provider's builders may take this many steps in all. The CPU provider's take less than a tenth of it."""


class UnresolvedError(Exception):
    """C++ whose value cannot be told without a compiler."""


class Symbols:
    """Looks up the names of one provider, whose translation units are `units`."""

    def __init__(self, preprocessor: Preprocessor, units: Sequence[Unit]) -> None:
        self.preprocessor = preprocessor
        self._units = units
        self._declared: dict[tuple[Unit, str], list[Declaration]] = {}
        self._found: dict[tuple[Unit, str, str, int | None], Declaration] = {}
        self._members: dict[tuple[Unit, str], Items | None] = {}
        self._steps = 0

    def spend(self, size: int = 0) -> None:
        """Count one step over `size` items, so that definitions which double each other come to an end."""
        self._steps += 1 + size // 100
        if self._steps > MAX_STEPS:
            raise UnresolvedError(f"the provider's builders take more than the limit of {MAX_STEPS:,} steps")

    def start_again(self) -> None:
        """Each setting of the provider's options gets the whole limit of steps."""
        self._steps = 0

    def members(self, unit: Unit, struct: str) -> Items | None:
        """What is between the braces of a struct that has no base class, if the unit sees one of this name."""
        if (unit, struct) not in self._members:
            pattern = re.compile(rf"\bstruct\s+{re.escape(struct)}\s*(?=\{{)")
            found = [
                nest(token.text for token in statement_at(scope, match.end()))
                for scope in (unit, *unit.includes.values())
                if struct in scope.source.text
                for match in pattern.finditer(scope.code)
                if not scope.function_at(match.start())
            ]
            match found:
                case [(Group("{", members),)]:
                    self._members[unit, struct] = members
                case _:
                    self._members[unit, struct] = None
        return self._members[unit, struct]

    def domain(self, unit: Unit, name: str) -> str | None:
        """The domain that a constant such as kMSDomain stands for."""
        if name in conventions.DOMAINS:
            return conventions.DOMAINS[name]
        for scope in (unit, *unit.includes.values(), self.preprocessor.unit(conventions.CONSTANTS_FILE)):
            if name in scope.source.text and (found := re.search(rf'\b{re.escape(name)}\s*=\s*"([^"]*)"', scope.code)):
                return found[1] or ONNX
        return None

    def enumerator(self, unit: Unit, enum: str, name: str) -> int | None:
        """The value of `enum::name`, if it and the members before it are plain: a name, or a name and a number."""
        pattern = re.compile(rf"\benum\s+(?:class\s+)?{re.escape(enum)}\b[\w\s:]{{0,80}}\{{([^{{}}]*)\}}")
        for scope in (unit, *unit.includes.values()):
            if enum in scope.source.text and (found := pattern.search(scope.code)):
                value = -1
                for member in found[1].split(","):
                    if not (plain := re.fullmatch(r"(\w+)(?:\s*=\s*(0|[1-9]\d{0,8}))?", member.strip())):
                        break
                    value = int(plain[2]) if plain[2] else value + 1
                    if plain[1] == name:
                        return value
        return None

    def find(self, unit: Unit, qualifier: str, name: str, count: int | None = None) -> Declaration:
        """The definition of `qualifier::name` as `unit` sees it, with the defaults that its prototype gives.

        The `count` of a call's arguments chooses among overloads.
        """
        if (key := (unit, qualifier, name, count)) not in self._found:
            self._found[key] = self._find(*key)
        return self._found[key]

    def _find(self, unit: Unit, qualifier: str, name: str, count: int | None) -> Declaration:
        prototypes: list[Declaration] = []
        for scopes in self._scopes(unit, qualifier):
            found = [one for scope in scopes if name in scope.source.text for one in self._declarations(scope, name)]
            prototypes += [one for one in found if one.body is None]
            definitions = [_with_defaults(one, prototypes) for one in found if one.body is not None]
            definitions = [one for one in definitions if _takes(one, count)]
            if len({one.body for one in definitions}) > 1:
                paths = dict.fromkeys(one.unit.source.path for one in definitions)
                raise UnresolvedError(f"{name} has several definitions, in {' and '.join(list(paths)[:2])}")
            if definitions:
                _require_fixed(definitions[0], name)
                return definitions[0]
        raise UnresolvedError(f"no definition of {name} was found")

    def _declarations(self, scope: Unit, name: str) -> list[Declaration]:
        if (scope, name) not in self._declared:
            self._declared[scope, name] = list(declarations(scope, name, conventions.is_kept_in_function))
        return self._declared[scope, name]

    def _scopes(self, unit: Unit, qualifier: str) -> Iterable[Iterable[Unit]]:
        """The file itself, its headers, then the provider's other files."""
        if qualifier == "DataTypeImpl":
            # A shared provider's own DataTypeImpl only forwards to this one.
            return [[self.preprocessor.unit(conventions.DATA_TYPES_FILE)]]
        groups = [unit], unit.includes.values(), self._units
        return ((scope for scope in group if qualifier in scope.source.text) for group in groups)

    def default_types(self, unit: Unit, use: re.Match[str], arguments: Items) -> tuple[Unit, Items]:
        """The type list that the type-control macros specify for one argument of one operator."""
        key = split(arguments)
        for scope in (unit, *unit.includes.values()):
            for token in (token for site in scope.sites if site.enabled for token in site.output if token.call):
                macro = conventions.TYPE_CONTROL.fullmatch(token.text)
                if not macro or not macro["specify"] or macro["kind"] == "REQUIRED":
                    continue
                match nest(flatten([token])):
                    case (_, Group(_, given)) if (
                        split(given)[: len(key)] == key and macro["all_opsets"] == use["all_opsets"]
                    ):
                        types = given[sum(len(part) + 1 for part in key) :]
                        return scope, types if macro["list"] == "_LIST" else ("TypeList", Group("<", types))
        raise UnresolvedError(f"no default types are specified for {use[0]}")


def _require_fixed(definition: Declaration, name: str) -> None:
    """Refuse a template that is specialized, and a variable that its file may change."""
    code, word = definition.unit.code, re.escape(name)
    if definition.template and re.search(rf"template\s*<\s*>[^;{{}}(]{{0,200}}\b{word}\s*<", code):
        raise UnresolvedError(f"the template {name} has specializations")
    if not definition.constant:
        reads = re.findall(rf'TypeConstraint\s*\(\s*"\w+"\s*,\s*{word}\s*\)|\breturn\s+{word}\s*;', code)
        if len(re.findall(rf"\b{word}\b", code)) > len(reads) + 1:
            raise UnresolvedError(f"{name} is not const, and code may change it")


def _takes(function: Declaration, count: int | None) -> bool:
    parameters = function.parameters
    if count is None or parameters is None or any("..." in one or one == ("void",) for one in parameters):
        return True
    return sum("=" not in one for one in parameters) <= count <= len(parameters)


def _with_defaults(definition: Declaration, prototypes: Sequence[Declaration]) -> Declaration:
    alike = (one for one in prototypes if len(one.parameters or ()) == len(definition.parameters or ()))
    if not (prototype := next(alike, None)):
        return definition

    def merge(own: list[Items], given: list[Items]) -> list[Items]:
        if len(own) != len(given):
            return own
        return [a + b[b.index("=") :] if "=" in b and "=" not in a else a for a, b in zip(own, given, strict=True)]

    parameters = definition.parameters and merge(definition.parameters, prototype.parameters or [])
    return replace(definition, template=merge(definition.template, prototype.template), parameters=parameters)
