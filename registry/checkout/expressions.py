"""Evaluates the few kinds of C++ expression that build kernel definitions. Anything else is unresolved."""

import operator
import re
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, Items, Word, split, words_in
from opgap.registry.checkout import conventions, methods
from opgap.registry.checkout.conversions import CONTAINERS, convert, split_declarator
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.typelists import TypeValue, evaluate_type, qualified_name, type_function, unresolved
from opgap.registry.checkout.values import (
    SUCCESS,
    Aggregate,
    Builder,
    Callee,
    Entries,
    Maybe,
    Number,
    Struct,
    Types,
    Written,
    as_types,
    is_changeable,
    one_type,
)
from opgap.registry.model import INT_MAX

_PASS_THROUGH = ("move", "string", "string_view", "make_optional")
_CONSTANTS = {"true": True, "false": False, "nullptr": Maybe(), "nullopt": Maybe(), "INT_MAX": INT_MAX}
_ORDERINGS: dict[str, Callable[[int, int], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_OPERATORS = frozenset(("?", "||", "&&", "==", "!=", *_ORDERINGS, "+", "-"))
_WRITTEN = re.compile(r"\b(\w+) (?:(?:[-+*/%|&^] )?=(?!=)|\+ \+|- -|\. )|(?:\+ \+|- -|(?<!&)&) (\w+)")


class Registered(NamedTuple):
    """A call of `Register` that ran, or a place that may have registered something and was not followed."""

    word: str
    value: object
    statements: tuple[Written, ...]
    """These statements were running, the outermost first."""


@dataclass
class Run:
    """All the scopes of one evaluation share this."""

    switches: Mapping[str, object] = field(default_factory=dict)
    """These are the values of the variables that hold provider options."""
    registering: Collection[str] = ()
    """These functions lead to a call of `Register`."""
    registered: list[Registered] = field(default_factory=list)
    switches_read: set[str] = field(default_factory=set)
    statements: list[Written] = field(default_factory=list)
    followed: list[str] = field(default_factory=list)
    """These words are the registering calls that ran, so that an error around one does not report it again."""
    entered: set[str] = field(default_factory=set)
    """These are the names of the functions that ran."""
    statics: dict[int, object] = field(default_factory=dict)
    """This has the first value of each static variable, by the identity of its name."""


@dataclass(frozen=True)
class Expressions(ABC):
    """values.py has what an expression can evaluate to. An unknown variable holds its error."""

    symbols: Symbols
    unit: Unit
    local: ChainMap[str, object] = field(default_factory=ChainMap)
    """The variables of each block, innermost first."""
    run: Run = field(default_factory=Run)

    @abstractmethod
    def result_of(self, body: Items) -> object:
        """Run a function's body, and give what it returns."""

    def attempt(self, items: Items, kind: Items = ()) -> object:
        """The value of an expression, as the declared type `kind`, or the error that says why it has none."""
        followed = len(self.run.followed)
        try:
            value = convert(self.value(items), kind, self) if kind else self.value(items)
            if kind and isinstance(value, Types):
                value = self.passed_on(value, items)
                value.is_const = "const" in kind
            return value
        except UnresolvedError as error:
            problem = error
        except RecursionError:
            problem = UnresolvedError("the definition refers to itself, or nests too deep")
        self.forget(items, problem, {id(word) for word in self.run.followed[followed:]})
        return problem

    def passed_on(self, types: Types, expression: Items) -> Types:
        """The same list, which now remembers that `expression` gave it."""
        words = [word for word in words_in(expression) if word not in ("*", "&", "std", "::", "move")]
        is_variable = len(words) == 1 and words[0] in self.local
        copy = one_type(types) if types.is_single else Types(types)
        copy.origins = (*(types.origins if is_variable else ()), Written(expression, self))
        return copy

    def assign(self, name: str, value: object) -> None:
        next(block for block in self.local.maps if name in block)[name] = value

    def forget(self, items: Items, error: UnresolvedError, followed: Collection[int] = ()) -> None:
        """Whatever `items` may change is unknown from here on, and so is what it may register."""
        words = list(words_in(items))
        written = {before or after for before, after in _WRITTEN.findall(" ".join(words))}
        for word in words:
            value = self.local.get(word)
            if is_changeable(value) or (word in written and value is not None and not isinstance(value, Types)):
                self.assign(word, error)
            if isinstance(value, Callee):
                value.scope.forget(value.body, error)
            if (word == "Register" or word in self.run.registering) and id(word) not in followed:
                self.run.registered.append(Registered(word, error, ()))

    def number(self, items: Items) -> int:
        if not isinstance(value := self.value(items), int):
            raise unresolved(items)
        return value

    def types(self, items: Items) -> Types:
        if (types := as_types(self.value(items))) is None:
            raise unresolved(items)
        return types

    def value(self, items: Items) -> object:
        self.symbols.spend(len(items))
        if not _OPERATORS.isdisjoint(item for item in items if isinstance(item, str)):
            return self._operation(items)
        match items:
            case ("!", *operand):
                return not self._holds(tuple(operand))
            case ("*", *operand):
                value = self.value(tuple(operand))
                if value == Maybe():
                    raise unresolved(items)
                return value.value if isinstance(value, Maybe) else value
            case ("&" | "new", *operand):
                return self.value(tuple(operand))
        value, rest = self._primary(items)
        value = self._postfix(value, rest, items) if rest else value
        if isinstance(value, UnresolvedError):
            raise value
        return value

    def _holds(self, items: Items) -> bool:
        if not isinstance(value := convert(self.value(items), ("bool",), self), bool):
            raise unresolved(items)
        return value

    def _operation(self, items: Items) -> object:
        """The operator that binds least is applied last."""
        if "?" in items and ":" in items:
            question, colon = items.index("?"), items.index(":")
            return self.value(items[question + 1 : colon] if self._holds(items[:question]) else items[colon + 1 :])
        for level in (("||",), ("&&",), ("==", "!="), _ORDERINGS, ("+", "-")):
            for index in reversed(range(len(items))):
                if isinstance(symbol := items[index], str) and symbol in level:
                    return self._binary(items[:index], symbol, items[index + 1 :])
        raise unresolved(items)

    def _binary(self, left: Items, symbol: str, right: Items) -> object:
        if symbol in ("||", "&&"):
            return self._holds(right) if self._holds(left) == (symbol == "&&") else symbol == "||"
        if symbol in _ORDERINGS:
            return _ORDERINGS[symbol](self.number(left), self.number(right))
        if symbol in ("+", "-"):
            return (self.number(left) if left else 0) + self.number(right) * (1 if symbol == "+" else -1)
        match self.value(left), self.value(right):
            case (int(a), int(b)) | (str(a), str(b)):
                return (a == b) == (symbol == "==")
            case (Maybe(held), Maybe(None)) | (Maybe(None), Maybe(held)):
                return (held is None) == (symbol == "==")
        raise unresolved((*left, symbol, *right))

    def _postfix(self, value: object, rest: Items, items: Items) -> object:
        """Apply the calls, members and subscripts in `rest`, which is the end of the expression `items`."""
        head = [word for word in words_in(items[: len(items) - len(rest)]) if word != "*"]
        variable = head[0] if len(head) == 1 and head[0] in self.local else None
        while rest:
            self.symbols.spend(len(rest))
            is_changed = False
            value = value.value if rest[0] == "->" and isinstance(value, Maybe) else value
            match rest:
                case ("." | "->", str(method), Group("(") as call, *_):
                    is_changed = isinstance(value, Builder) or method in methods.CHANGING
                    value, rest = methods.call_method(self, value, method, call), rest[3:]
                case ("." | "->", str(name), *_):
                    value, rest = methods.member(value, name), rest[2:]
                case (Group("(", arguments), *_) if isinstance(value, Callee):
                    self.run.followed += head[-1:] + [word for word in head if word in self.run.registering]
                    value, rest = self._call(value, split(arguments)), rest[1:]
                case (Group("(", ()), *_) if isinstance(value, Entries):
                    rest = rest[1:]
                case (Group("[", index), *_) if isinstance(value, Aggregate):
                    if not 0 <= (position := self.number(index)) < len(value.items):
                        raise unresolved(items)
                    value, rest = value.items[position], rest[1:]
                case _:
                    raise value if isinstance(value, UnresolvedError) else unresolved(items)
            if is_changed and variable:
                self.assign(variable, value)
            elif is_changed and not isinstance(value, Builder):
                raise unresolved(items)  # It changes a part of a variable.
            else:
                variable = None
        return value

    def _primary(self, items: Items) -> tuple[object, Items]:
        if "Register" in items:
            index = items.index("Register")
            match items[index - 1 : index + 2] if index else ():
                case ("." | "->", str(word), Group("(", arguments)):
                    value = self.attempt(arguments if "," not in arguments else (Group("{", arguments),))
                    value = value.items[0] if isinstance(value, Aggregate) and value.items else value
                    self.run.registered.append(Registered(word, value, tuple(self.run.statements)))
                    self.run.followed.append(word)
                    return SUCCESS, items[index + 2 :]
        match items:
            case (Group("(", inner), *_):
                return self.value(inner), items[1:]
            case (Group("{", inner), *_):
                return self._list(split(inner)), items[1:]
            case (Group("[", captures), second, *_):
                scope = replace(self, local=ChainMap(dict(self.local))) if captures and "&" not in captures else self
                parameters = split(second.items) if isinstance(second, Group) and second.bracket == "(" else []
                for index, item in enumerate(items):
                    if isinstance(item, Group) and item.bracket == "{":
                        return Callee(parameters, item.items, scope), items[index + 1 :]
            case (str(word), *_) if word.isdecimal() and len(word) < 20 and (word == "0" or word[0] != "0"):
                return _number(word), items[1:]
            case (str(word), *_) if word.startswith('"'):
                return word[1:-1], items[1:]
            case (str(owner), "." | "->", str(name), *_) if name in self.run.switches and not self._knows(owner):
                return self._switch(name), items[3:]
        return self._named(items)

    def _knows(self, name: str) -> bool:
        return name in self.local and not isinstance(self.local[name], UnresolvedError)

    def _switch(self, name: str) -> object:
        self.run.switches_read.add(name)
        return self.run.switches[name]

    def _list(self, parts: list[Items]) -> object:
        if any(conventions.ENTRY_TEMPLATE in part for part in parts):
            return _entries(tuple(item for part in parts for item in part))
        if parts and all(part[0] == "." and part[2:3] == ("=",) for part in parts):
            return Aggregate(tuple(self.attempt(part[3:]) for part in parts), tuple(str(part[1]) for part in parts))
        values = list(map(self.attempt, parts))
        match values:
            case [Builder() as builder, factory] if not isinstance(factory, Builder):
                return methods.with_factory(self, builder, factory, parts[1])
        types = [value for value in values if isinstance(value, Types) and value.is_single]
        return Types(frozenset().union(*types)) if len(types) == len(values) else Aggregate(tuple(values))

    def _named(self, items: Items) -> tuple[object, Items]:
        qualifier, name, rest = qualified_name(items)
        if name in self.local and not qualifier and not isinstance(self.local[name], Struct):
            return self.local[name], rest
        if name in _CONSTANTS:
            return _CONSTANTS[name], rest
        if name.endswith("_") and name in self.run.switches:
            return self._switch(name), rest
        if name == conventions.ENTRY_TEMPLATE:
            return _entries(rest[:1]), rest[1:]
        template: list[Items] = []
        if rest and isinstance(rest[0], Group) and rest[0].bracket == "<":
            template, rest = split(rest[0].items), rest[1:]
        kind = items[: len(items) - len(rest)]
        match rest:
            case (Group(), *_) if "KernelDefBuilder" in (qualifier, name):
                return Builder(), rest[1:]
            case (Group("("), *_) if (types := type_function(name, template, self._elements)) is not None:
                return (Types(types) if "List" in name or "Constraints" in name else one_type(types)), rest[1:]
            case (Group("(", ()), *_) if (qualifier, name) == ("Status", "OK"):
                return SUCCESS, rest[1:]
            case ("::", "max", Group("(", ()), *_) if name == "numeric_limits" and template in (
                [("int",)],
                [("int32_t",)],
            ):
                return INT_MAX, rest[3:]
            case (Group("(", inner), *_) if name == "size" and isinstance(found := self.value(inner), Aggregate):
                return len(found.items), rest[1:]
            case (Group(_, inner), *_) if name in _PASS_THROUGH or (name, template) == ("static_cast", [("int",)]):
                return (Maybe(self.value(inner)) if name == "make_optional" else self.value(inner)), rest[1:]
            case (Group(_, inner), *_) if name == "KernelCreateInfo":
                return self.value(inner) if "," not in inner else self._list(split(inner)), rest[1:]
            case (Group() as arguments, *_) if name in (*CONTAINERS, "pair", "tuple", "optional"):
                return convert(self.initializer(arguments), kind, self), rest[1:]
            case (*_, Group("{", ())):
                return TypeValue(self._elements(items[:-1])), ()
            case (Group("{") as arguments, *_):
                return convert(self.value((arguments,)), kind, self), rest[1:]
        if "Domain" in name and (domain := self.symbols.domain(self.unit, name)):
            return domain, rest
        return self._declared(qualifier, name, template, rest), rest

    def initializer(self, arguments: Group) -> object:
        """The value that `Type name{...}` or `Type name(...)` starts from. A size in parentheses is not understood."""
        value = self.value((arguments,)) if arguments.items else Types()
        if arguments.bracket == "(" and isinstance(value, int):
            raise unresolved((arguments,))
        return value

    def _declared(self, qualifier: str, name: str, template: list[Items], rest: Items) -> object:
        is_called = rest and isinstance(rest[0], Group) and rest[0].bracket == "("
        count = len(split(rest[0].items)) if is_called and isinstance(rest[0], Group) else None
        declaration = self.symbols.find(self.unit, qualifier, name, count)
        assert declaration.body is not None
        scope = replace(self, unit=declaration.unit, local=ChainMap())
        self._bind(scope, declaration.template, template)
        if declaration.parameters is None:
            return convert(scope.value(declaration.body), declaration.kind, scope)
        bound = zip(template, scope.local.values(), strict=False)
        arguments = tuple(words if isinstance(value, UnresolvedError) else value for words, value in bound)
        return Callee(declaration.parameters, declaration.body, scope, arguments, name)

    def _elements(self, kind: Items) -> tuple[str, ...]:
        return evaluate_type(kind, self.symbols, self.unit, self.local)

    def _bind(self, callee: "Expressions", parameters: list[Items], arguments: list[Items]) -> None:
        if len(arguments) > len(parameters) and not any("..." in parameter for parameter in parameters):
            raise unresolved(arguments[-1])
        for index, parameter in enumerate(parameters):
            declared, *default = split(parameter, "=") or [parameter]
            kind, name = split_declarator(declared)
            scope, given = (self, arguments[index:]) if index < len(arguments) else (callee, default)
            value = given[0] if given and "..." not in declared else ()
            if declared[0] in ("typename", "class") and value:
                callee.local[name] = scope.attempt((*value, Group("{", ())))
            else:
                callee.local[name] = _as_parameter(
                    scope.attempt(value, ("const",) if "const" in kind else ("auto",)), kind, callee
                )
            if is_reference(declared) and "const" not in declared:
                followed = {id(word) for word in words_in(value)}
                error = UnresolvedError(f"a function may change it through `{name}`")
                scope.forget(("&", *value), error, followed)

    def _call(self, function: Callee, arguments: list[Items]) -> object:
        callee = replace(function.scope, local=function.scope.local.new_child(), run=self.run)
        self._bind(callee, function.parameters, arguments)
        self.run.entered.add(function.name)
        return callee.result_of(function.body)

    def block(self) -> Self:
        return replace(self, local=self.local.new_child())


def _as_parameter(value: object, kind: Items, callee: Expressions) -> object:
    """The callee's file knows the parameter's type, which the caller's may not."""
    try:
        return convert(value, kind, callee)
    except UnresolvedError as error:
        return error


def _number(word: str) -> int:
    if not isinstance(word, Word):
        return int(word)
    number = Number(word)
    number.word = word
    return number


def _entries(items: Items) -> Entries:
    def classes(items: Items) -> Iterator[tuple[str, ...]]:
        for before, item in zip((None, *items), items, strict=False):
            if isinstance(item, Group) and isinstance(before, str) and conventions.form(before):
                yield before, *(word for word in words_in(item.items) if word != ",")
            elif isinstance(item, Group):
                yield from classes(item.items)

    return Entries(frozenset(classes(items)))


def is_reference(declarator: Items) -> bool:
    return any(mark in declarator for mark in ("&", "&&", "*"))
