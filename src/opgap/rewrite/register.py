"""`opgap register` goes from the names of operators to a verified patch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opgap.audit import backing, run
from opgap.audit.faults.record import Run
from opgap.audit.gaps import SCHEMAS, Kind
from opgap.errors import OpgapError
from opgap.kernels.catalog import writable_versions
from opgap.registry import ceiling
from opgap.registry.checkout.conventions import DOCUMENTED_PROVIDERS
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.registry.model import CPU
from opgap.registry.options import Options, configure
from opgap.rewrite import cupy_table
from opgap.rewrite.changes import new_kernel, type_selection, versions
from opgap.rewrite.changes.base import Change, Declined, Selection
from opgap.rewrite.changes.type_selection import TypeSelector
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.patch import Patch, Patcher, decline_unwritable
from opgap.templates import Templates
from opgap.tree import Tree

if TYPE_CHECKING:
    from opgap.audit.models.survey import Survey


@dataclass(frozen=True)
class Request:
    provider: str
    ops: Sequence[str]
    """With no operators and no models, every version gap is taken."""
    opset: int | str | None
    accept_review: bool
    tests: bool
    templates: Templates
    flags: Flags | None
    models: Sequence[str | os.PathLike[str]] = ()
    """The gaps that these models fall into are taken as well as those of `ops`."""
    scaffold: bool = False
    """If this is true, a missing operator that gets no whole kernel gets a skeleton."""
    evidence: Sequence[Run] = ()
    options: Options | None = None
    types: Sequence[str] = ()
    """With these, type gaps are closed, and only those version gaps that stand in their way."""


def register(root: Path, request: Request) -> Patch:
    provider, templates = request.provider, request.templates
    types = type_selection.parse(request.types)
    if types and (request.scaffold or request.models):
        raise OpgapError("--type goes with the names of operators or with --all, not with --scaffold or --for-model")
    if request.scaffold and provider not in new_kernel.SKELETONS:
        raise OpgapError(f"--scaffold writes kernels for {' and '.join(new_kernel.SKELETONS)}, not for {provider}")
    if request.scaffold and not (request.ops or request.models):
        raise OpgapError("--scaffold needs the names of the operators")
    make: Callable[[Sequence[Change]], Patch]
    if provider == cupy_table.PROVIDER:
        tree, patcher = Tree(root), None
        registry = cupy_table.read(tree)
        limit = ceiling.choose(registry.opsets, request.opset)
        make = partial(cupy_table.make_patch, tree, templates=templates)
    else:
        checkout = Checkout(root, request.flags)
        if provider in checkout.folders:
            checkout.provider(provider)  # The edits need its every token, so no second process may read it.
        registry = checkout.registry([provider, CPU] if CPU in checkout.folders else [provider])
        if provider not in checkout.folders:
            raise OpgapError(_not_from_source(provider))
        limit = ceiling.choose(registry.opsets, request.opset)
        patcher = Patcher(checkout, provider, limit, templates, request.tests)
        make = patcher.make
    audit = run.audit(configure(registry, request.options), limit, provider, SCHEMAS, request.ops, request.evidence)
    if types:
        selection = _select_types(audit, types, patcher, request)
    elif request.models:
        selection = _select_for_models(audit, patcher, request)
    else:
        selection = _select(audit, bool(request.ops), request.accept_review, request.scaffold)
        if brought := type_selection.newly_allowed(selection.changes):
            own = replace(audit, operators=tuple(one for one in audit.operators if one[1] in brought))
            _selector_after(selection, own, patcher, request).bring(brought)
        if request.ops and patcher:
            selection.remarks += type_selection.hints(audit, selection)
    patch = make(selection.changes)
    remarks, declined = (*audit.notes, *selection.remarks), (*selection.declined, *patch.declined)
    return replace(patch, declined=declined, notes=(*remarks, *patch.notes), remarks=remarks, _make=make)


def _selector_after(selection: Selection, audit: run.Audit, patcher: Patcher | None, request: Request) -> TypeSelector:
    """Types are added to the source as the selected changes leave it, so that new versions get them too."""
    if not patcher:
        return TypeSelector(selection, audit, None, request.accept_review)
    patched = patcher.patched(selection)
    if selection.changes:
        own, old = configure(patched.registry([audit.provider]), request.options), audit.registry
        kernels = (*own.kernels, *(one for one in old.kernels if one.provider != audit.provider))
        registry = replace(old, kernels=kernels, inactive=own.inactive)
        ops = [op for _, op in audit.operators]
        audit = run.audit(registry, audit.ceiling, audit.provider, SCHEMAS, ops, request.evidence)
    return TypeSelector(selection, audit, patched.provider(audit.provider), request.accept_review)


def _select_types(audit: run.Audit, types: frozenset[str], patcher: Patcher | None, request: Request) -> Selection:
    """A version gap is closed too if no other version allows a type, and stays open if the type then fails."""
    wanted, selection = type_selection.wanted_types(audit, types), Selection()
    named = bool(request.ops) and type_selection.EVERY_TYPE not in types
    versions.select(selection, type_selection.needing_versions(audit, wanted), named, request.accept_review)
    _selector_after(selection, audit, patcher, request).select(wanted, named)
    if patcher:
        patcher.patched(selection)
    typed = {change.op for change in selection.changes if isinstance(change, TypeChange)}
    selection.changes = [change for change in selection.changes if change.op in typed]
    return selection


def would_decline(checkout: Checkout | None, audit: run.Audit) -> dict[str, str]:
    """Return the first reason for each of the audit's operators that `register --accept-review` would decline."""
    if checkout is None and audit.provider not in DOCUMENTED_PROVIDERS:
        gaps = tuple(gap for gap in audit.gaps if gap.kind is Kind.VERSION)
        audit = replace(audit, operators=tuple((gap.domain, gap.op) for gap in gaps), gaps=gaps)
    return {one.op: one.reasons[0] for one in would_select(checkout, audit).declined}


def would_select(checkout: Checkout | None, audit: run.Audit) -> Selection:
    """Return what `register --accept-review` would change and decline, of the audit's operators.

    Without the checkout, nothing is declined for the way in which a registration is written.
    """
    is_read = checkout is not None and audit.provider in checkout.folders
    if audit.provider in DOCUMENTED_PROVIDERS and not is_read:
        return Selection(
            declined=[Declined(op, (f"{_not_from_source(audit.provider)}.",)) for _, op in audit.operators]
        )
    selection = _select(audit, named=True, accept_review=True, scaffold=False)
    if checkout and is_read:
        decline_unwritable(selection, checkout, audit.provider, Templates(None))
    return selection


def _not_from_source(provider: str) -> str:
    return f"the registrations of {provider} are not in a form that opgap reads from source"


def _select(audit: run.Audit, named: bool, accept_review: bool, scaffold: bool) -> Selection:
    """Only an operator that is `named`, or that a model needs, gets a new kernel."""
    selection = Selection()
    settled: set[str] = set()
    if audit.provider == cupy_table.PROVIDER:
        settled = cupy_table.skip_own_functions(selection, audit, named)
    elif named and audit.provider in new_kernel.SKELETONS:
        for gap in sorted(audit.gaps, key=lambda gap: gap.op):
            if gap.kind is Kind.OPERATOR and not gap.is_unresolved:
                new_kernel.select(selection, audit, gap, accept_review, scaffold)
                settled.add(gap.op)
    rest = tuple((domain, op) for domain, op in audit.operators if op not in settled)
    if scaffold:
        served = (op for domain, op in rest if audit.registry.of(audit.provider, domain, op))
        selection.remarks += [f"{op} has a kernel, so it gets no skeleton." for op in served]
    versions.select(selection, replace(audit, operators=rest), named, accept_review)
    selection.changes.sort(key=lambda change: change.op)
    return selection


def _select_for_models(audit: run.Audit, patcher: Patcher | None, request: Request) -> Selection:
    """The versions and kernels come first. The models are then placed again, to see which types they still lack."""
    from opgap.audit.models.cause_gaps import backed_operator, missing_types, version_gap

    found = _survey(audit, request)
    ops = list(request.ops)
    for group in (group for model in found.models for group in model.causes):
        if gap := version_gap(group.cause, found.runtime) or backed_operator(group.cause, found.runtime):
            ops.append(gap.op)
    selection = Selection()
    if ops:
        own = run.audit(audit.registry, audit.ceiling, audit.provider, SCHEMAS, ops, request.evidence)
        selection = _select(own, True, request.accept_review, request.scaffold)
    whole = run.audit(audit.registry, audit.ceiling, audit.provider, SCHEMAS, (), request.evidence)
    selector = _selector_after(selection, whole, patcher, request)
    after = _survey(selector.audit, request) if selection.changes and patcher else found
    wanted: dict[str, frozenset[str]] = {}
    for model in after.models:
        for group in model.causes:
            if (op := group.cause.op) and patcher and (types := missing_types(group.cause, after.runtime)):
                wanted[op] = wanted.get(op, frozenset()) | types
            elif op not in ops and any(node.falls_back or node.placement == "unknown" for node in group.nodes):
                selection.remarks.append(f"No registration helps {model.path} here: {group.cause.text}.")
    selection.remarks[:] = dict.fromkeys(selection.remarks)
    brought = {op: types for op, types in type_selection.newly_allowed(selection.changes).items() if op not in wanted}
    selector.select(wanted, named=True)
    selector.bring(brought)
    return selection


def _survey(audit: run.Audit, request: Request) -> "Survey":
    """Each model is there twice, as its own graph and as a default session's, since a patch should serve both."""
    from opgap.audit.models import survey
    from opgap.audit.models.runtime import Runtime

    writable = writable_versions() if audit.provider == backing.PROVIDER else {}
    runtime = Runtime(audit.registry, audit.provider, audit.ceiling, writable)
    found = survey.survey(request.models, runtime)
    found.require_all()
    optimized = survey.survey(request.models, replace(runtime, optimizes=True))
    return replace(found, models=(*found.models, *optimized.models))
