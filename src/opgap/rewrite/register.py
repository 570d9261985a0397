"""`opgap register`: from the names of operators to a verified patch."""

from collections.abc import Sequence
from dataclasses import replace

from opgap.audit import run
from opgap.audit.gaps import SCHEMAS
from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite.patch import Patch, make_patch
from opgap.rewrite.plan import select
from opgap.templates import Templates


def register(
    checkout: Checkout,
    provider: str,
    ops: Sequence[str],
    opset: int | str | None,
    accept_review: bool,
    templates: Templates,
) -> Patch:
    """With no `ops`, every version gap."""
    with_cpu = ["cpu"] * ("cpu" in checkout.folders)
    if provider in checkout.folders:
        checkout.provider(provider)
    registry = checkout.registry([provider, *with_cpu])
    if provider not in checkout.folders:
        raise OpgapError(f"the registrations of {provider} are not in a form that opgap reads from source")
    limit = ceiling.choose(registry.opsets, opset)
    audit = run.audit(registry, limit, provider, SCHEMAS, ops)
    plans, declined, remarks = select(audit, bool(ops), accept_review)
    patch = make_patch(checkout, provider, plans, limit, templates)
    return replace(patch, declined=(*declined, *patch.declined), notes=(*audit.notes, *remarks, *patch.notes))
