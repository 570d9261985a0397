"""Gives a value the type that a variable, a parameter or a member is declared with."""

from typing import TYPE_CHECKING

from opgap.cpp.syntax import Group, Items, split
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.checkout.typelists import unresolved
from opgap.registry.checkout.values import Aggregate, Maybe, Struct, Types, as_types, elements

if TYPE_CHECKING:
    from opgap.registry.checkout.expressions import Expressions

CONTAINERS = ("vector", "initializer_list", "span", "InlinedVector", "array")
_QUALIFIERS = {"const", "constexpr", "static", "inline", "struct", "&", "&&"}
_NUMBERS = {"int", "int32_t", "int64_t", "size_t"}


def split_declarator(declarator: Items) -> tuple[Items, str]:
    """Splits `const Range ranges[2]` into the type `const Range [2]` and the name."""
    match declarator:
        case (*kind, str(name), Group("[") as size):
            return (*kind, size), name
    return declarator[:-1], str(declarator[-1])


def convert(value: object, kind: Items, scope: "Expressions") -> object:
    """A type that is not known leaves the value as it is, so a braced list then has no members to ask for."""
    scope.symbols.spend()
    kind = tuple(item for item in kind if item not in _QUALIFIERS)
    is_empty = isinstance(value, Types) and not value
    match kind:
        case _ if isinstance(value, UnresolvedError):
            return value
        case ("bool",) if isinstance(value, int | Maybe):
            return value.value is not None if isinstance(value, Maybe) else bool(value)
        case (str(name),) if is_empty and name in ("bool", *_NUMBERS):
            return 0
        case (*_, "char", "*"):
            return value
        case (*_, "*") | (*_, "optional", Group("<")):
            return Maybe() if is_empty and kind[-1] != "*" else _maybe(value, kind, scope)
        case (*_, str(name), Group("<", arguments)) if name in CONTAINERS and "MLDataType" in arguments:
            return found if (found := as_types(value)) is not None else value
        case (*_, "array", Group("<", arguments)) if len(parts := split(arguments)) == 2:
            return _sequence(_without_outer_braces(value, parts[1], scope), parts[0], parts[1], scope)
        case (*_, str(name), Group("<", arguments)) if name in CONTAINERS and split(arguments):
            return _sequence(value, split(arguments)[0], (), scope)
        case (*element, Group("[", size)):
            return value if "MLDataType" in element else _sequence(value, tuple(element), size, scope)
        case (*_, "pair" | "tuple" as name, Group("<", arguments)) if isinstance(value, Aggregate):
            if len(kinds := split(arguments)) != len(value.items) or (name == "pair" and len(kinds) != 2):
                raise unresolved(kind)
            items = tuple(convert(item, one, scope) for item, one in zip(value.items, kinds, strict=True))
            return Aggregate(items, ("first", "second") if name == "pair" else tuple(map(str, range(len(items)))))
        case (*_, str(name)) if isinstance(value, Aggregate) and name != "auto":
            return _named_type(value, name, scope)
    return value


def _maybe(value: object, kind: Items, scope: "Expressions") -> Maybe:
    if isinstance(value, Maybe):
        return value
    return Maybe(convert(value, kind[-1].items, scope) if isinstance(kind[-1], Group) else value)


def _without_outer_braces(value: object, size: Items, scope: "Expressions") -> object:
    """A std::array may have a second pair of braces around its elements."""
    match value:
        case Aggregate((Aggregate(inner) as only,)) if scope.number(size) != 1 or isinstance(inner[0], Aggregate):
            return only
    return value


def _sequence(value: object, element: Items, size: Items, scope: "Expressions") -> object:
    if not isinstance(value, Aggregate) and value != Types():
        return value
    items = elements(value)
    if items is None or (size and scope.number(size) != len(items)):
        raise unresolved((*element, Group("[", size)))
    converted = tuple(convert(item, element, scope) for item in items)
    # Braces around one list of numbers would be a copy of that list, and not a list of lists.
    if _NUMBERS.intersection(element) and any(isinstance(item, Aggregate) for item in converted):
        raise unresolved(element)
    return Aggregate(converted)


def _named_type(value: Aggregate, name: str, scope: "Expressions") -> object:
    local = scope.local.get(name)
    members = local.members if isinstance(local, Struct) else scope.symbols.members(scope.unit, name)
    if members is not None:
        return _struct(value, members, scope)
    try:
        alias = scope.symbols.find(scope.unit, "", name)
    except UnresolvedError:
        return value
    return convert(value, alias.body or (), scope)


def _struct(value: Aggregate, members: Items, scope: "Expressions") -> Aggregate:
    """Only a struct of plain data is filled in order. A constructor may do anything."""
    fields = [_field(member) for member in split(members, ";")]
    names = tuple(name for _, name, _ in fields)
    given = dict(zip(value.names or names, value.items, strict=False))
    if len(given) < len(value.items) or not given.keys() <= set(names):
        raise unresolved(members)
    items = []
    for kind, name, default in fields:
        empty = Maybe() if "*" in kind else Types()
        items.append(
            convert(given[name] if name in given else scope.attempt(default) if default else empty, kind, scope)
        )
    return Aggregate(tuple(items), names)


def _field(member: Items) -> tuple[Items, str, Items]:
    """Returns a member's type, name and default."""
    match split(member, "="):
        case [(*declarator, Group("{") as braces)]:
            default: Items = braces.items or (braces,)
        case [declarator_items, *rest]:
            declarator, default = list(declarator_items), rest[0] if rest else ()
        case _:
            raise unresolved(member)
    has_call = any(isinstance(item, Group) and item.bracket != "<" for item in declarator)
    if len(declarator) < 2 or has_call or any(word in declarator for word in (",", ":", "static", "using")):
        raise unresolved(member)
    return tuple(declarator[:-1]), str(declarator[-1]), default
