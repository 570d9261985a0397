"""What would bring a cause's nodes back to the GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgap.audit import coverage
from opgap.audit.faults.known import Harm
from opgap.audit.gaps import SCHEMAS, Gap, Kind, find_gaps, kernels_before
from opgap.audit.models.graph import GraphNode
from opgap.audit.models.inference import retyped, violation
from opgap.audit.models.reexport import arguments_at, harms_at
from opgap.audit.models.results import Cause, CauseKind, Placement, Remedy
from opgap.audit.models.runtime import KEEP_LAYOUT, Runtime
from opgap.audit.report.common import closing_command, short_types
from opgap.audit.siblings.verdicts import TypeJudge
from opgap.page import code
from opgap.registry.dtypes import wider_types
from opgap.registry.matching import bind, serves, serving
from opgap.registry.model import ONNX
from opgap.registry.options import alternatives
from opgap.registry.schemas import Schema

_NARROWER = {
    "int32": "float",
    "int64": "int32 double float",
    "uint32": "int32",
    "uint64": "int64 double",
    "double": "float",
}


def at_opset(opset: int, nodes: Sequence[GraphNode], runtime: Runtime) -> Remedy:
    harms = [harm for node in _forms(nodes) for harm in harms_at(node, opset, runtime)]
    return Remedy("opset", f"Export at opset {opset}, where the whole model stays on the GPU.{_warning(harms)}", opset)


def _forms(nodes: Sequence[GraphNode]) -> list[GraphNode]:
    """One node for each combination of types."""
    return list({node.types: node for node in nodes if node.schema}.values())


def _warning(harms: Sequence[Harm]) -> str:
    return f" Mind a known fault. {harms[0]}" if harms else ""


def for_cause(cause: Cause, nodes: Sequence[GraphNode], runtime: Runtime) -> Iterator[Remedy]:
    """The remedies of one cause. Another opset is not among them, because it concerns the whole model."""
    forms = _forms(nodes)
    if option := _option(cause, forms, runtime):
        yield option
    elif cause.kind is CauseKind.VERSION and (gap := version_gap(cause, runtime)):
        yield from _register(gap, forms, runtime)
    elif (gap := backed_operator(cause, runtime)) and not runtime.declines((gap.op,)):
        command = closing_command(runtime.registry, runtime.ceiling, gap)
        yield Remedy("register", f"Write the missing kernel with {code(command)}, and review it.", command)
    elif cause.kind is CauseKind.TYPE and (found := _for_types(cause, forms, runtime)):
        yield from found
    elif cause.kind is CauseKind.CEILING and cause.domain:
        limit = runtime.opsets[cause.domain]
        yield Remedy("ceiling", f"Use a newer ONNX Runtime, or opset {limit} or lower of {cause.domain}.", limit)
    elif cause.kind is CauseKind.CEILING:
        newest = runtime.ceiling.ir_version
        yield Remedy("ceiling", f"Use a newer ONNX Runtime, or save the model with IR version {newest}.", newest)
    elif cause.kind is CauseKind.ATTRIBUTE:
        yield Remedy("attribute", "Export the node without that setting, if the model allows it.")
    elif cause.kind is CauseKind.LAYOUT and any(one.key == KEEP_LAYOUT[0] for one in runtime.registry.options):
        setting = "=".join(KEEP_LAYOUT)
        yield Remedy("option", f"Set the provider option {code(setting)}.", setting)
    elif cause.kind in (CauseKind.VERSION, CauseKind.TYPE, CauseKind.OPERATOR) and forms:
        yield Remedy("kernel", f"It takes a new {runtime.provider} kernel, or a model that avoids such nodes.")


def _for_types(cause: Cause, forms: Sequence[GraphNode], runtime: Runtime) -> list[Remedy]:
    return list(filter(None, (_cast(cause, forms, runtime), _add_types(cause, runtime))))


def _option(cause: Cause, forms: Sequence[GraphNode], runtime: Runtime) -> Remedy | None:
    """A provider option under which all of these nodes have a kernel."""
    if cause.kind not in (CauseKind.VERSION, CauseKind.TYPE, CauseKind.OPERATOR) or not cause.op or not forms:
        return None
    for option, registry in alternatives(runtime.registry, runtime.provider, cause.op):
        changed = Runtime(registry, runtime.provider, runtime.ceiling)
        if all(node.schema and changed.match(node.schema, *node.types).gpu for node in forms):
            harms = [
                harm for node in forms if node.schema for harm in changed.harms(node.schema, node.schema, *node.types)
            ]
            text = f"Set the provider option {code(option)}; {code(f'--option {option}')} shows the result."
            return Remedy("option", text + _warning(harms), option)
    return None


def version_gap(cause: Cause, runtime: Runtime) -> Gap | None:
    """The gap that `opgap register` would close."""
    if (
        cause.kind is not CauseKind.VERSION
        or not cause.domain
        or not cause.op
        or cause.domain not in runtime.ceiling.opsets
    ):
        return None
    gaps = find_gaps(runtime.registry, runtime.ceiling, runtime.provider, SCHEMAS, cause.domain, cause.op)
    return next((g for g in gaps if g.kind is Kind.VERSION and cause.version in g.versions and not g.deprecated), None)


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


def _add_types(cause: Cause, runtime: Runtime) -> Remedy | None:
    if not (types := missing_types(cause, runtime)) or not cause.domain or not cause.op:
        return None
    judge = TypeJudge(runtime.registry, runtime.ceiling, runtime.provider, runtime.source)
    verdicts = [judge.of(cause.domain, cause.op, one) for one in sorted(types)]
    gaps = find_gaps(runtime.registry, runtime.ceiling, runtime.provider, SCHEMAS, cause.domain, cause.op)
    gap = next((gap for gap in gaps if gap.kind is Kind.TYPE), None)
    if not gap or any(found.blockers for found in verdicts):
        return None
    safe = types if all(found.verdict.safe for found in verdicts) else frozenset()
    command = closing_command(runtime.registry, runtime.ceiling, replace(gap, safe_types=safe), types=types)
    text = f"Add {short_types(types)} to the kernel with {code(command)}"
    if not runtime.source:
        return Remedy("register", f"{text}, which says so if that takes new device code.", command)
    return Remedy("register", f"{text}{'' if safe else ', and review it'}.", command)


def backed_operator(cause: Cause, runtime: Runtime) -> Gap | None:
    """The missing operator whose kernel `opgap register` would write."""
    if cause.kind is not CauseKind.OPERATOR or cause.domain != ONNX or not cause.op:
        return None
    if cause.version not in runtime.writable.get(cause.op, ()):
        return None
    gaps = find_gaps(runtime.registry, runtime.ceiling, runtime.provider, SCHEMAS, cause.domain, cause.op)
    return next((gap for gap in gaps if gap.kind is Kind.OPERATOR), None)


def _register(gap: Gap, forms: Sequence[GraphNode], runtime: Runtime) -> Iterator[Remedy]:
    harms = [harm for node in forms for harm in _harms_of_registering(node, runtime)]
    if harms and all(node.placement is Placement.EXPANDED for node in forms):
        return  # The function body is right, and the kernel is not.
    if hopeless := [harm for harm in harms if harm.fault.always]:
        yield Remedy("kernel", f"It takes a repaired {runtime.provider} kernel, not a registration. {hopeless[0]}")
        return
    if reason := runtime.declines((gap.op,)).get(gap.op):
        yield Remedy("kernel", f"Register the kernel by hand, as `opgap register` declines it: {reason}")
        return
    command = closing_command(runtime.registry, runtime.ceiling, gap)
    text = f"Close the gap with {code(command)}"
    text += f", after the review that `opgap explain {gap.op}` describes." if gap.needs_review else "."
    if not all(_older_kernel_takes(node, runtime) for node in forms):
        text += " That is not enough here, as the kernel also lacks the node's types."
    yield Remedy("register", text + _warning(harms), command)


def _harms_of_registering(node: GraphNode, runtime: Runtime) -> list[Harm]:
    assert node.schema
    kernels = runtime.registry.of(runtime.provider, node.domain, node.op)
    earlier = [
        schema for schema in runtime.ceiling.history(node.domain, node.op) if schema.version < node.schema.version
    ]
    base = next((schema for schema in reversed(earlier) if serving(kernels, schema)), None)
    return runtime.harms(base, node.schema, *node.types) if base else []


def _older_kernel_takes(node: GraphNode, runtime: Runtime) -> bool:
    assert node.schema
    history = runtime.ceiling.history(node.domain, node.op)
    for kernel in kernels_before(runtime.registry.of(runtime.provider, node.domain, node.op), history, node.schema):
        schema = runtime.schema(node.domain, node.op, kernel.until or kernel.since)
        if schema and (types := arguments_at(node, schema) or node.types) and serves(kernel, bind(schema, *types)):
            return True
    return False


def _cast(cause: Cause, forms: Sequence[GraphNode], runtime: Runtime) -> Remedy | None:
    for candidates, proviso in ((wider_types, ""), (_narrower_types, ", if its values fit")):
        for old in dict.fromkeys(name for _, name in cause.types):
            for new in candidates(old):
                if all(node.schema and _served_as(node, node.schema, old, new, runtime) for node in forms):
                    return Remedy("cast", f"Cast {short_types([old])} to {short_types([new])}{proviso}.", new)
    return None


def _narrower_types(tensor: str) -> list[str]:
    return [f"tensor({name})" for name in _NARROWER.get(short_types([tensor]), "").split()]


def _served_as(node: GraphNode, schema: Schema, old: str, new: str, runtime: Runtime) -> bool:
    """Whether there is a kernel once `new` replaces `old` wherever the schema allows it."""
    types = retyped(schema, *node.types, old, new)
    if violation(schema, *types) or not runtime.match(schema, *types).gpu:
        return False
    return not any(harm.fault.always for harm in runtime.harms(schema, schema, *types))
