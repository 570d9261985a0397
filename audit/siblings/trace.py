"""Walks from a kernel's class through the code that it reaches, as a compiler would instantiate it for a new type.

Names are matched without overload resolution, so the walk may see more than runs. Code is "typed" if the element type
is one of its template arguments, or if it is in a branch for that type.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opgap.audit.siblings.code import SOURCE_SUFFIXES, Scope, is_plumbing, type_control_key
from opgap.audit.siblings.dispatch import LIST_LENGTH, Dispatch
from opgap.audit.siblings.doubts import doubts_in
from opgap.audit.siblings.findings import Copy, Obstacle, Pair, Part, types_in, unreadable
from opgap.audit.siblings.instances import Instances, forwarded_function
from opgap.cpp.entities import Entity, Form
from opgap.cpp.expanded import Excerpt, ExpandedFile
from opgap.errors import OpgapError
from opgap.registry.checkout.conventions import KEPT_HINT

_INVOKE = re.compile(r"Invoke\w*")
_LIBRARY_NAMESPACES = {"std", "gsl", "cub", "thrust", "Eigen"}


class _Visit(NamedTuple):
    code: Excerpt
    pair: Pair | None
    """This is None for code that is not typed."""
    unit: str
    """This source file is being compiled."""
    is_written_for_type: bool = False
    """The code names the sibling or the new type where a template would have its parameter."""


@dataclass
class Trace:
    """`served` has the names of the kernel's types. `takes_type` knows other kernels that need no look."""

    scope: Scope
    op: str
    pair: Pair
    served: Collection[str]
    takes_type: Callable[[str], bool] = lambda name: False
    copies: dict[Copy, None] = field(default_factory=dict)
    obstacles: dict[Obstacle, None] = field(default_factory=dict)
    dispatches: bool = False
    """Some code chooses by the type, or hands the tensor to a kernel that does, and it will have the new one."""
    _seen: set[object] = field(default_factory=set)
    _named: set[str] = field(default_factory=set)
    _queue: deque[_Visit] = field(default_factory=deque)

    def start(self, code: Excerpt, is_typed: bool) -> "Trace":
        self._enqueue(_Visit(code, self.pair if is_typed else None, code.file.source.path, is_typed))
        return self

    def follow(self, until_obstacle: bool = False) -> "Trace":
        """Walk on. A walk that has stopped at its first obstacle can be taken up again."""
        while self._queue and not (until_obstacle and self.obstacles):
            try:
                self._walk(self._queue.popleft())
            except OpgapError as error:
                self.obstacles[unreadable(error)] = None
        return self

    def _enqueue(self, visit: _Visit) -> None:
        if visit[:2] not in self._seen:
            self._seen.add(visit[:2])
            self._queue.append(visit)

    def _walk(self, visit: _Visit) -> None:
        code, file = visit.code, visit.code.file
        dispatch = Dispatch(code, self.pair, self.served)
        self.copies |= dict.fromkeys(dispatch.copies)
        self.obstacles |= dict.fromkeys(dispatch.obstacles)
        self.dispatches |= dispatch.has_list or bool(dispatch.regions)
        self.obstacles |= dict.fromkeys(doubts_in(dispatch, visit.pair, visit.is_written_for_type))
        has_dispatcher = dispatch.has_list or "MLTypeCallDispatcherFromTypeList" in code.words
        invoked = set(self._invoked(code) if has_dispatcher else ())
        self._named.update(code.words)
        used = set()
        for index, word in enumerate(code.words, code.start):
            name = (KEPT_HINT in word and type_control_key(file.words, index)) or word
            if name not in self.scope.by_name:
                continue
            pair, is_written = visit.pair, visit.is_written_for_type
            for region, own in dispatch.regions:
                if index in region.positions:
                    pair, is_written = own, True
            arguments = file.template_arguments(index + 1) or []
            if index in invoked or (dispatch.has_list and len(arguments) >= LIST_LENGTH):
                pair = self.pair
            elif pair and arguments and not any(self._depends(one, pair if is_written else None) for one in arguments):
                pair = None
            if (use := (name, pair, file.word(index - 1), file.word(index - 2))) in used:
                continue
            used.add(use)
            for group in self._groups(name, file, index):
                if any(self.scope.code.sees(visit.unit, one.file.source.path) for one in group):
                    self._use(group, pair, visit.unit)

    def _depends(self, argument: Excerpt, written: Pair | None) -> bool:
        """Tell whether a template argument may stand for the element type, as the `written` types do."""
        is_written = any(one.name in types_in(argument).values() for one in written or ())
        return is_written or not self.scope.type_names.isdisjoint(argument.words)

    def _invoked(self, code: Excerpt) -> Iterator[int]:
        """Yield the positions of the templates that a dispatcher instantiates for each of its types."""
        for index in code.positions:
            if _INVOKE.fullmatch(code.file.words[index]):
                yield from (one for part in code.file.template_arguments(index + 1) or () for one in part.positions)

    def _groups(self, name: str, file: ExpandedFile, index: int) -> list[list[Entity]]:
        """Return the entities that a name may mean, by their class. A plain member is reached through its class."""
        scope, before = self.scope, file.word(index - 1)
        qualifier = file.word(index - 2) if before == "::" else ""
        if name == "operator" or qualifier in _LIBRARY_NAMESPACES:
            return []
        groups: dict[str, list[Entity]] = {}
        for entity in scope.by_name[name]:
            if entity.owner not in scope.classes:
                owner, is_meant = "", before not in (".", "->")
            else:
                owner = entity.owner
                is_meant = owner in self._named and (qualifier == owner or qualifier not in scope.classes)
            if is_meant:
                groups.setdefault(owner, []).append(entity)
        groups = {owner: group for owner, group in groups.items() if not owner or _has_own_parameters(group)}
        # The CPU provider has classes of the same names in another namespace.
        hides = qualifier != "onnxruntime"
        return [[one for one in group if hides == scope.code.is_own(one)] or group for group in groups.values()]

    def _use(self, group: Sequence[Entity], pair: Pair | None, unit: str, is_member: bool = False) -> None:
        first = group[0]
        if (key := (first, pair, unit)) in self._seen:
            return
        self._seen.add(key)
        if not pair and is_plumbing(first.file.source.path) and first.file.source.path != unit:
            return
        if not is_member and first.name in self.scope.classes and not pair and self.takes_type(first.name):
            self.dispatches = True
            return
        if first.is_function and not any(one.is_defined for one in group):
            self.scope.add(self.scope.code.definers(first.name))
            known = self.scope.by_name[first.name]
            group = [*group, *(one for one in known if one.owner == first.owner and one not in group)]
        if not pair:
            for entity in group:
                if entity.is_defined and entity.form is not Form.INSTANTIATION and not _is_for_a_type(entity):
                    self._enter(entity, None, unit)
        else:
            self._instantiate(group, pair, unit, is_member)

    def _instantiate(self, group: Sequence[Entity], pair: Pair, unit: str, is_member: bool) -> None:
        """Follow the code that the new type gets for one name: its own, a copy of the sibling's, or the template."""
        forms = (Form.TEMPLATE, Form.SPECIALIZATION, *([Form.PLAIN] if is_member else []))
        templates = [one for one in group if one.form in forms]
        generic = [one for one in templates if one.is_defined and not _is_for_a_type(one)]
        plain = [one for one in group if one.form not in (*forms, Form.INSTANTIATION) and one.is_defined]
        special = Instances([*filter(_is_for_a_type, group), *_overloads(plain)])
        lacking = list(special.lacking(pair, self.op))
        # What a float needs says nothing about an integer, which the template may serve as it is.
        is_unlike = pair.sibling.is_float != pair.new.is_float
        if lacking and not (generic and (is_unlike or all(_only_respells(one) for one, _ in lacking))):
            for entity, positions in lacking:
                self._specialize(entity, positions, pair, special, has_fallback=bool(generic), unit=unit)
        elif own := special.of(pair.new.name):
            for entity in own:
                self._enter(entity, pair, unit, is_written=True)
        else:
            for entity in (*generic, *(one for one in plain if one not in special.entities)):
                self._enter(entity, pair if entity in generic else None, unit)
            hidden = (one for one in generic if not self.scope.code.sees(unit, one.file.source.path))
            is_visible = generic and all(one.form is Form.SPECIALIZATION for one in hidden)
            if templates and group[0].is_function and not is_visible and group[0].name != group[0].owner:
                self._link(group, pair, is_member)

    def _link(self, group: Sequence[Entity], pair: Pair, is_member: bool) -> None:
        """The caller sees no definition, so another file has to instantiate the template for the new type."""
        first = group[0]
        whole_classes = self.scope.by_name.get(first.owner, ()) if is_member else ()
        instances = Instances([one for one in group if one.form is Form.INSTANTIATION])
        if not instances.entities:
            instances = Instances([one for one in whole_classes if one.form is Form.INSTANTIATION])
        if instances.entities and not any(map(_names_type, instances.entities)):
            return  # Its parameters are no element types.
        if not instances.of(pair.sibling.name) and not instances.of(pair.new.name):
            text = f"no instantiation of `{first.name}` for {pair.sibling.name} was found, so none can be copied"
            self.obstacles[Obstacle(first.head.span, text)] = None
        for entity, positions in instances.lacking(pair, self.op):
            if positions or not instances.of(pair.new.name):
                self._copy(Part.INSTANTIATION, entity, positions, pair, entity.name)
            else:
                text = f"`{entity.name}` has fewer instantiations for {pair.new.name} than for {pair.sibling.name}"
                self.obstacles[Obstacle(entity.head.span, text, is_doubt=True)] = None

    def _specialize(
        self,
        entity: Entity,
        positions: tuple[int, ...] | None,
        pair: Pair,
        special: Instances,
        has_fallback: bool,
        unit: str,
    ) -> None:
        sibling, new = pair
        file = entity.file
        name = entity.name if entity.name not in ("Compute", "ComputeInternal", "operator") else entity.owner
        function = forwarded_function(entity, special.of("float")) if new.name == "bfloat16" else None
        if positions and entity.form is Form.SPECIALIZATION and file.uses[entity.whole.start]:
            # A macro writes it for the type that it is given, so it is as general as a template.
            self._copy(Part.SPECIALIZATION, entity, positions, pair, name)
            self._enter(entity, pair, unit, is_written=True)
        elif positions and function and str(new.cpp) in file.words:
            self.copies[Copy(Part.FORWARD, entity.whole, positions, new, function)] = None
        else:
            text = f"`{name}` has code of its own for {sibling.name}, and none for {new.name}"
            self.obstacles[Obstacle(entity.head.span, text, is_doubt=has_fallback)] = None

    def _copy(self, part: Part, entity: Entity, positions: tuple[int, ...] | None, pair: Pair, name: str) -> None:
        # Device code spells float16 in two ways, and only a compiler knows which of them a call asks for.
        if not positions or (pair.new.name == "float16" and entity.file.source.path.endswith((".cu", ".cuh"))):
            text = f"it is not clear which {part}s of `{name}` {pair.new.name} needs"
            self.obstacles[Obstacle(entity.head.span, text)] = None
        else:
            self.copies[Copy(part, entity.whole, positions, pair.new, name)] = None

    def _enter(self, entity: Entity, pair: Pair | None, unit: str, is_written: bool = False) -> None:
        path = entity.file.source.path
        unit = path if path.endswith(SOURCE_SUFFIXES) else unit
        self._enqueue(_Visit(entity.code, pair, unit, is_written))
        if entity.members is None:
            return
        self._named.add(entity.name)
        is_own = self.scope.code.is_own
        outside = [one for one in self.scope.by_owner.get(entity.name, ()) if is_own(one) == is_own(entity)]
        groups: dict[str, list[Entity]] = {}
        for member in (*entity.members, *(() if is_written else outside)):
            groups.setdefault(member.name, []).append(member)
        for group in groups.values():
            # A member template is instantiated only where it is called.
            if not _has_own_parameters(group) and not is_written:
                self._use(group, pair, unit, is_member=True)
            elif is_written:
                for member in group:
                    self._enter(member, pair, unit, is_written)


def _has_own_parameters(group: Sequence[Entity]) -> bool:
    """A member of a class template has its class's arguments wherever it is written as a template."""
    return any(one.form is Form.TEMPLATE and not one.arguments for one in group)


def _overloads(entities: Sequence[Entity]) -> list[Entity]:
    """Return the functions if they differ in their element types."""
    functions = [one for one in entities if one.is_function]
    return functions if len({tuple(types_in(one.head).values()) for one in functions}) > 1 else []


def _is_for_a_type(entity: Entity) -> bool:
    """Tell whether it is a specialization, whole or partial, for some element type."""
    if entity.form is Form.SPECIALIZATION and entity.is_defined:
        return _names_type(entity)
    return entity.form is Form.TEMPLATE and any(map(types_in, entity.arguments))


def _names_type(entity: Entity) -> bool:
    if entity.arguments:
        return any(map(types_in, entity.arguments))
    return any(entity.file.words[index] != "int" for index in types_in(entity.head))


def _only_respells(entity: Entity) -> bool:
    """float16 is MLFloat16 on the host and half on the device. No other type has a second name to convert to."""
    words = entity.whole.words
    return "MLFloat16" in words and "MappedType" in words
