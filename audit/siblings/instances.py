"""Compares the instantiations, specializations and overloads of one name, to see which the new type lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from opgap.audit.siblings.findings import INDEX_TYPES, Pair, sibling_positions, type_at, types_in
from opgap.cpp.entities import Entity


@dataclass(frozen=True)
class Instances:
    """These entities have one name, and each is written for certain types."""

    entities: Sequence[Entity]

    @cached_property
    def _element_types(self) -> dict[Entity, list[str]]:
        """These are the types in each head at those places where the instances differ."""
        signatures = {entity: tuple(types_in(entity.head).values()) for entity in self.entities}
        by_length = defaultdict(set)
        for signature in signatures.values():
            by_length[len(signature)].add(signature)
        varying = {size: [len(set(one)) > 1 for one in zip(*alike, strict=True)] for size, alike in by_length.items()}
        return {
            entity: list(compress(own, varying[len(own)])) or _only_types(entity, own)
            for entity, own in signatures.items()
        }

    def of(self, name: str) -> list[Entity]:
        return [entity for entity in self.entities if name in self._element_types[entity]]

    def lacking(self, pair: Pair, op: str) -> Iterator[tuple[Entity, tuple[int, ...] | None]]:
        """Yield each instance for the sibling that has none for the new type, and the positions that name the sibling.

        The positions are None if a copy would not do, as when there is an instance for each pair of types.
        """
        olds, news = self.of(pair.sibling.name), self.of(pair.new.name)
        # A template that serves several operators may take the operator as one of its arguments.
        labels = {entity: _labels(entity) for entity in (*olds, *news)}
        olds = [entity for entity in olds if op in labels[entity]] or olds
        for entity in olds:
            alike, present = ([one for one in group if labels[one] == labels[entity]] for group in (olds, news))
            if len(present) >= len(alike):
                continue
            if present or any(len(set(self._element_types[one])) > 1 for one in alike):
                yield entity, None
            else:
                yield entity, sibling_positions(entity.head, (one.head for one in self.entities), pair.sibling)


def _only_types(entity: Entity, signature: Sequence[str]) -> list[str]:
    """An instance that has no like is for its template arguments, or else for the types that are no index's."""
    explicit = [name for argument in entity.arguments for name in types_in(argument).values()]
    return explicit or [name for name in signature if name not in (*INDEX_TYPES, "bool")]


def _labels(entity: Entity) -> list[str]:
    """These are the words of the template arguments that are no element types."""
    places = ((argument.file, index) for argument in entity.arguments for index in argument.positions)
    return [file.words[index] for file, index in places if not type_at(file, index)]


def forwarded_function(entity: Entity, for_float: Sequence[Entity]) -> str | None:
    """Return `floorf` for a specialization that only does `return half(floorf((float)a));`, as float's does."""
    functions = [_only_call(one) for one in (entity, *for_float)]
    return functions[0] if len(functions) > 1 and len(set(functions)) == 1 else None


def _only_call(entity: Entity) -> str | None:
    file = entity.file
    body = entity.whole._replace(start=entity.head.stop)
    plumbing = {"{", "return", "(", ")", "static_cast", "<", ">", ";", "}"}
    rest = [file.words[one] for one in body.positions if file.words[one] not in plumbing and not type_at(file, one)]
    is_call = (
        body.words[:2] == ["{", "return"] and rest[1:] == entity.head.words[-2:-1] and "," not in entity.head.words
    )
    return rest[0] if is_call else None
