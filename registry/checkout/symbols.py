"""Finds what a name in a kernel's builder refers to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opgap.cpp.macros import flatten
from opgap.cpp.preprocessor import Preprocessor, Unit
from opgap.cpp.syntax import Declaration, Group, Items, declarations, nest, split
from opgap.registry.checkout import conventions
from opgap.registry.model import ONNX


class UnresolvedError(Exception):
    """C++ whose value cannot be told without a compiler."""


class Symbols:
    """Lookup for one provider, whose translation units are `units`."""

    def __init__(self, preprocessor: Preprocessor, units: Sequence[Unit]) -> None:
        self._preprocessor = preprocessor
        self._units = units
        self._declared: dict[tuple[Unit, str], list[Declaration]] = {}

    def domain(self, unit: Unit, name: str) -> str | None:
        """The domain that a constant such as kMSDomain stands for."""
        if name in conventions.DOMAINS:
            return conventions.DOMAINS[name]
        for scope in (unit, *unit.includes.values(), self._preprocessor.unit(conventions.CONSTANTS_FILE)):
            if name in scope.source.text and (found := re.search(rf'\b{re.escape(name)}\s*=\s*"([^"]*)"', scope.code)):
                return found[1] or ONNX
        return None

    def find(self, unit: Unit, qualifier: str, name: str) -> Declaration:
        """The definition of `qualifier::name` as `unit` sees it, with the defaults that its prototype gives."""
        prototype = None
        for scope in self._scopes(unit, qualifier):
            if (scope, name) not in self._declared:
                self._declared[scope, name] = list(declarations(scope, name, conventions.is_kept))
            found = self._declared[scope, name]
            prototype = prototype or next((one for one in found if one.body is None), None)
            definitions = [one for one in found if one.body is not None]
            if len({one.body for one in definitions}) > 1:
                raise UnresolvedError(f"{name} has several definitions in {scope.source.path}")
            if definitions:
                return _with_defaults(definitions[0], prototype) if prototype else definitions[0]
        raise UnresolvedError(f"no definition of {name} was found")

    def _scopes(self, unit: Unit, qualifier: str) -> Iterable[Unit]:
        if qualifier == "DataTypeImpl":
            # A shared provider's own DataTypeImpl only forwards to this one.
            return [self._preprocessor.unit(conventions.DATA_TYPES_FILE)]
        return (scope for scope in (unit, *unit.includes.values(), *self._units) if qualifier in scope.source.text)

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


def _with_defaults(definition: Declaration, prototype: Declaration) -> Declaration:
    def merge(own: list[Items], given: list[Items]) -> list[Items]:
        if len(own) != len(given):
            return own
        return [a + b[b.index("=") :] if "=" in b and "=" not in a else a for a, b in zip(own, given, strict=True)]

    parameters = definition.parameters and merge(definition.parameters, prototype.parameters or [])
    return replace(definition, template=merge(definition.template, prototype.template), parameters=parameters)
