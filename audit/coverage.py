"""Sets of typed nodes, kept as boxes: a box gives each type parameter a set, and holds every combination."""

from collections.abc import Iterable, Mapping

from opgap.registry.matching import admitted, serves_version
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema

Box = Mapping[str, frozenset[str]]


def served(kernels: Iterable[Registration], schema: Schema) -> list[Box]:
    """The nodes of `schema` that these kernels of its operator may serve. An unresolved list admits every type."""
    boxes = (admitted(kernel, schema) for kernel in kernels if serves_version(kernel, schema.version))
    return [box for box in boxes if all(box.values())]


def surely_served(kernels: Iterable[Registration], schema: Schema) -> list[Box]:
    return served((kernel for kernel in kernels if not kernel.unresolved), schema)


def subtract(boxes: Iterable[Box], others: Iterable[Box]) -> list[Box]:
    remaining = list(boxes)
    for other in others:
        remaining = [piece for box in remaining for piece in _outside(box, other)]
    return remaining


def _outside(box: Box, other: Box) -> list[Box]:
    if any(types.isdisjoint(other[name]) for name, types in box.items()):
        return [box]
    pieces: list[Box] = []
    inside = dict(box)
    for name, types in box.items():
        if beyond := types - other[name]:
            pieces.append({**inside, name: beyond})
            inside[name] = types & other[name]
    return pieces


def union(boxes: Iterable[Box]) -> dict[str, frozenset[str]]:
    """The smallest box that holds them all."""
    merged: dict[str, frozenset[str]] = {}
    for box in boxes:
        for name, types in box.items():
            merged[name] = merged.get(name, frozenset()) | types
    return merged


def within(boxes: Iterable[Box], bound: Box) -> list[Box]:
    """The parts of these boxes that lie in `bound`."""
    parts = ({name: types & bound.get(name, frozenset()) for name, types in box.items()} for box in boxes)
    return [part for part in parts if part and all(part.values())]


def merged(boxes: Iterable[Box]) -> list[Box]:
    """The same nodes in fewer boxes: those that differ in one parameter become one."""
    result = list(boxes)
    for name in list(result[0]) if result else []:
        alike: dict[object, list[Box]] = {}
        for box in result:
            alike.setdefault(frozenset(item for item in box.items() if item[0] != name), []).append(box)
        result = list(map(union, alike.values()))
    return result


def beyond(box: Box, other: Box) -> dict[str, frozenset[str]]:
    """For each name, the types that `box` has and `other` lacks."""
    return {name: extra for name, types in box.items() if (extra := types - other.get(name, frozenset()))}
