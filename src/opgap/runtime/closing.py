"""Decides how each gap of a model is closed, and rewrites the model where that is needed. It needs no GPU."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import onnx

from opgap.adapt import choice, inlining, rewriting, weights
from opgap.adapt.choice import Kernels
from opgap.adapt.sites import Site, sites_of
from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Fault
from opgap.audit.models.graph import GraphNode, Types, descend, domain_name
from opgap.audit.models.loading import Loader
from opgap.audit.models.partition import partition
from opgap.audit.models.results import Placement
from opgap.audit.models.runtime import KernelMatch, Runtime
from opgap.errors import choose
from opgap.kernels.catalog import operators
from opgap.registry.model import CPU, NHWC, ONNX, CpuMemory
from opgap.registry.schemas import Schema
from opgap.runtime import detaching, fitting
from opgap.runtime.native.signatures import Signature
from opgap.runtime.report import Report, grouped

_Form = tuple[Schema | None, Types, Types]
_FATES = {Placement.NONE: "does not load", Placement.CPU: "runs on the CPU", Placement.UNKNOWN: "may leave the GPU"}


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
    has_spectra = any(node.op_type in ("DFT", "STFT") for node in light.graph.node)
    offered = Kernels(fitting.can_run, replaced, lambda site: has_spectra and _reduces_pairs(site))
    changes, choices, _ = rewriting.rewrite(light, runtime, offered)
    sites = sites_of(light, runtime)
    chosen = zip(sites, choice.of_new_nodes(choices), strict=bool(choices))
    reasons = {site: one.why_kernel for site, one in chosen if one.why_kernel}

    nodes = _placed_with_kernels(light, runtime, reasons)
    site_of = dict(zip((node for node in nodes if node.in_file), sites, strict=True))
    # A claim would take these operators' other nodes too, and the layout transformer would take a claimed node away.
    shared = {node.op for node in nodes if node.domain == ONNX and site_of.get(node) not in reasons}
    shared |= {kernel.op for kernel in runtime.registry.kernels if prefers_nhwc and kernel.domain == NHWC}
    claimable = {one for one in claimable if one.op not in shared}
    routes = {site: _route(site, node, claimable) for node, site in site_of.items() if site in reasons}
    served = {site: signature for site, signature in routes.items() if signature}

    if detached := {site: signature for site, signature in served.items() if signature.has_own_domain}:
        detaching.detach(light, sites, detached, inlining.unused_prefixes(light))
    # With a claim, the runtime would give opset 1000 to a model that leaves the import of ONNX's to its functions.
    lacks_import = all(domain_name(one.domain) != ONNX for one in model.opset_import)
    if is_rewritten := bool(changes or detached or (served and lacks_import)):
        weights.take_nodes(model, light)

    kernels = grouped(("kernel", f"runs on opgap's kernel, {reasons[site]}", site.node) for site in served)
    remaining = grouped(_remaining(nodes, site_of, served, runtime))
    notes = [f"No node of {op} was replaced." for op in sorted(replaced - {site.node.op for site in served})]
    return Closing(
        is_rewritten, frozenset(served.values()), Report((*changes, *kernels), tuple(remaining), tuple(notes))
    )


def _reduces_pairs(site: Site) -> bool:
    """A spectrum's power is a sum over each number's two parts, for which the provider takes a block of threads."""
    shape = site.inputs[0].shape if site.node.op.startswith("Reduce") and site.inputs and site.inputs[0] else None
    return shape is not None and shape[-1:] == (2,)


def _placed_with_kernels(model: onnx.ModelProto, runtime: Runtime, sites: Iterable[Site]) -> list[GraphNode]:
    """Predicts where every node goes once the provider has a kernel for these sites."""
    forms = {(site.node.schema, *site.node.types) for site in sites}
    joined = _WithKernels(**{one.name: getattr(runtime, one.name) for one in fields(Runtime)}, forms=forms)
    return descend(partition(Loader(model, joined)).listed)


def _route(site: Site, placed: GraphNode, claimable: Collection[Signature]) -> Signature | None:
    """A claim is best, as it leaves the node to the optimizers."""
    if placed.placement is Placement.CPU_PREFERRED:
        return None  # Shape arithmetic costs nothing where it is.
    claim = Signature(site.node.op, site.facts.schema.version)
    on_host = [one for position, one in enumerate(site.inputs) if one and position in claim.host_positions]
    # A claimed node must fetch an input from the device on every run, unless it is a constant of its own graph.
    would_wait = any(one.values is None or site.node.scope for one in on_host)
    can_claim = claim in claimable and placed.placement is Placement.GPU
    return claim if can_claim and not would_wait else detaching.signature(site)


def _remaining(
    nodes: Sequence[GraphNode],
    site_of: Mapping[GraphNode, Site],
    served: Collection[Site],
    runtime: Runtime,
) -> Iterator[tuple[str, str, GraphNode]]:
    providers = {Placement.GPU: runtime.provider, Placement.CPU: CPU}
    known = {placement: KnownFaults(runtime.registry, name) for placement, name in providers.items()}
    first_fault: dict[object, Fault | None] = {}
    closed = set(descend(node for node, site in site_of.items() if site in served))
    for node in nodes:
        site = site_of.get(node)
        if node in closed or node.placement is Placement.CPU_PREFERRED:
            continue
        if node.placement in _FATES:
            yield str(node.placement), f"{_FATES[node.placement]}: {node.reason}", node
        if site and node.schema and node.domain == ONNX and node.placement in known:
            if (key := (site.form, node.placement)) not in first_fault:
                first_fault[key] = next(known[node.placement].met_by(site.facts, node.schema), None)
            if fault := first_fault[key]:
                yield "fault", f"could meet the known fault `{fault.case.name}`", node
