"""The remedies that change a cause's own nodes: another type, or another setting."""

from collections.abc import Iterator, Sequence

import onnx

from opgap.adapt import inlining
from opgap.adapt.sites import Site
from opgap.adapt.widening import widenings
from opgap.audit.models import providers
from opgap.audit.models.graph import Types, subgraphs_of
from opgap.audit.models.inference import retyped, type_proto, violation
from opgap.audit.models.results import CauseKind, Group, Placement, Prediction, Remedy
from opgap.audit.models.runtime import Runtime
from opgap.audit.report.common import short_types
from opgap.page import code
from opgap.registry.dtypes import wider_types
from opgap.registry.model import CPU, ONNX, element_name
from opgap.remedies.case import Case
from opgap.remedies.quantized import is_quantized
from opgap.remedies.trial import Effect, Offer, Trial

_NARROWER = {
    "int32": "float",
    "int64": "int32 double float",
    "uint32": "int32",
    "uint64": "int64 double",
    "double": "float",
}
_DEPEND_ON_THE_WIDTH = ("BitCast", "BitShift", "BitwiseNot", "Cast", "CastLike")
_ROUND_INTEGERS = ("Div", "Mod", "Pow", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "Resize")
"""On floats, these keep the fraction that they drop on integers."""


def cast(case: Case) -> Iterator[Offer]:
    """A type that holds every value is preferred."""
    for group in case.gaps:
        if group.cause.kind is CauseKind.TYPE and not is_quantized(group.cause.op):
            pairs = [
                (old, new) for find in (wider_types, _narrower) for _, old in group.cause.types for new in find(old)
            ]
            offers = (_cast(case.trial, group, *pair) for pair in dict.fromkeys(pairs))
            if offer := next(filter(None, offers), None):
                yield offer


def _narrower(tensor: str) -> list[str]:
    return [f"tensor({name})" for name in _NARROWER.get(element_name(tensor), "").split()]


def _cast(trial: Trial, group: Group, old: str, new: str) -> Offer | None:
    sites = trial.sites_of(group)
    if not sites or not all(_is_served(site, old, new, trial.runtime) for site in sites):
        return None
    if group.placement is not Placement.NONE and not all(_has_casts(site, old, new, trial) for site in sites):
        return None
    if (effect := _effect_of_casts(trial, group, old, new)) < Effect.LOADS:
        return None
    proviso = "" if new in wider_types(old) else ", if its values fit"
    text = f"Cast {short_types([old])} to {short_types([new])} around these nodes{proviso}."
    return Offer(group, effect, Remedy("cast", text, new))


def _has_casts(site: Site, old: str, new: str, trial: Trial) -> bool:
    """Whether the provider runs the Casts that the node needs. That of a constant may be folded."""
    schema = trial.runtime.schema(ONNX, "Cast", trial.before.opsets.get(ONNX, 0))
    inputs, outputs = retyped(site.facts.schema, *site.node.types, old, new)
    changed = (site.node.inputs[position] for position in _changed(site.node.types[0], inputs))
    casts = [(old, new)] if any(value and value.size is None for value in changed) else []
    casts += [(new, old)] if outputs != site.node.types[1] else []
    return schema is not None and all(trial.runtime.match(schema, (one,), (other,)).gpu for one, other in casts)


def _effect_of_casts(trial: Trial, group: Group, old: str, new: str) -> Effect:
    model, nodes = trial.specimen.editable()
    chosen, prefixes = set(trial.sites_of(group)), inlining.unused_prefixes(model)
    _put_between_casts(model.graph, iter([site for _, site in nodes]), chosen, (old, new), prefixes)
    outcome = trial.attempt(model)
    # Casts that stay on the CPU, or that draw other nodes there, would cost more than they save.
    if trial.before.loads and _count_on_cpu(outcome.after) >= _count_on_cpu(trial.before):
        return Effect.NONE
    return outcome.effect(group)


def _count_on_cpu(prediction: Prediction) -> int:
    return sum(node.placement in (Placement.CPU, Placement.CPU_PREFERRED) for node in prediction.every_node())


def _is_served(site: Site, old: str, new: str, runtime: Runtime) -> bool:
    """Whether the node gives the same results and has a sound kernel, once `new` replaces `old`."""
    schema = site.facts.schema
    if violation(schema, *site.node.types) or site.node.subgraphs:
        return False
    types = retyped(schema, *site.node.types, old, new)
    if new in wider_types(old):
        keeps_results = types in widenings(site.facts)
    else:
        stays_whole = "int" in new or "int" not in old or schema.op not in _ROUND_INTEGERS
        keeps_results = stays_whole and schema.op not in _DEPEND_ON_THE_WIDTH and not violation(schema, *types)
    if not keeps_results or not runtime.match(schema, *types).gpu:
        return False
    return not any(harm.fault.always for harm in runtime.harms(schema, schema, *types))


def _put_between_casts(
    graph: onnx.GraphProto, sites: Iterator[Site], chosen: set[Site], pair: tuple[str, str], prefixes: Iterator[str]
) -> None:
    nodes = []
    for proto in graph.node:
        site = next(sites)
        for inner in subgraphs_of(proto.attribute):
            _put_between_casts(inner, sites, chosen, pair, prefixes)
        if site not in chosen:
            nodes.append(proto)
            continue
        inputs, outputs = retyped(site.facts.schema, *site.node.types, *pair)
        for position in _changed(site.node.types[0], inputs):
            nodes.append(_cast_node(proto.input[position], name := next(prefixes), pair[1]))
            proto.input[position] = name
        nodes.append(proto)
        for position in _changed(site.node.types[1], outputs):
            nodes.append(_cast_node(name := next(prefixes), proto.output[position], pair[0]))
            proto.output[position] = name
    inlining.replace_nodes(graph, nodes)


def _changed(old: Types, new: Types) -> Sequence[int]:
    return [position for position, pair in enumerate(zip(old, new, strict=True)) if pair[0] != pair[1]]


def _cast_node(source: str, result: str, tensor: str) -> onnx.NodeProto:
    return onnx.helper.make_node("Cast", [source], [result], to=type_proto(tensor).tensor_type.elem_type)


def change_setting(case: Case) -> Iterator[Offer]:
    """Changes every setting for which a provider declines the nodes, as there may be several."""
    for group in case.gaps:
        if group.cause.kind is not CauseKind.ATTRIBUTE or not case.trial.sites_of(group):
            continue
        trial = case.trial.narrowed(group)
        model, nodes = trial.specimen.editable()
        chosen = set(trial.sites_of(group))
        changes = [one for proto, site in nodes if site in chosen for one in _obey_rules(proto, site, trial.runtime)]
        if changes:
            text = f"Export the nodes {' and '.join(dict.fromkeys(changes))}, if the model allows it."
            yield from trial.attempt(model).offers([group], Remedy("attribute", text))


def _obey_rules(proto: onnx.NodeProto, site: Site, runtime: Runtime) -> Iterator[str]:
    """Changes `proto`, and says how. A required attribute, such as Cast's `to`, is what the node is for."""
    schema, operator = site.facts.schema, (site.node.domain, site.node.op)
    behaviours = (providers.behaviour(name) for name in dict.fromkeys([runtime.provider, CPU]))
    for rule in (one for behaviour in behaviours for one in behaviour.rules.get(operator, ()) if one.holds(site.node)):
        if rule.name in schema.attributes and schema.attributes[rule.name].required:
            continue
        for index in reversed(range(len(proto.attribute))):
            if proto.attribute[index].name == rule.name:
                del proto.attribute[index]
        for formal, names in ((schema.inputs, proto.input), (schema.outputs, proto.output)):
            for position, one in enumerate(formal[: len(names)]):
                if one.name == rule.name:
                    names[position] = ""
        if rule.default is None:
            yield f"without {code(rule.name)}"
        else:
            proto.attribute.append(onnx.helper.make_attribute(rule.name, rule.values[0]))
            yield f"with {code(f'{rule.name}={rule.values[0]}')}"
