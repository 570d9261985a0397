"""The methods of builders, lists, optionals and statuses that the evaluator understands."""

from dataclasses import replace
from typing import TYPE_CHECKING

from opgap.cpp.syntax import Group, Items, split, words_in
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.checkout.typelists import TypeValue, unresolved
from opgap.registry.checkout.values import SUCCESS, Aggregate, Builder, Callee, Entries, Maybe, Types, as_types
from opgap.registry.model import CpuMemory

if TYPE_CHECKING:
    from opgap.registry.checkout.expressions import Expressions

CHANGING = ("push_back", "emplace_back", "insert")
"""These methods change a list. Every method of a builder changes it."""
_IS_CPU_MEMORY = {
    "OrtMemTypeCPU": True,
    "OrtMemTypeCPUInput": True,
    "OrtMemTypeCPUOutput": True,
    "OrtMemTypeDefault": False,
}


def call_method(scope: "Expressions", value: object, method: str, call: Group) -> object:
    """A method that changes its object gives the changed object."""
    match value, method, split(call.items):
        case UnresolvedError(), _, _:
            raise value
        case Builder(), _, _:
            return _builder_method(scope, value, method, call)
        case _, "IsOK", [] if value is SUCCESS:
            return True
        case Maybe(held), "has_value", []:
            return held is not None
        case Maybe(held), "value", [] if held is not None:
            return held
        case Maybe(held), "value_or", [other]:
            return scope.value(other) if held is None else held
        case str(), "c_str" | "data", []:
            return value
        case Types() | Aggregate(), "reserve", _:
            return value
        case Types(), "empty", []:
            return not value
        case Aggregate(items, ()), "size" | "empty", []:
            return len(items) if method == "size" else not items
        case Aggregate(items, ()), "push_back", [added] if items and isinstance(items[0], int):
            return Aggregate((*items, scope.number(added)))
        case Aggregate(items, ()), "push_back", [added] if items and isinstance(first := items[0], Aggregate):
            # The list's declared type is gone, so only an element that is shaped like the others is taken.
            if isinstance(new := scope.value(added), Aggregate) and _shape(new) == _shape(first):
                return Aggregate((*items, Aggregate(new.items, first.names)))
        case Types(), "push_back" | "emplace_back", [added]:
            return Types(value | scope.types(added))
        case Types(), "insert", [_, (*source, ".", "begin" | "cbegin", _), (*same, ".", "end" | "cend", _)]:
            if source == same:
                return Types(value | scope.types(tuple(source)))
    raise UnresolvedError(f"cannot evaluate a call of {method}")


def _shape(aggregate: Aggregate) -> list[type]:
    return [int if isinstance(item, int) else type(item) for item in aggregate.items]


def member(value: object, name: str) -> object:
    match value:
        case UnresolvedError():
            raise value
        case Aggregate(items, names) if name in names:
            return items[names.index(name)]
        case Builder() | Entries() if name == "kernel_def":
            return Maybe(value)
    raise UnresolvedError(f"cannot evaluate the member {name}")


def _builder_method(scope: "Expressions", builder: Builder, method: str, call: Group) -> Builder:
    match method, arguments := split(call.items):
        case "TypeConstraint", [name, *_, types]:
            if not isinstance(key := scope.value(name), str):
                raise unresolved(name)
            return replace(builder, types=builder.types | {key: _constraint(scope, types)})
        case "TypeConstraint", _:
            raise UnresolvedError(f"cannot evaluate a call of {method}")
        case "SetName" | "SetDomain" | "SinceVersion", _:
            settings = builder.settings | {method: [scope.value(part) for part in arguments]}
            version_call = call if method == "SinceVersion" else builder.version_call
            return replace(builder, settings=settings, version_call=version_call)
        case "Build", _:
            return builder
    memory = (
        _memory(scope, builder.cpu_memory, method, arguments) if method.endswith("MemoryType") else builder.cpu_memory
    )
    return replace(builder, cpu_memory=memory, rest=builder.rest | {(method, _with_values(scope, call.items))})


def _constraint(scope: "Expressions", expression: Items) -> Types | UnresolvedError:
    try:
        if isinstance(value := scope.attempt(expression), UnresolvedError):
            return value
        types = as_types(value)
    except UnresolvedError as error:
        return error
    return unresolved(expression) if types is None else scope.passed_on(types, expression)


def with_factory(scope: "Expressions", builder: Builder, function: object, factory: Items) -> Builder:
    """Two factories are the same if they have the same words, and the same values for the variables among those."""
    if isinstance(function, Callee):
        return replace(builder, rest=builder.rest | {(_with_values(function.scope, function.body), function.template)})
    return replace(builder, rest=builder.rest | {_with_values(scope, factory)})


def _with_values(scope: "Expressions", items: Items) -> tuple[object, ...]:
    found = ((word, scope.local.get(word)) for word in words_in(items))
    return tuple(value if isinstance(value, int | str | TypeValue) else word for word, value in found)


def _memory(scope: "Expressions", before: CpuMemory | None, method: str, arguments: list[Items]) -> CpuMemory | None:
    match before, arguments:
        case CpuMemory(inputs, outputs), [(*_, str(kind)), (*_, last) as where] if kind in _IS_CPU_MEMORY:
            listed = split(last.items) if isinstance(last, Group) and last.bracket == "{" else [where]
            try:
                added = frozenset(_position(scope, one) for one in listed if _IS_CPU_MEMORY[kind])
            except (UnresolvedError, RecursionError):
                return None
            if method == "InputMemoryType":
                return CpuMemory(inputs | added, outputs)
            if method == "OutputMemoryType":
                return CpuMemory(inputs, outputs | added)
    return None


def _position(scope: "Expressions", items: Items) -> int:
    match items:
        case (*_, str(enum), "::", str(name)) if (
            found := scope.symbols.enumerator(scope.unit, enum, name)
        ) is not None:
            return found
    return int(scope.number(items))
