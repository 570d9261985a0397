"""A type change lets an operator's kernels take more element types, at each version whose schema allows them.

The plan and its checks hold for any provider. `PROVIDERS` says whose source the edits are known to cover.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from opgap.audit import coverage
from opgap.audit.gaps import Gap, Kind
from opgap.audit.run import Audit
from opgap.audit.schema_changes import listing, type_names
from opgap.audit.verdicts import Verdict
from opgap.edits import Edit
from opgap.errors import choose
from opgap.registry import dtypes
from opgap.registry.checkout.provider import Provider
from opgap.registry.dtypes import ElementType
from opgap.registry.matching import serves_version
from opgap.registry.model import NHWC, ONNX, Registration, Setting, element_name, served_versions
from opgap.registry.schemas import Schema
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.changes.base import Change, Range, Selection
from opgap.rewrite.functions.per_type import instance_edits
from opgap.rewrite.functions.type_lists import Constraint, ListEditor, Wish, constraints_of
from opgap.templates import Templates
from opgap.tree import Tree

PROVIDERS = ("webgpu",)
"""These make their device code at run time, so a type needs no instantiation or overload besides its registration."""
_SHADER_TYPES = re.compile(r"\bToProgramVariableDataType\([^;{]*\{")


@dataclass(frozen=True)
class TypeChange(Change):
    types: frozenset[str]
    history: tuple[Schema, ...]
    gates: Mapping[str, Setting] = field(hash=False)
    """A type in here is added only under that setting of an option."""
    instances: tuple[tuple[Registration, ElementType], ...]
    """Each of these kernels is made for one type, and gets a sibling for another."""
    constraints: Sequence[Constraint] = field(compare=False, repr=False)

    task = "add this type"

    @property
    def compared_schemas(self) -> Sequence[Schema]:
        """Ranges may share a list, and a type that a schema forbids reaches no kernel there."""
        return self.history

    @property
    def versions(self) -> list[str]:
        """These are the ranges of the kernels that gain a type."""
        return list(dict.fromkeys(kernel.versions for kernel in sorted(self.added, key=lambda kernel: kernel.since)))

    def summary(self) -> str:
        text = f"{self.op}: adds {type_names(self.types)} at {', '.join(self.versions)}"
        return text + "".join(f"; {element_name(one)} needs {'='.join(gate)}" for one, gate in self.gates.items())

    def expected_types(self, new: Range) -> coverage.Box:
        return {}

    def edits(self, provider: Provider, tree: Tree, templates: Templates, together: Sequence[Change]) -> Iterator[Edit]:
        if self.removed:
            yield from ListEditor(provider, self.constraints, self._wish, self.gates, templates).edits(self.op)
        for sibling, new in self.instances:
            yield from instance_edits(sibling, _only_type(sibling, self.constraints), new, provider)

    def _wish(self, constraint: Constraint) -> Wish:
        domain, _, since, until = constraint.identity
        allowed = _allowed(self.history, served_versions(since, until), constraint.name)
        is_own = _is_own(domain, self.gap) and any(one.since == since for one in self.removed)
        return Wish((self.types & allowed) - constraint.types if is_own else frozenset(), allowed)


def parse(spellings: Sequence[str]) -> frozenset[str]:
    """Reads types that are spelled `bfloat16` or `tensor(bfloat16)`."""
    known = [one.name for one in dtypes.ALL if one.cpp]
    return dtypes.tensors(" ".join(choose("type", element_name(one.strip().lower()), known) for one in spellings))


def select(
    selection: Selection,
    audit: Audit,
    provider: Provider | None,
    types: frozenset[str],
    named: bool,
    accept_review: bool,
) -> None:
    """Add a change for each operator that lacks some of `types`. None that the user `named` is skipped in silence."""
    gaps = {gap.op: gap for gap in audit.gaps if gap.kind is Kind.TYPE}
    constraints = constraints_of(provider) if provider and provider.name in PROVIDERS else []
    for op, domain in sorted((op, domain) for domain, op in audit.operators):
        wanted, remarks, reasons = _lacking(audit, domain, op, types)
        gap = gaps.get(op)
        if named:
            selection.remarks += remarks
        if named and reasons:
            selection.decline(op, gap.span if gap else None, *reasons)
        elif wanted and gap and (named or not gap.deprecated):
            if not provider or provider.name not in PROVIDERS:
                reason = f"opgap adds types only for {listing(PROVIDERS)} so far: {audit.provider} may need more code."
                selection.decline(op, gap.span, reason)
                continue
            if not (change := _change(audit, gap, wanted, provider, constraints)):
                selection.decline(op, gap.span, "No constraint of its kernels was found that the type could join.")
            elif accept_review:
                selection.changes.append(change)
            elif named:
                selection.decline(op, gap.span, *change.gap.review_reasons, "--accept-review adds it anyway.")
            else:
                selection.remarks.append(f"{op} is left for review: {change.gap.review_reasons[0]}")


def _lacking(audit: Audit, domain: str, op: str, types: frozenset[str]) -> tuple[frozenset[str], list[str], list[str]]:
    """The types to add, remarks on those that need nothing, and the reasons why others cannot be added."""
    registry, history = audit.registry, audit.ceiling.history(domain, op)
    kernels = registry.of(audit.provider, domain, op)
    if unresolved := registry.unresolved_for(audit.provider, domain, op):
        return frozenset(), [], [f"Its kernels could not all be read: {unresolved[0]}."]
    if not kernels:
        return frozenset(), [], [f"{audit.provider} has no kernel for it, so there is nothing to add a type to."]
    gap = next((gap for gap in audit.gaps if (gap.op, gap.kind) == (op, Kind.TYPE)), None)
    served = [schema for schema in history if any(serves_version(kernel, schema.version) for kernel in kernels)]
    missing = frozenset().union(*gap.types.values()) if gap else frozenset()
    wanted, remarks, reasons, forbidden = set(), [], [], []
    for one in sorted(types):
        name = element_name(one)
        allowing = [schema for schema in history if any(one in listed for listed in schema.constraints.values())]
        options = [gain.option for gain in (gap.options if gap else ()) if any(one in t for t in gain.types.values())]
        if options:
            remarks.append(f"{op} takes {name} already, with the provider option {options[0]}.")
        elif one in missing:
            wanted.add(one)
        elif set(allowing) & set(served):
            remarks.append(f"{op} takes {name} already.")
        elif allowing:
            versions = listing(str(schema.version) for schema in allowing)
            reasons.append(f"Only version {versions} allows {name}, and has no kernel; close that version gap first.")
        else:
            forbidden.append(f"No version of {op} up to opset {audit.ceiling.opsets[domain]} allows {name}.")
    # Several operators may be given several types, of which each takes those that it can.
    (remarks if len(forbidden) < len(types) else reasons).extend(forbidden)
    return frozenset(wanted), remarks, reasons


def _is_own(domain: str, gap: Gap) -> bool:
    """The runtime turns a node into its NHWC counterpart after it has placed it, so that kernel needs the type too."""
    return domain == gap.domain or (domain == NHWC and gap.domain == ONNX)


def _allowed(history: Sequence[Schema], versions: range, name: str) -> frozenset[str]:
    return frozenset().union(*(schema.allowed(name) or () for schema in history if schema.version in versions))


def _change(
    audit: Audit, gap: Gap, types: frozenset[str], provider: Provider, constraints: Sequence[Constraint]
) -> TypeChange | None:
    history = tuple(audit.ceiling.history(gap.domain, gap.op))
    kernels = [one for one in provider.variants if one.op == gap.op and _is_own(one.domain, gap)]
    own = [one for one in constraints if one.op == gap.op]
    usual_gates = {one: gate for one in types if (gate := _usual_gate(provider, one))}
    # Only a function can ask for the value of an option.
    is_built = not any(one.definition or one.is_per_type for one in own)
    gates = usual_gates if is_built else {}
    removed, added, instances = [], [], []
    for kernel in kernels:
        versions = served_versions(kernel.since, kernel.until)
        new = {name: (types & _allowed(history, versions, name)) - listed for name, listed in kernel.types.items()}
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
    ranges = {
        kernel.since: Range(served[-1], kernel.until)
        for kernel in sorted(added, key=lambda kernel: kernel.since)
        if (served := [schema for schema in history if serves_version(kernel, schema.version)])
    }
    if not ranges:
        return None
    first = ranges[min(ranges)].since
    reasons = tuple(f"{first} {text}" for one in sorted(types) for text in _concerns(provider, one, usual_gates, gates))
    judged = replace(gap, verdict=Verdict(False, reasons))
    edits = tuple(removed), tuple(added), types, history, gates, tuple(instances), constraints
    return TypeChange(judged, tuple(ranges.values()), *edits)


def _per_type_constraint(kernel: Registration, constraints: Sequence[Constraint]) -> str | None:
    identity = kernel.domain, kernel.op, kernel.since, kernel.until
    return next((one.name for one in constraints if one.identity == identity and one.is_per_type), None)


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
    else:
        yield f"allows {element.name}; check that the kernel's shaders, and its own code, handle that type."
    if tensor in usual_gates and tensor not in gates:
        option = "=".join(usual_gates[tensor])
        yield f"takes {element.name} in every session, while other operators take it only with {option}."
