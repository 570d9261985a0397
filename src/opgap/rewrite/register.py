"""`opgap register` goes from the names of operators to a verified patch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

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
from opgap.rewrite.changes import new_kernel, types, versions
from opgap.rewrite.changes.base import Selection
from opgap.rewrite.patch import Patch, decline_unwritable, make_patch
from opgap.templates import Templates
from opgap.tree import Tree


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
    """With these, type gaps are closed and no others."""


def register(root: Path, request: Request) -> Patch:
    provider, templates = request.provider, request.templates
    wanted_types = types.parse(request.types)
    if wanted_types and (request.scaffold or request.models):
        raise OpgapError("--type goes with the names of operators or with --all, not with --scaffold or --for-model")
    if request.scaffold and provider not in new_kernel.SKELETONS:
        raise OpgapError(f"--scaffold writes kernels for {' and '.join(new_kernel.SKELETONS)}, not for {provider}")
    if request.scaffold and not (request.ops or request.models):
        raise OpgapError("--scaffold needs the names of the operators")
    if provider == cupy_table.PROVIDER:
        tree, source = Tree(root), None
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
        source = checkout.provider(provider)
        limit = ceiling.choose(registry.opsets, request.opset)
        make = partial(make_patch, checkout, provider, ceiling=limit, templates=templates, tests=request.tests)
    audit = run.audit(configure(registry, request.options), limit, provider, SCHEMAS, request.ops, request.evidence)
    unhelped: list[str] = []
    if request.models:
        audit, unhelped = _for_models(audit, request)
    named = bool(request.ops or request.models)
    if wanted_types:
        types.select(selection := Selection(), audit, source, wanted_types, named, request.accept_review)
    else:
        selection = _select(audit, named, request.accept_review, request.scaffold)
    patch = make(selection.changes)
    notes = (*audit.notes, *selection.remarks, *unhelped, *patch.notes)
    return replace(patch, declined=(*selection.declined, *patch.declined), notes=notes, _make=make)


def would_decline(checkout: Checkout | None, audit: run.Audit) -> dict[str, str]:
    """Return the first reason for each of the audit's operators that `register --accept-review` would decline.

    Without the checkout, the way in which a registration is written cannot be among them.
    """
    if audit.provider in DOCUMENTED_PROVIDERS and not (checkout and audit.provider in checkout.folders):
        return {op: f"{_not_from_source(audit.provider)}." for _, op in audit.operators}
    if checkout is None:
        audit = replace(audit, operators=tuple((gap.domain, gap.op) for gap in audit.gaps if gap.verdict))
        selection = Selection()
        versions.select(selection, audit, named=True, accept_review=True)
    else:
        selection = _select(audit, named=True, accept_review=True, scaffold=False)
        if audit.provider in checkout.folders:
            decline_unwritable(selection, checkout, audit.provider, Templates(None))
    return {one.op: one.reasons[0] for one in selection.declined}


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


def _for_models(audit: run.Audit, request: Request) -> tuple[run.Audit, list[str]]:
    """Return the audit of the operators to register, and a remark on each cause that no registration removes."""
    from opgap.audit.models import survey
    from opgap.audit.models.remedies import backed_operator, version_gap
    from opgap.audit.models.runtime import Runtime

    writable = writable_versions() if audit.provider == backing.PROVIDER else {}
    found = survey.survey(request.models, Runtime(audit.registry, audit.provider, audit.ceiling, writable))
    found.require_all()
    ops, remarks = list(request.ops), []
    for model in found.models:
        for group in model.causes:
            if gap := version_gap(group.cause, found.runtime) or backed_operator(group.cause, found.runtime):
                ops.append(gap.op)
            elif any(node.falls_back or node.placement == "unknown" for node in group.nodes):
                remarks.append(f"No registration helps {model.path} here: {group.cause.text}.")
    if not ops:
        return replace(audit, operators=(), gaps=()), remarks
    return run.audit(audit.registry, audit.ceiling, audit.provider, SCHEMAS, ops, request.evidence), remarks
