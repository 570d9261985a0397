"""The values that the evaluator knows, besides Python's int, bool and str. An unknown value is its UnresolvedError."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from opgap.cpp.syntax import Group, Items, Word
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.model import INT_MAX, ONNX, CpuMemory

if TYPE_CHECKING:
    from opgap.registry.checkout.expressions import Expressions

SUCCESS = object()
"""This is an OK Status, or the result of a function that returns nothing."""

Identity = tuple[str, str, int, int | None]
"""A kernel's domain, operator and range."""


class Written(NamedTuple):
    """An expression or a statement, with the scope in which it ran."""

    items: Items
    scope: "Expressions"


class Number(int):
    """A literal remembers its place, so that a patch can find where a version is written."""

    word: Word


class Types(frozenset[str]):
    """A list of ONNX types."""

    is_single: bool = False
    """This is true for one MLDataType, which is an element of a list and not a list."""
    is_const: bool = False
    """The variable that holds the list is const, so no code can change it."""
    origins: tuple[Written, ...] = ()
    """The expression that made the list comes first. Each further one is a variable that passed it on."""


def one_type(names: Iterable[str]) -> Types:
    types = Types(names)
    types.is_single = True
    return types


@dataclass(frozen=True)
class Maybe:
    """A pointer or a std::optional. `value` is None if it is empty."""

    value: object = None


@dataclass(frozen=True)
class Aggregate:
    """A braced list. Its items get their `names` once it is known to be a struct or a pair."""

    items: tuple[object, ...]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entries:
    """One table entry or a whole table. Each entry is the words of the macro call that names its class."""

    classes: frozenset[tuple[str, ...]]


@dataclass(frozen=True)
class Struct:
    """A struct that a function declares for its own use."""

    members: Items


@dataclass(frozen=True)
class Callee:
    """A function or a lambda."""

    parameters: list[Items]
    body: Items
    scope: "Expressions"
    template: tuple[object, ...] = ()
    """These are its template arguments, as values where those are known, and as words where not."""
    name: str = ""


@dataclass(frozen=True)
class Builder:
    """A KernelDefBuilder, or the KernelCreateInfo that is made of it."""

    types: dict[str, Types | UnresolvedError] = field(default_factory=dict)
    settings: dict[str, list[object]] = field(default_factory=dict)
    """These are the arguments of SetName, SetDomain and SinceVersion."""
    cpu_memory: CpuMemory | None = field(default_factory=CpuMemory)
    """This becomes None once a memory type could not be read. The element types are still good."""
    rest: frozenset[object] = frozenset()
    """Its other calls and its factory are kept only to compare two builders."""
    version_call: Group | None = field(default=None, compare=False)
    """These are the arguments of SinceVersion, as they are written."""

    @property
    def identity(self) -> Identity | None:
        """The kernel that the builder names, or None if it does not do so with constants."""
        settings = self.settings
        match settings.get("SetDomain", [ONNX]), settings.get("SetName"), settings.get("SinceVersion", [1]):
            case [str(domain)], [str(op)], [int(since)]:
                return domain or ONNX, op, int(since), None
            case [str(domain)], [str(op)], [int(since), int(until)]:
                return domain or ONNX, op, int(since), None if until == INT_MAX else int(until)
        return None


def is_changeable(value: object) -> bool:
    """Whether code that is not understood may change a variable of this value without assigning to it."""
    return not value.is_const if isinstance(value, Types) else isinstance(value, Builder | Aggregate | Maybe | Callee)


def as_types(value: object) -> Types | None:
    """Braces around one list copy it. Raises the error of an element that is unknown."""
    if isinstance(value, Aggregate):
        for item in value.items:
            if isinstance(item, UnresolvedError):
                raise item
        return as_types(value.items[0]) if len(value.items) == 1 else None
    return value if isinstance(value, Types) else None


def elements(value: object) -> tuple[object, ...] | None:
    """What a loop over the value meets. A table is taken in one turn, since its loop treats all entries alike."""
    match value:
        case Aggregate(items, ()):
            return items
        case Entries():
            return (value,)
        case Types():
            return tuple(one_type([name]) for name in sorted(value))
    return None
