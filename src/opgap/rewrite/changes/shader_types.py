"""Adds types to a provider that makes its shaders at run time, and so needs nothing but the registrations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opgap.audit.gaps import Gap
from opgap.audit.verdicts import Verdict
from opgap.edits import Edit
from opgap.registry import dtypes
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.dtypes import ElementType
from opgap.registry.model import Registration, Setting, element_name, served_versions
from opgap.registry.schemas import Schema
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.changes.base import Change
from opgap.rewrite.changes.types import TypeChange, allowed_types, is_own_domain
from opgap.rewrite.functions.gated import gated_edits, place_for
from opgap.rewrite.functions.per_type import instance_edits
from opgap.rewrite.functions.type_lists import Constraint, constraints_of
from opgap.templates import Templates
from opgap.tree import Tree

_SHADER_TYPES = re.compile(r"\bToProgramVariableDataType\([^;{]*\{")


@dataclass(frozen=True)
class ShaderTypes(TypeChange):
    instances: tuple[tuple[Registration, ElementType], ...] = ()
    """Each of these kernels is made for one type, and gets a sibling for another."""
    separate: tuple[ElementType, ...] = ()
    """These types get kernels of their own, which only an option turns on."""

    def edits(self, provider: Provider, tree: Tree, templates: Templates, together: Sequence[Change]) -> Iterator[Edit]:
        if self.removed:
            listed = replace(self, types=self.types - {one.tensor for one in self.separate})
            yield from listed.list_edits(provider, templates, self.removed)
        for new in self.separate:
            place = place_for(provider, self.gates[new.tensor][0])
            assert place
            yield from gated_edits(_lacking_definitions(provider, self.gap, self.history, new), new, place, templates)
        for sibling, new in self.instances:
            yield from instance_edits(sibling, _only_type(sibling, constraints_of(provider)), new, provider)


def change_for(
    gap: Gap, history: Sequence[Schema], verdicts: Mapping[str, Verdict], provider: Provider
) -> ShaderTypes | None:
    """Return the change that adds the types in `verdicts`, or None if no constraint could take them."""
    types = frozenset(verdicts)
    usual_gates = {one: gate for one in types if (gate := _usual_gate(provider, one))}
    # Only a function can ask for the value of an option.
    is_built = not any(one.definition or one.is_per_type for one in constraints_of(provider) if one.op == gap.op)
    separate, gated = [], []
    for new in (one for one in dtypes.ALL if one.tensor in usual_gates and not is_built):
        gate = usual_gates[new.tensor]
        if place_for(provider, gate[0]) and (lacking := _lacking_definitions(provider, gap, history, new)):
            separate.append(new)
            gated += [_for_one_type(provider.registration(one), name, new, gate) for one, name in lacking]
    listed = types - {one.tensor for one in separate}
    removed, added, instances = _widened(gap, history, listed, usual_gates if is_built else {}, provider)
    gates = {one: gate for one, gate in usual_gates.items() if is_built or one not in listed}
    change = ShaderTypes.of(gap, history, types, removed, [*gated, *added], gates)
    if not change.ranges:
        return None
    first = change.ranges[0].since
    doubted = [one for one in sorted(types) if not verdicts[one].safe]
    concerns = [f"{first} {text}" for one in doubted for text in _concerns(provider, one, usual_gates, gates)]
    reasons = [reason for one in doubted or sorted(types) for reason in verdicts[one].reasons]
    judged = replace(gap, verdict=Verdict(not doubted, (*concerns, *reasons)))
    return replace(change, gap=judged, instances=tuple(instances), separate=tuple(separate))


def _widened(
    gap: Gap, history: Sequence[Schema], types: frozenset[str], gates: Mapping[str, Setting], provider: Provider
) -> tuple[list[Registration], list[Registration], list[tuple[Registration, ElementType]]]:
    """Return the kernels as they are and as they will be, and the new instances of those that are made for one type."""
    own = [one for one in constraints_of(provider) if one.op == gap.op]
    kernels = [one for one in provider.variants if one.op == gap.op and is_own_domain(one.domain, gap)]
    removed, added, instances = [], [], []
    for kernel in (kernel for kernel in kernels if not _is_separate(kernel, own)):
        versions = served_versions(kernel.since, kernel.until)
        new = {name: (types & allowed_types(history, versions, name)) - listed for name, listed in kernel.types.items()}
        if name := _per_type_constraint(kernel, own):
            for one in new[name] if kernel is _model(kernel, kernels) else ():
                if not any(one in other.types.get(name, ()) for other in kernels if other.since == kernel.since):
                    instances.append((kernel, dtypes.BY_NAME[element_name(one)]))
                    added.append(replace(kernel, types={**kernel.types, name: frozenset([one])}))
            continue
        for settings in provider.settings if gates else [kernel.needs]:
            on = {one for one in types if one not in gates or gates[one] in settings}
            wider = {name: listed | (new[name] & on) for name, listed in kernel.types.items()}
            if kernel.needs <= settings and wider != kernel.types:
                removed.append(replace(kernel, needs=settings))
                added.append(replace(kernel, types=wider, needs=settings))
    return removed, added, instances


def _per_type_constraint(kernel: Registration, constraints: Sequence[Constraint]) -> str | None:
    identity = kernel.domain, kernel.op, kernel.since, kernel.until
    own = [one for one in constraints if one.identity == identity]
    lists = {one.name for one in own if not one.is_per_type}
    return next((one.name for one in own if one.name not in lists), None)


def _is_separate(kernel: Registration, constraints: Sequence[Constraint]) -> bool:
    """Tell whether the kernel has one type of its own, beside a kernel of the same range that has a list."""
    is_tagged = any(
        one.definition and one.definition.tags and one.definition.span == kernel.span for one in constraints
    )
    return is_tagged and not _per_type_constraint(kernel, constraints)


def _lacking_definitions(
    provider: Provider, gap: Gap, history: Sequence[Schema], new: ElementType
) -> list[tuple[Mention, str]]:
    """Return the listed macro kernels that lack a type, with the constraint. Return none if one lacks it in two."""
    found = []
    for one in provider.active(Role.DEFINITION):
        if one.op == gap.op and is_own_domain(one.domain, gap) and provider.entries(one):
            versions = served_versions(one.since, one.until)
            types = provider.registration(one).types
            names = [name for name in types if new.tensor in allowed_types(history, versions, name) - types[name]]
            if one.tags or len(names) > 1:
                return []
            found += [(one, name) for name in names]
    return found


def _for_one_type(kernel: Registration, name: str, new: ElementType, gate: Setting) -> Registration:
    return replace(kernel, types={**kernel.types, name: frozenset([new.tensor])}, needs=frozenset([gate]))


def _model(kernel: Registration, kernels: Sequence[Registration]) -> Registration:
    """Of the kernels of one range, a new type follows the first that needs no option."""
    alike = [one for one in kernels if (one.domain, one.since) == (kernel.domain, kernel.since)]
    return min(alike, key=lambda one: len(one.needs))


def _only_type(kernel: Registration, constraints: Sequence[Constraint]) -> ElementType:
    types = kernel.types[_per_type_constraint(kernel, constraints) or ""]
    if len(types) != 1 or not (found := dtypes.BY_NAME.get(element_name(min(types)))):
        raise UneditableError(kernel.span, "its class is a template on more than one element type")
    return found


def _usual_gate(provider: Provider, tensor: str) -> Setting | None:
    """The setting under which other kernels of the provider gain this type."""
    default = {(one.op, name) for one in provider.kernels for name, types in one.types.items() if tensor in types}
    for kernel in provider.variants:
        is_gained = any(tensor in types and (kernel.op, name) not in default for name, types in kernel.types.items())
        if is_gained and len(kernel.needs) == 1:
            return min(kernel.needs)
    return None


def _concerns(
    provider: Provider, tensor: str, usual_gates: Mapping[str, Setting], gates: Mapping[str, Setting]
) -> Iterator[str]:
    """Each of these completes a sentence that starts with a version."""
    element = dtypes.BY_NAME[element_name(tensor)]
    for file in provider.files:
        if "ToProgramVariableDataType" in file.source.text and (found := _SHADER_TYPES.search(file.code)):
            if not re.search(rf"_DATA_TYPE_{element.name.upper()}\b", file.code):
                place = file.source.span(*found.span())
                yield f"allows {element.name}, which no shader can take: {place} lacks it, so the node may fail."
            break
    if element.bits == 64:
        yield f"allows {element.name}, and shaders compute in 32 bits at most; check what becomes of large values."
    if tensor in usual_gates and tensor not in gates:
        option = "=".join(usual_gates[tensor])
        yield f"takes {element.name} in every session, while other operators take it only with {option}."
