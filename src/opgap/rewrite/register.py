"""`opgap register`: from the names of operators to a verified patch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from opgap.audit import run
from opgap.audit.gaps import CPU, SCHEMAS
from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.rewrite import cupy_table
from opgap.rewrite.patch import Patch, make_patch
from opgap.rewrite.plan import select
from opgap.templates import Templates
from opgap.tree import Tree


@dataclass(frozen=True)
class Request:
    provider: str
    ops: Sequence[str]
    """With none, every version gap."""
    opset: int | str | None
    accept_review: bool
    tests: bool
    templates: Templates
    flags: Flags | None
    models: Sequence[str | os.PathLike[str]] = ()
    """With some, the version gaps that they fall into, as well as those of `ops`."""


def register(root: Path, request: Request) -> Patch:
    provider, templates = request.provider, request.templates
    if provider == cupy_table.PROVIDER:
        tree = Tree(root)
        registry = cupy_table.read(tree)
        limit = ceiling.choose(registry.opsets, request.opset)
        make = partial(cupy_table.make_patch, tree, templates=templates)
    else:
        checkout = Checkout(root, request.flags)
        if provider in checkout.folders:
            checkout.provider(provider)  # Read here, not in a second process: the edits need its every token.
        registry = checkout.registry([provider, *[CPU] * (CPU in checkout.folders)])
        if provider not in checkout.folders:
            raise OpgapError(f"the registrations of {provider} are not in a form that opgap reads from source")
        limit = ceiling.choose(registry.opsets, request.opset)
        make = partial(make_patch, checkout, provider, ceiling=limit, templates=templates, tests=request.tests)
    audit = run.audit(registry, limit, provider, SCHEMAS, request.ops)
    left: list[str] = []
    if request.models:
        audit, left = _for_models(audit, request)
    plans, declined, remarks = select(audit, bool(request.ops or request.models), request.accept_review)
    patch = make(plans)
    return replace(
        patch, declined=(*declined, *patch.declined), notes=(*audit.notes, *remarks, *left, *patch.notes), _make=make
    )


def _for_models(audit: run.Audit, request: Request) -> tuple[run.Audit, list[str]]:
    """The audit of the operators to register, and a remark on each cause that no registration removes."""
    from opgap.audit.models import survey
    from opgap.audit.models.remedies import version_gap
    from opgap.audit.models.runtime import Runtime

    found = survey.survey(request.models, Runtime(audit.registry, audit.provider, audit.ceiling))
    found.require_all()
    ops, remarks = list(request.ops), []
    for model in found.models:
        for group in model.causes:
            if gap := version_gap(group.cause, found.runtime):
                ops.append(gap.op)
            elif any(node.falls_back or node.placement == "unknown" for node in group.nodes):
                remarks.append(f"No registration helps {model.path} here: {group.cause.text}.")
    if not ops:
        return replace(audit, operators=(), gaps=()), remarks
    return run.audit(audit.registry, audit.ceiling, audit.provider, SCHEMAS, ops), remarks
