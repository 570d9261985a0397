"""Decides how each gap of a model is closed, and rewrites the model where that is needed. It needs no GPU."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import onnx

from opgap.adapt import choice, inlining, rewriting, weights
from opgap.adapt.choice import Choice, Kernels
from opgap.adapt.sites import Site, sites_of
from opgap.audit.faults.known import KnownFaults
from opgap.audit.models.graph import GraphNode, Types, descend
from opgap.audit.models.loading import Loader
from opgap.audit.models.partition import partition
from opgap.audit.models.results import Placement
from opgap.audit.models.runtime import KernelMatch, Runtime
from opgap.errors import choose
from opgap.kernels.catalog import operators
from opgap.registry.model import CPU, NHWC, ONNX, CpuMemory
from opgap.registry.schemas import Schema
from opgap.runtime import detaching, fitting
from opgap.runtime.native.signatures import DETACHABLE_TYPES, Signature
from opgap.runtime.report import Entry, Report, grouped

_Form = tuple[Schema | None, Types, Types]


@dataclass(frozen=True)
class Closing:
    is_rewritten: bool
    signatures: frozenset[Signature]
    report: Report


@dataclass(frozen=True)
class _WithKernels(Runtime):
    """This is the provider once opgap's kernels have joined it, for these forms of node."""

    forms: Collection[_Form] = field(default=(), compare=False)

    def match(self, schema: Schema, inputs: Types, outputs: Types) -> KernelMatch:
        found = super().match(schema, inputs, outputs)
        if (schema, inputs, outputs) not in self.forms:
            return found
        memory = CpuMemory(Signature(schema.op, schema.version).host_positions)
        return replace(found, gpu=True, memory=memory, cause=None)


def close(
    model: onnx.ModelProto,
    runtime: Runtime,
    claimable: Collection[Signature],
    replaced: Collection[str] = (),
    prefers_nhwc: bool = False,
) -> Closing:
    """Changes `model` in place if the result `is_rewritten`."""
    replaced = {choose("kernel", op, operators()) for op in replaced}
    light = weights.without_weights(model)
    changes, choices, _ = rewriting.rewrite(light, runtime, Kernels(fitting.can_run, replaced))
    sites = sites_of(light, runtime)
    chosen = choice.of_new_nodes(choices) if choices else [Choice(choice.Cost())] * len(sites)
    reasons = {site: one.why_kernel for site, one in zip(sites, chosen, strict=True) if one.why_kernel}

    forms = {(site.node.schema, *site.node.types) for site in reasons}
    joined = _WithKernels(**{one.name: getattr(runtime, one.name) for one in fields(Runtime)}, forms=forms)
    every_node = descend(partition(Loader(light, joined)).listed)
    placed = dict(zip(sites, _of_file(every_node), strict=True))
    # Shape arithmetic costs nothing where it is.
    wanted = [site for site in reasons if placed[site].placement is not Placement.CPU_PREFERRED]
    with_kernel = {placed[site] for site in reasons}
    # A claim would take these operators' other nodes too, and the layout transformer would take a claimed node away.
    unclaimable = {node.op for node in every_node if node.domain == ONNX and node not in with_kernel}
    unclaimable |= {kernel.op for kernel in runtime.registry.kernels if prefers_nhwc and kernel.domain == NHWC}
    routes = {site: _route(site, placed[site], unclaimable, claimable) for site in wanted}
    served = {site: signature for site, signature in routes.items() if signature}

    detached = {site: signature for site, signature in served.items() if signature.has_own_domain}
    if detached:
        detaching.detach(light, sites, detached, inlining.unused_prefixes(light))
    if changes or detached:
        weights.take_nodes(model, light)
    closed = [Entry(one.kind, one.text, one.nodes) for one in changes]
    closed += grouped(("kernel", f"{_name(s)} runs on opgap's kernel, {reasons[s]}.", _label(s.node)) for s in served)
    remaining = grouped(_remaining(every_node, {node: site for site, node in placed.items()}, served, reasons, runtime))
    idle = sorted(replaced - {site.node.op for site in served})
    notes = [f"No node of {op} was replaced." for op in idle]
    report = Report(tuple(closed), tuple(remaining), tuple(notes))
    return Closing(bool(changes or detached), frozenset(served.values()), report)


def _of_file(nodes: Sequence[GraphNode]) -> list[GraphNode]:
    return [node for node in nodes if node.in_file]


def _route(
    site: Site, placed: GraphNode, unclaimable: Collection[str], claimable: Collection[Signature]
) -> Signature | None:
    """A claim is best, as it leaves the node to the optimizers."""
    claim = Signature(site.node.op, site.facts.schema.version)
    on_host = [one for position, one in enumerate(site.inputs) if one and position in claim.host_positions]
    # A claimed node must fetch an input from the device on every run, unless it is a constant of its own graph.
    would_wait = any(one.values is None or site.node.scope for one in on_host)
    can_claim = claim in claimable and claim.op not in unclaimable and placed.placement is Placement.GPU
    can_detach = all(one.type in DETACHABLE_TYPES for one in site.facts.arguments)
    if can_claim and not (would_wait and can_detach):
        return claim
    return detaching.signature(site) if can_detach else None


def _remaining(
    nodes: Sequence[GraphNode],
    sites: Mapping[GraphNode, Site],
    served: Collection[Site],
    reasons: Mapping[Site, str],
    runtime: Runtime,
) -> Iterator[tuple[str, str, str]]:
    faults = {Placement.GPU: KnownFaults(runtime.registry, runtime.provider)}
    faults[Placement.CPU] = KnownFaults(runtime.registry, CPU)
    met: dict[object, str | None] = {}
    inside_served = {inner for node, site in sites.items() if site in served for inner in descend([node])}
    for node in nodes:
        site = sites.get(node)
        if node in inside_served or node.placement is Placement.CPU_PREFERRED:
            continue
        if site and site in reasons:
            yield "unknown", f"opgap's kernel for {_name(site)} cannot take these types here.", _label(node)
            continue
        if node.placement in (Placement.NONE, Placement.CPU, Placement.UNKNOWN):
            yield str(node.placement), f"{node.op} {_FATES[node.placement]}: {node.reason}.", _label(node)
        if site and node.schema and node.domain == ONNX and node.placement in faults:
            if (key := (site.form, node.placement)) not in met:
                met[key] = next((one.case.name for one in faults[node.placement].met_by(site.facts, node.schema)), None)
            if met[key]:
                yield "fault", f"{_name(site)} may meet the known fault `{met[key]}`.", _label(node)


_FATES = {
    Placement.NONE: "does not load",
    Placement.CPU: "runs on the CPU",
    Placement.UNKNOWN: "may leave the GPU",
}


def _name(site: Site) -> str:
    return f"{site.node.op}-{site.node.version}"


def _label(node: GraphNode) -> str:
    return "/".join([*node.scope, node.label])
