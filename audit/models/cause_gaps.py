"""The audit's gap behind a cause, for those causes that `opgap register` can remove."""

from opgap.audit import coverage
from opgap.audit.gaps import SCHEMAS, Gap, Kind, find_gaps
from opgap.audit.models.results import Cause, CauseKind
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import ONNX


def gap_of(cause: Cause, runtime: Runtime, kind: Kind) -> Gap | None:
    """The gap of this kind that the cause's operator has. A version gap must hold the cause's version."""
    if not cause.domain or not cause.op or cause.domain not in runtime.ceiling.opsets:
        return None
    gaps = find_gaps(runtime.registry, runtime.ceiling, runtime.provider, SCHEMAS, cause.domain, cause.op)
    own = (gap for gap in gaps if gap.kind is kind)
    return next((gap for gap in own if kind is not Kind.VERSION or cause.version in gap.versions), None)


def version_gap(cause: Cause, runtime: Runtime) -> Gap | None:
    """The gap that `opgap register` would close."""
    gap = gap_of(cause, runtime, Kind.VERSION) if cause.kind is CauseKind.VERSION else None
    return gap if gap and not gap.deprecated else None


def missing_types(cause: Cause, runtime: Runtime) -> frozenset[str]:
    """The types of a cause's nodes that no kernel of their version takes."""
    if (
        cause.kind is not CauseKind.TYPE
        or not cause.domain
        or not cause.op
        or cause.domain not in runtime.ceiling.opsets
    ):
        return frozenset()
    schema = runtime.schema(cause.domain, cause.op, cause.version or 0)
    kernels = runtime.registry.of(runtime.provider, cause.domain, cause.op)
    served = coverage.union(coverage.served(kernels, schema)) if schema else {}
    return frozenset(tensor for name, tensor in cause.types if name in served and tensor not in served[name])


def backed_operator(cause: Cause, runtime: Runtime) -> Gap | None:
    """The missing operator whose kernel `opgap register` would write."""
    if cause.kind is not CauseKind.OPERATOR or cause.domain != ONNX or not cause.op:
        return None
    return gap_of(cause, runtime, Kind.OPERATOR) if cause.version in runtime.writable.get(cause.op, ()) else None
