"""Decides which of the wanted types each operator gets, and says why it does not get the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opgap.audit import run
from opgap.audit.effects import Effect, Fallback
from opgap.audit.gaps import Gap, Kind
from opgap.audit.schema_changes import listing, type_names
from opgap.audit.siblings.findings import Obstacle
from opgap.audit.siblings.steps import steps_for
from opgap.audit.siblings.verdicts import (
    COMPILED_PROVIDERS,
    NOT_PLAIN,
    SHADER_PROVIDERS,
    TypeJudge,
    TypeVerdict,
    joined_reasons,
)
from opgap.audit.verdicts import Verdict
from opgap.errors import choose
from opgap.registry import dtypes
from opgap.registry.checkout.provider import Provider
from opgap.registry.matching import serving
from opgap.registry.model import CPU, element_name
from opgap.rewrite.changes import shader_types
from opgap.rewrite.changes.base import Change, Declined, Selection
from opgap.rewrite.changes.compiled_types import CompiledTypes
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.changes.versions import VersionChange

EVERY_TYPE = "all"
"""This stands for the types that `opgap audit` lists in each operator's type gap."""
_BLOCKERS_SHOWN = 3

Wanted = Mapping[str, frozenset[str]]
"""This has the types to add, by operator."""


def parse(spellings: Sequence[str]) -> frozenset[str]:
    """Read types that are spelled `bfloat16` or `tensor(bfloat16)`. `all` stays as it is."""
    known = [EVERY_TYPE, *(one.name for one in dtypes.ALL if one.cpp)]
    names = (choose("type", element_name(one.strip().lower()), known) for one in spellings)
    return frozenset(name if name == EVERY_TYPE else dtypes.BY_NAME[name].tensor for name in names)


def wanted_types(audit: run.Audit, types: frozenset[str]) -> Wanted:
    wanted = {op: types - {EVERY_TYPE} for _, op in audit.operators}
    if EVERY_TYPE in types:
        against = CPU if audit.provider != CPU and CPU in audit.registry.providers else audit.against
        for gap in run.audit(audit.registry, audit.ceiling, audit.provider, against, list(wanted)).gaps:
            if gap.kind is Kind.TYPE:
                wanted[gap.op] |= frozenset().union(*gap.types.values())
    return wanted


def hints(audit: run.Audit, selection: Selection) -> Iterator[str]:
    """Point to `--type` for the operators that get nothing else."""
    settled = {*(change.op for change in selection.changes), *(one.op for one in selection.declined)}
    plain = {one.tensor for one in dtypes.STANDARD}
    for op, types in wanted_types(audit, frozenset([EVERY_TYPE])).items():
        if op not in settled and types & plain and audit.provider in (*COMPILED_PROVIDERS, *SHADER_PROVIDERS):
            yield f"{op} lacks {type_names(types & plain)}; `--type all` adds those that opgap can write."


def needing_versions(audit: run.Audit, wanted: Wanted) -> run.Audit:
    """Return the audit of the operators whose version gap holds the only versions that allow a wanted type."""

    def needs(gap: Gap) -> bool:
        history = audit.ceiling.history(gap.domain, gap.op)
        allowing = ({s.version for s in history if _allows(s.constraints, one)} for one in wanted.get(gap.op, ()))
        return any(versions and versions <= set(gap.versions) for versions in allowing)

    gaps = tuple(gap for gap in audit.gaps if gap.kind is Kind.VERSION and not gap.deprecated and needs(gap))
    return replace(audit, operators=tuple((gap.domain, gap.op) for gap in gaps), gaps=gaps)


def _allows(constraints: Mapping[str, frozenset[str]], tensor: str) -> bool:
    return any(tensor in listed for listed in constraints.values())


def newly_allowed(changes: Sequence[Change]) -> Wanted:
    """Return the plain types that the new versions of a version change are the first to allow."""
    plain = {one.tensor for one in dtypes.STANDARD}
    found = {one.op: frozenset().union(*one.left_out().values()) for one in changes if isinstance(one, VersionChange)}
    return {op: types & plain for op, types in found.items() if types & plain}


@dataclass
class TypeSelector:
    """This adds type changes to a selection. The audit compares with the schemas, and has the wanted operators."""

    selection: Selection
    audit: run.Audit
    source: Provider | None
    accept_review: bool

    def __post_init__(self) -> None:
        audit = self.audit
        self._judge = TypeJudge(audit.registry, audit.ceiling, audit.provider, self.source, audit.evidence)
        self._not_plain: list[str] = []
        self._gaps = {gap.op: gap for gap in audit.gaps if gap.kind is Kind.TYPE}

    def select(self, wanted: Wanted, named: bool) -> None:
        """No type is skipped in silence for an operator that the user `named`."""
        for op, domain in sorted((op, domain) for domain, op in self.audit.operators if op in wanted):
            lacking, remarks, reasons = _lacking(self.audit, domain, op, wanted[op])
            gap = self._gaps.get(op)
            if named:
                self.selection.remarks += remarks
            if named and reasons:
                self.selection.declined.append(Declined(op, tuple(reasons), gap.span if gap else None))
            if lacking and gap and (named or not gap.deprecated):
                self._select(gap, {one: self._judge.of(domain, op, one) for one in sorted(lacking)}, named)
        if self._not_plain:
            self.selection.remarks.append(f"Some types of {listing(self._not_plain)} are left out: {NOT_PLAIN}.")

    def bring(self, wanted: Wanted) -> None:
        """Add those types for which the provider has all the code already, with no remark on the others."""
        for gap in (gap for gap in self._gaps.values() if gap.op in wanted):
            if self.source and self.source.name in COMPILED_PROVIDERS:
                verdicts = {
                    one: self._judge.of(gap.domain, gap.op, one) for one in self._candidates(gap, wanted[gap.op])
                }
                compiled = {
                    one: found
                    for one, found in verdicts.items()
                    if found.steps and all(step.is_compiled and not step.obstacles for step in found.steps)
                }
                self._add(gap, {one: found for one, found in compiled.items() if self._is_accepted(found)})

    def _candidates(self, gap: Gap, types: frozenset[str]) -> Iterator[str]:
        """A kernel that would have to be defined first is not compiled, so its code need not be read."""
        assert self.source
        history = self.audit.ceiling.history(gap.domain, gap.op)
        for new in (one for one in dtypes.STANDARD if one.tensor in types):
            if all(step.unlisted or not step.peers for step in steps_for(self.source, history, new)):
                yield new.tensor

    def _is_accepted(self, found: TypeVerdict) -> bool:
        return not found.blockers and (found.verdict.safe or self.accept_review)

    def _select(self, gap: Gap, verdicts: Mapping[str, TypeVerdict], named: bool) -> None:
        self._add(gap, {one: found for one, found in verdicts.items() if self._is_accepted(found)})
        blocked = {one: found.blockers for one, found in verdicts.items() if found.blockers}
        waiting = {one: found for one, found in verdicts.items() if not found.blockers and not self._is_accepted(found)}
        change = self._change(gap, waiting) if waiting else None
        reasons = change.gap.review_reasons if change else ()
        if not named:
            causes = {one: found[0] for one, found in blocked.items() if found[0].text != NOT_PLAIN}
            self.selection.remarks += [
                f"{gap.op} does not get {element_name(one)}: {why}." for one, why in causes.items()
            ]
            self._not_plain += [gap.op] if len(causes) < len(blocked) else []
            self.selection.remarks += [f"{gap.op} is left for review: {reason}" for reason in reasons[:1]]
        elif blocked or reasons:
            shown = ((one, why) for one, blockers in blocked.items() for why in _distinct(blockers)[:_BLOCKERS_SHOWN])
            lines = [f"It cannot get {element_name(one)}: {why}." for one, why in shown]
            lines += [*reasons, "--accept-review adds it anyway."] if reasons else []
            self.selection.declined.append(Declined(gap.op, tuple(lines), gap.span))

    def _add(self, gap: Gap, verdicts: Mapping[str, TypeVerdict]) -> None:
        if verdicts and (change := self._change(gap, verdicts)):
            effects = {one: self._effect(gap, one) for one in change.types}
            self.selection.changes.append(replace(change, effects=effects))
            self.selection.remarks += [remark for found in verdicts.values() for remark in found.remarks]

    def _effect(self, gap: Gap, tensor: str) -> Effect:
        """Return what becomes of a node of this type at the newest version that lacks it."""
        history = {schema.version: schema for schema in self.audit.ceiling.history(gap.domain, gap.op)}
        lacking = [(one.version, name) for one in gap.missing for name, types in one.types.items() if tensor in types]
        if not lacking:
            return Effect.UNKNOWN
        return Fallback(self.audit.registry, history[lacking[-1][0]]).of_type(lacking[-1][1], tensor)

    def _change(self, gap: Gap, verdicts: Mapping[str, TypeVerdict]) -> TypeChange | None:
        assert self.source
        history = self.audit.ceiling.history(gap.domain, gap.op)
        own = {one: found.verdict for one, found in verdicts.items()}
        if self.source.name in SHADER_PROVIDERS:
            if not (change := shader_types.change_for(gap, history, own, self.source)):
                reason = "No constraint of its kernels was found that the type could join."
                self.selection.declined.append(Declined(gap.op, (reason,), gap.span))
            return change
        doubted = [verdict for verdict in own.values() if not verdict.safe]
        judged = replace(gap, verdict=Verdict(not doubted, joined_reasons(doubted or own.values())))
        return CompiledTypes.of_steps(judged, history, [step for found in verdicts.values() for step in found.steps])


def _distinct(blockers: Sequence[Obstacle]) -> list[Obstacle]:
    """Keep the first place of each cause."""
    first = {one.text: one for one in reversed(blockers)}
    return [one for one in blockers if first[one.text] is one]


def _lacking(
    audit: run.Audit, domain: str, op: str, types: frozenset[str]
) -> tuple[frozenset[str], list[str], list[str]]:
    """Return the types to add, remarks on those that need nothing, and the reasons why others cannot be added."""
    registry, history = audit.registry, audit.ceiling.history(domain, op)
    kernels = registry.of(audit.provider, domain, op)
    if unresolved := registry.unresolved_for(audit.provider, domain, op):
        return frozenset(), [], [f"Its kernels could not all be read: {unresolved[0]}."]
    if not kernels:
        return frozenset(), [], [f"{audit.provider} has no kernel for it, so there is nothing to add a type to."]
    gap = next((gap for gap in audit.gaps if (gap.op, gap.kind) == (op, Kind.TYPE)), None)
    served = [schema for schema in history if serving(kernels, schema)]
    missing = frozenset().union(*gap.types.values()) if gap else frozenset()
    wanted, remarks, reasons, forbidden = set(), [], [], []
    for one in sorted(types):
        name = element_name(one)
        allowing = [schema for schema in history if _allows(schema.constraints, one)]
        options = [gain.option for gain in (gap.options if gap else ()) if any(one in t for t in gain.types.values())]
        if options:
            remarks.append(f"{op} takes {name} already, with the provider option {options[0]}.")
        elif one in missing:
            wanted.add(one)
        elif set(allowing) & set(served):
            remarks.append(f"{op} takes {name} already.")
        elif allowing:
            versions = listing(str(schema.version) for schema in allowing)
            reasons.append(f"Only version {versions} allows {name}, and has no kernel.")
        else:
            forbidden.append(f"No version of {op} up to opset {audit.ceiling.opsets[domain]} allows {name}.")
    # Several operators may be given several types, of which each takes those that it can.
    (remarks if len(forbidden) < len(types) else reasons).extend(forbidden)
    return frozenset(wanted), remarks, reasons
