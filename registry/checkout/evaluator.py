"""Interprets the few C++ idioms that build kernel definitions. Anything else is unresolved, never guessed."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, Items, first_statement, split, words_in
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.typelists import TypeValue, evaluate_type, qualified_name, unresolved

_TYPE_FUNCTIONS = {
    "GetType": "{}",
    "GetTensorType": "tensor({})",
    "GetSparseTensorType": "sparse_tensor({})",
    "GetSequenceTensorType": "seq(tensor({}))",
    "BuildKernelDefConstraints": "tensor({})",
    "BuildKernelDefConstraintsFromTypeList": "tensor({})",
    "BuildKernelDefSparseConstraints": "sparse_tensor({})",
    "BuildKernelDefSparseConstraintsFromTypeList": "sparse_tensor({})",
    "GetTensorTypesFromTypeList": "tensor({})",
    "GetSequenceTensorTypesFromTypeList": "seq(tensor({}))",
    "GetOptionalTensorTypesFromTypeList": "optional(tensor({}))",
    "GetOptionalSequenceTensorTypesFromTypeList": "optional(seq(tensor({})))",
}
_OPTIONAL_OF = {"Tensor": "optional(tensor({}))", "TensorSeq": "optional(seq(tensor({})))"}
_PASS_THROUGH = ("vector", "KernelCreateInfo", "move")
_COMPARISONS: dict[str, Callable[[Any, Any], object]] = {
    "||": operator.or_,
    "&&": operator.and_,
    **{"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt},
}


@dataclass(frozen=True)
class Builder:
    """A KernelDefBuilder: its type constraints, and the arguments of SetName, SetDomain and SinceVersion."""

    types: dict[str, frozenset[str] | UnresolvedError] = field(default_factory=dict)
    settings: dict[str, list[object]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Function:
    parameters: list[Items]
    body: Items
    scope: "Scope"


@dataclass(frozen=True)
class Scope:
    """Evaluates to a set of ONNX types, a Builder, an int or a string. An unknown variable holds its error."""

    symbols: Symbols
    unit: Unit
    local: dict[str, object] = field(default_factory=dict)
    on_register: Callable[[str, object], None] = lambda word, value: None
    """Told of each `Register(...)` call that runs."""

    def attempt(self, items: Items) -> object:
        """The value of an expression, or the error that says why it has none."""
        try:
            return self._value(items)
        except UnresolvedError as error:
            return error
        except RecursionError:
            return UnresolvedError("the definition refers to itself")

    def run(self, items: Items) -> object:
        """Run statements, and give what they return; None if they run to the end."""
        while items:
            statement, items = first_statement(items)
            result = None
            match statement:
                case ("if", *_, Group("(", condition), Group("{", chosen)):
                    other, items = _else_branch(items)
                    if isinstance(test := self.attempt(condition), int):
                        result = self.run(chosen if test else other)
                    else:
                        self._skip((*statement, *other))
                case (Group("{", block),):
                    result = self.run(block)
                case ("return", *value):
                    result = self.attempt(tuple(value))
                case ("for" | "while" | "switch", *_):
                    self._skip(statement, loop=True)
                case _:
                    self._execute(statement)
            if result is not None:
                return result
        return None

    def _execute(self, statement: Items) -> None:
        match statement:
            case ("using", str(name), "=", *aliased):
                self.local[name] = self.attempt((*aliased, Group("{", ())))
            case _ if "=" in statement and (equals := statement.index("=")):
                self.local[str(statement[equals - 1])] = self.attempt(statement[equals + 1 :])
            case (*_, "KernelDefBuilder", str(name)):
                self.local[name] = Builder()
            case (*_, Group("<"), str(name), Group("{" | "(") as value):
                self.local[name] = self.attempt((value,))
            case (*_, Group("<"), str(name)):
                self.local[name] = frozenset()
            case (str(name), ".", *_) if isinstance(self.local.get(name), Builder | frozenset):
                self.local[name] = self.attempt(statement)
            case (*_, "." | "->", "Register" as word, Group("(", argument)):
                self.on_register(word, self.attempt(argument))
            case (str(), Group("(", inner)) if "Register" in inner:
                self._execute(inner)  # ORT_RETURN_IF_ERROR and its kin
            case _:
                self._skip(statement)

    def _skip(self, statement: Items, loop: bool = False) -> None:
        """Whatever a statement that is not understood touches is unknown from here on."""
        error = unresolved(statement)
        for word in words_in(statement):
            if isinstance(self.local.get(word), Builder | frozenset):
                self.local[word] = error
            if word == "Register" and not loop:
                self.on_register(word, error)
            if word == "return":
                self.local.update({name: error for name, value in self.local.items() if isinstance(value, frozenset)})

    def _value(self, items: Items) -> object:
        if "?" in items and ":" in items:
            question, colon = items.index("?"), items.index(":")
            return self._value(
                items[question + 1 : colon] if self._typed(items[:question], int) else items[colon + 1 :]
            )
        for symbol in filter(items.__contains__, _COMPARISONS):
            index = items.index(symbol)
            return _COMPARISONS[symbol](self._typed(items[:index], int), self._typed(items[index + 1 :], int))
        value, rest = self._primary(items)
        while rest:
            match rest:
                case ("." | "->", str(method), Group("(", arguments), *_):
                    value, rest = self._method(value, method, split(arguments)), rest[3:]
                case (Group("(", arguments), *_) if isinstance(value, _Function):
                    value, rest = self._call(value, split(arguments)), rest[1:]
                case _:
                    raise unresolved(items)
        if isinstance(value, UnresolvedError):
            raise value
        return value

    def _typed(self, items: Items, kind: type) -> Any:
        if not isinstance(value := self._value(items), kind):
            raise unresolved(items)
        return value

    def _primary(self, items: Items) -> tuple[object, Items]:
        match items:
            case ("*" | "&", *_):
                return self._primary(items[1:])
            case ("!", *_):
                return not self._typed(items[1:], int), ()
            case (Group("(", inner), *_):
                return self._value(inner), items[1:]
            case (Group("{", inner), *_):
                return self._list(split(inner)), items[1:]
            case (Group("["), second, *_):
                parameters = split(second.items) if isinstance(second, Group) and second.bracket == "(" else []
                for index, item in enumerate(items):
                    if isinstance(item, Group) and item.bracket == "{":
                        return _Function(parameters, item.items, self), items[index + 1 :]
            case (str(word), *_) if word.isdecimal() or word in ("true", "false"):
                return int(word) if word.isdecimal() else word == "true", items[1:]
            case (str(word), *_) if word.startswith('"'):
                return word[1:-1], items[1:]
        return self._named(items)

    def _list(self, parts: list[Items]) -> object:
        if parts and isinstance(first := self._value(parts[0]), Builder):
            return first  # a KernelCreateInfo: the definition, then its factory
        return frozenset().union(*(self._typed(part, frozenset) for part in parts))

    def _named(self, items: Items) -> tuple[object, Items]:
        qualifier, name, rest = qualified_name(items)
        if name in self.local and not qualifier:
            return self.local[name], rest
        template: list[Items] = []
        if rest and isinstance(rest[0], Group) and rest[0].bracket == "<":
            template, rest = split(rest[0].items), rest[1:]
        match rest:
            case (Group(), *_) if "KernelDefBuilder" in (qualifier, name):
                return Builder(), rest[1:]
            case (Group("("), *_) if name in _TYPE_FUNCTIONS:
                return self._types(_TYPE_FUNCTIONS[name], template), rest[1:]
            case (Group("("), *_) if name == "GetOptionalType" and template and template[0][-1] in _OPTIONAL_OF:
                return self._types(_OPTIONAL_OF[str(template[0][-1])], template[1:]), rest[1:]
            case (Group(_, inner), *_) if name in _PASS_THROUGH:
                return self._list(split(inner)), rest[1:]
            case (*_, Group("{", ())):
                return TypeValue(evaluate_type(items[:-1], self.symbols, self.unit, self.local)), ()
        if "Domain" in name and (domain := self.symbols.domain(self.unit, name)):
            return domain, rest
        declaration = self.symbols.find(self.unit, qualifier, name)
        assert declaration.body is not None
        scope = Scope(self.symbols, declaration.unit)
        self._bind(scope, declaration.template, template)
        if declaration.parameters is None:
            return scope._value(declaration.body), rest
        return _Function(declaration.parameters, declaration.body, scope), rest

    def _types(self, pattern: str, arguments: list[Items]) -> frozenset[str]:
        lists = (evaluate_type(argument, self.symbols, self.unit, self.local) for argument in arguments)
        return frozenset(pattern.format(name) for names in lists for name in names)

    def _bind(self, callee: "Scope", parameters: list[Items], arguments: list[Items]) -> None:
        for index, parameter in enumerate(parameters):
            declared, *default = split(parameter, "=")
            scope, given = (self, arguments[index:]) if index < len(arguments) else (callee, default)
            value = given[0] if given else ()
            if "..." in declared:
                value = ()
            elif declared[0] in ("typename", "class"):
                value = (*value, Group("{", ()))
            callee.local[str(declared[-1])] = scope.attempt(value)

    def _call(self, function: _Function, arguments: list[Items]) -> object:
        callee = replace(function.scope, local=dict(function.scope.local))
        self._bind(callee, function.parameters, arguments)
        return callee.run(function.body)

    def _method(self, value: object, method: str, arguments: list[Items]) -> object:
        match value, method, arguments:
            case UnresolvedError(), _, _:
                raise value
            case Builder(), "TypeConstraint", [name, *_, types]:
                result = self.attempt(types)
                result = result if isinstance(result, frozenset | UnresolvedError) else unresolved(types)
                return Builder(value.types | {self._typed(name, str): result}, value.settings)
            case Builder(), "SetName" | "SetDomain" | "SinceVersion", _:
                return Builder(value.types, value.settings | {method: [self._value(part) for part in arguments]})
            case Builder(), _, _ if method != "TypeConstraint":
                return value
            case frozenset(), "reserve", _:
                return value
            case frozenset(), "push_back" | "emplace_back", [added]:
                return value | self._typed(added, frozenset)
            case frozenset(), "insert", [_, (*source, ".", "begin" | "cbegin", _), (*_, ".", "end" | "cend", _)]:
                return value | self._typed(tuple(source), frozenset)
        raise UnresolvedError(f"cannot evaluate a call of {method}")


def _else_branch(items: Items) -> tuple[Items, Items]:
    """The statements of the `else` that `items` may start with, an `else if` chain included, and the rest."""
    if items[:1] != ("else",):
        return (), items
    statement, rest = first_statement(items[1:])
    if statement[:1] != ("if",):
        return (*statement, ";"), rest
    other, rest = _else_branch(rest)
    return (*statement, "else", Group("{", other)), rest
