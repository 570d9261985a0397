"""Marks the gaps for which opgap has a kernel of its own. The caller says which those are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from opgap.audit import coverage
from opgap.audit.gaps import Backed, Gap, Kind
from opgap.audit.run import Audit
from opgap.registry import runtime_schemas
from opgap.registry.model import Registration

PROVIDER = "cuda"
"""The only one that CUDA code can back."""


def marked(audit: Audit, kernels: Sequence[Registration], writable: Mapping[str, Collection[int]]) -> Audit:
    """Returns the audit with each gap's backing, given the CuPy `kernels` and the versions that `register` writes."""

    def backing(gap: Gap) -> Backed | None:
        if gap.is_unresolved or runtime_schemas.is_contrib(gap.domain, gap.op):
            return None
        if gap.kind is Kind.OPERATOR and set(writable.get(gap.op, ())) & set(gap.versions):
            return Backed.PATCH
        own = [kernel for kernel in kernels if (kernel.domain, kernel.op) == (gap.domain, gap.op)]
        if not own:
            return None
        schema = next(one for one in audit.ceiling.history(gap.domain, gap.op) if one.version == gap.versions[-1])
        served = coverage.served(own, schema)
        lacking = coverage.beyond(gap.missing[-1].types, coverage.union(served))
        return Backed.CUPY if served and not lacking else None

    return replace(audit, gaps=tuple(replace(gap, backing=backing(gap)) for gap in audit.gaps), writable=writable)
