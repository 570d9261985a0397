"""Interprets the few C++ idioms that build kernel definitions. Anything else is unresolved, never guessed."""

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import Group, Items, first_statement, split, words_in
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.typelists import TypeValue, evaluate_type, qualified_name, unresolved
from opgap.registry.model import CpuMemory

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
    "||": lambda a, b: bool(a or b),
    "&&": lambda a, b: bool(a and b),
    **{"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt},
}
_WRITTEN = re.compile(r"\b(\w+) (?:(?:[-+*/%|&^] )?=(?!=)|\+ \+|- -)|(?:\+ \+|- -|(?<!&)&) (\w+)")
_VOID = object()
_IS_CPU_MEMORY = {
    "OrtMemTypeCPU": True,
    "OrtMemTypeCPUInput": True,
    "OrtMemTypeCPUOutput": True,
    "OrtMemTypeDefault": False,
}


@dataclass(frozen=True)
class Builder:
    """A KernelDefBuilder: its type constraints, and the arguments of SetName, SetDomain and SinceVersion."""

    types: dict[str, frozenset[str] | UnresolvedError] = field(default_factory=dict)
    settings: dict[str, list[object]] = field(default_factory=dict)
    cpu_memory: CpuMemory | None = field(default_factory=CpuMemory)
    """This becomes None once a memory type could not be read. The element types are still good."""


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
    local: ChainMap[str, object] = field(default_factory=ChainMap)
    """The variables of each block, innermost first."""
    on_register: Callable[[str, object], None] = lambda word, value: None
    """This is called for each `Register(...)` call that runs."""

    def attempt(self, items: Items) -> object:
        """The value of an expression, or the error that says why it has none."""
        try:
            return self._value(items)
        except UnresolvedError as error:
            problem = error
        except RecursionError:
            problem = UnresolvedError("the definition refers to itself, or nests too deep")
        self._forget(items, problem)
        return problem

    def run(self, items: Items) -> object:
        """Run a block, and give what it returns; None if it runs to the end."""
        block = replace(self, local=self.local.new_child())
        while items:
            self.symbols.spend(len(items))
            statement, items = first_statement(items)
            result = block._execute(statement)
            if isinstance(result, UnresolvedError):
                block._forget(items, result)  # The block may go on.
            if result is not None:
                return result
        return None

    def _execute(self, statement: Items) -> object:
        match statement:
            case ("if", *_, Group("(", condition), Group("{", chosen), "else", Group("{", other)):
                test = self.attempt(condition)
                return self.run(chosen if test else other) if isinstance(test, int) else self._skip(statement[-3:])
            case (Group("{", block),):
                return self.run(block)
            case ("for" | "while" | "switch" | "do" | "try", *_):
                return self._skip(statement)
            case _ if calls := list(_register_calls(statement)):
                for word, argument in calls:
                    self.on_register(word, self.attempt(argument))
                return _VOID if statement[0] == "return" else None
            case ("return", *value):
                return self.attempt(tuple(value)) if value else _VOID
            case ("using", str(name), "=", *aliased):
                self.local[name] = self.attempt((*aliased, Group("{", ())))
            case (str(name), "=", *value) if name in self.local:
                self._assign(name, self.attempt(tuple(value)))
            case _ if "=" in statement and _is_declarator(declarator := statement[: statement.index("=")]):
                self._declare(declarator, statement[len(declarator) + 1 :])
            case (*_, "KernelDefBuilder", str(name)) | (*_, "KernelDefBuilder", str(name), Group("{", ())):
                self.local[name] = Builder()
            case (*_, Group("<"), str(name), Group("{" | "(") as value):
                self.local[name] = self.attempt((value,))
            case (*_, Group("<"), str(name)):
                self.local[name] = frozenset()
            case (str(name), "." | "->" | Group("("), *_) if name in self.local:
                self.attempt(statement)
            case _:
                return self._skip(statement)
        return None

    def _declare(self, declarator: Items, value: Items) -> None:
        # A reference and the variable behind it change together, which values cannot follow.
        if _is_reference(declarator) and any(
            isinstance(self.local.get(w), Builder | frozenset) for w in words_in(value)
        ):
            self._forget(value, unresolved(value))
        self.local[str(declarator[-1])] = self.attempt(value)

    def _assign(self, name: str, value: object) -> None:
        next(block for block in self.local.maps if name in block)[name] = value

    def _skip(self, statement: Items) -> UnresolvedError | None:
        """Pass over a statement that is not understood. If it may return, what the function returns is unknown."""
        self._forget(statement, error := unresolved(statement))
        return error if "return" in words_in(statement) else None

    def _forget(self, items: Items, error: UnresolvedError) -> None:
        """Whatever `items` may change is unknown from here on, and so is what it may register."""
        words = list(words_in(items))
        written = {before or after for before, after in _WRITTEN.findall(" ".join(words))}
        for word in words:
            value = self.local.get(word)
            if isinstance(value, Builder | frozenset | _Function) or (value is not None and word in written):
                self._assign(word, error)
            if isinstance(value, _Function):
                value.scope._forget(value.body, error)
            if word == "Register":
                self.on_register(word, error)

    def _value(self, items: Items) -> object:
        self.symbols.spend(len(items))
        if "?" in items and ":" in items:
            question, colon = items.index("?"), items.index(":")
            return self._value(
                items[question + 1 : colon] if self._typed(items[:question], int) else items[colon + 1 :]
            )
        for symbol in filter(items.__contains__, _COMPARISONS):
            index = items.index(symbol)
            return _COMPARISONS[symbol](self._typed(items[:index], int), self._typed(items[index + 1 :], int))
        value, rest = self._primary(items)
        # The methods that are understood change their object, and a builder's return it.
        receiver = [word for word in words_in(items[: len(items) - len(rest)]) if word != "*"] if rest else []
        variable = receiver[0] if len(receiver) == 1 and isinstance(value, Builder | frozenset) else None
        while rest:
            self.symbols.spend(len(rest))
            match rest:
                case ("." | "->", str(method), Group("(", arguments), *_):
                    value, rest = self._method(value, method, split(arguments)), rest[3:]
                    if variable is not None and variable in self.local:
                        self._assign(variable, value)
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
            case ("*" | "&" | "new", *_):
                return self._primary(items[1:])
            case ("!", *_):
                return not self._typed(items[1:], int), ()
            case (Group("(", inner), *_):
                return self._value(inner), items[1:]
            case (Group("{", inner), *_):
                return self._list(split(inner)), items[1:]
            case (Group("[", captures), second, *_):
                scope = replace(self, local=ChainMap(dict(self.local))) if captures and "&" not in captures else self
                parameters = split(second.items) if isinstance(second, Group) and second.bracket == "(" else []
                for index, item in enumerate(items):
                    if isinstance(item, Group) and item.bracket == "{":
                        return _Function(parameters, item.items, scope), items[index + 1 :]
            case (str(word), *_) if (word.isdecimal() and len(word) < 20) or word in ("true", "false"):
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
            declared, *default = split(parameter, "=") or [parameter]
            scope, given = (self, arguments[index:]) if index < len(arguments) else (callee, default)
            value = given[0] if given else ()
            if "..." in declared:
                value = ()
            elif declared[0] in ("typename", "class"):
                value = (*value, Group("{", ()))
            callee.local[str(declared[-1])] = scope.attempt(value)
            if _is_reference(declared) and "const" not in declared:
                scope._forget(value, UnresolvedError(f"a function may change it through `{declared[-1]}`"))

    def _call(self, function: _Function, arguments: list[Items]) -> object:
        callee = replace(function.scope, local=function.scope.local.new_child())
        self._bind(callee, function.parameters, arguments)
        result = callee.run(function.body)
        return _VOID if result is None else result

    def _method(self, value: object, method: str, arguments: list[Items]) -> object:
        match value, method, arguments:
            case UnresolvedError(), _, _:
                raise value
            case Builder(), "TypeConstraint", [name, *_, types]:
                result = self.attempt(types)
                result = result if isinstance(result, frozenset | UnresolvedError) else unresolved(types)
                return replace(value, types=value.types | {self._typed(name, str): result})
            case Builder(), "SetName" | "SetDomain" | "SinceVersion", _:
                return replace(value, settings=value.settings | {method: [self._value(part) for part in arguments]})
            case Builder(), _, _ if method.endswith("MemoryType"):
                return replace(value, cpu_memory=self._memory(value.cpu_memory, method, arguments))
            case Builder(), _, _ if method != "TypeConstraint":
                return value
            case frozenset(), "reserve", _:
                return value
            case frozenset(), "push_back" | "emplace_back", [added]:
                return value | self._typed(added, frozenset)
            case frozenset(), "insert", [_, (*source, ".", "begin" | "cbegin", _), (*same, ".", "end" | "cend", _)]:
                if source == same:
                    return value | self._typed(tuple(source), frozenset)
        raise UnresolvedError(f"cannot evaluate a call of {method}")

    def _memory(self, before: CpuMemory | None, method: str, arguments: list[Items]) -> CpuMemory | None:
        match before, arguments:
            case CpuMemory(inputs, outputs), [(*_, str(kind)), (*_, last) as where] if kind in _IS_CPU_MEMORY:
                listed = split(last.items) if isinstance(last, Group) and last.bracket == "{" else [where]
                try:
                    added = frozenset(map(self._position, listed) if _IS_CPU_MEMORY[kind] else ())
                except (UnresolvedError, RecursionError):
                    return None
                if method == "InputMemoryType":
                    return CpuMemory(inputs | added, outputs)
                if method == "OutputMemoryType":
                    return CpuMemory(inputs, outputs | added)
        return None

    def _position(self, items: Items) -> int:
        match items:
            case (*_, str(enum), "::", str(name)) if (
                found := self.symbols.enumerator(self.unit, enum, name)
            ) is not None:
                return found
        return int(self._typed(items, int))


def _is_declarator(items: Items) -> bool:
    """Whether the items declare a variable: `const auto& name` does, and `a.name`, `*name` and `name[0]` do not."""
    match items:
        case (first, *_, str(name)) if name.isidentifier():
            return first != "*" and items[-2] not in (".", "->", "::", ",")
    return False


def _is_reference(declarator: Items) -> bool:
    return any(mark in declarator for mark in ("&", "&&", "*"))


def _register_calls(items: Items) -> Iterator[tuple[str, Items]]:
    """The calls of `Register` that a statement is sure to make, also inside ORT_RETURN_IF_ERROR and its kin."""
    if any(mark in items for mark in ("?", "&&", "||")):
        return
    for index, item in enumerate(items):
        match items[max(0, index - 2) : index], item:
            case ("." | "->", "Register" as word), Group("(", argument):
                yield word, argument
            case _, Group("(", inner):
                yield from _register_calls(inner)
