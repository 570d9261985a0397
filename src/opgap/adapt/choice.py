"""Chooses for each node how it is best written at one opset: as it is, between casts, or as its function body."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx

from opgap.adapt import inlining, replacements
from opgap.adapt.lowering import NotNeutralError, Respelling, lower, trimmed
from opgap.adapt.replacements import Replacement
from opgap.adapt.sites import Site, sites_of
from opgap.adapt.widening import uses_type_limits
from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Fault
from opgap.audit.models.functions import is_defined
from opgap.audit.models.graph import UNTYPED, subgraphs_of
from opgap.audit.models.partition import place_alone
from opgap.audit.models.results import Placement
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import CPU, ONNX
from opgap.registry.schemas import Schema


class Cost(NamedTuple):
    """Costs are compared field by field, so the first field matters most."""

    refused: int = 0
    """This many nodes have no kernel, and stop the model from loading."""
    on_cpu: int = 0
    faulty: int = 0
    """This many nodes may meet a known fault. Only a session counts them."""
    added: int = 0
    """This many nodes are added to the model."""
    on_kernels: int = 0
    """This many nodes run on opgap's own kernels."""

    @property
    def harm(self) -> tuple[int, int, int]:
        return self.refused, self.on_cpu, self.faulty


def total(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


_COSTS = {Placement.NONE: Cost(refused=1), Placement.CPU: Cost(on_cpu=1), Placement.UNKNOWN: Cost(on_cpu=1)}
_WITHOUT_KERNEL = {
    Placement.NONE: "as the model would not load",
    Placement.CPU: "as it would run on the CPU",
    Placement.EXPANDED: "as it would become its function body",
}


@dataclass(frozen=True)
class Choice:
    """How the nodes of one form are written."""

    cost: Cost
    respelling: Respelling = field(default_factory=Respelling)
    replacement: Replacement | None = None
    inner: Sequence["Choice"] = ()
    """These are the choices for the replacement's own nodes."""
    why_kernel: str | None = None
    """If one of opgap's kernels is to run the node, this is the reason."""


@dataclass(frozen=True)
class Kernels:
    """A session can also give a node to one of opgap's own kernels."""

    can_run: Callable[[Site, Schema, Respelling], bool]
    replaced: Collection[str] = ()
    """The nodes of these operators go to a kernel even if the provider runs them."""
    is_slow: Callable[[Site], bool] = lambda site: False
    """So does a node for which this is true."""


class RuledOutError(Exception):
    """A node cannot be written at an opset without changing its meaning or getting worse."""

    def __init__(self, site: Site, reason: str) -> None:
        super().__init__(reason)
        self.site = site


class Chooser:
    """Chooses for the nodes of a model whose own opset is `opset`."""

    def __init__(self, runtime: Runtime, opset: int, kernels: Kernels | None = None) -> None:
        self._runtime, self._opset, self._kernels = runtime, opset, kernels
        self._faults = {name: KnownFaults(runtime.registry, name) for name in (runtime.provider, CPU)}
        self._choices: dict[object, Choice | str] = {}
        self._sites: dict[Replacement, list[Site]] = {}
        self._replacements: dict[object, list[Replacement]] = {}

    def choose(self, sites: Sequence[Site], target: int, are_new: bool = False) -> list[Choice]:
        """Raises RuledOutError if some node has no form at `target`. Nodes that `are_new` do not run today."""
        choices = []
        for site in sites:
            if (key := (site.form, target, are_new)) not in self._choices:
                try:
                    self._choices[key] = self._best(site, target, are_new)
                except RuledOutError as error:
                    self._choices[key] = str(error)
            if isinstance(found := self._choices[key], str):
                raise RuledOutError(site, found)
            choices.append(found)
        return choices

    def _best(self, site: Site, target: int, is_new: bool) -> Choice:
        node = site.node
        if node.domain != ONNX or not node.schema or (node.placement and node.op != "Constant"):
            return self._untouched(site, target, node.reason)
        if unknown := node.attributes.keys() - node.schema.attributes.keys():
            # The installed onnx may have a version of the operator that the source lacks.
            return self._untouched(site, target, f"the source does not know its attribute `{min(unknown)}`")
        today = self._place(site, node.schema)
        options, reasons = [], []
        try:
            options.append(self._kept(site, target, today, is_new))
        except RuledOutError as error:
            reasons.append(str(error))
        # Where Clip lacks a bound, its body lets an infinity through, and the text does not.
        needs_kernel = options and options[0].why_kernel and node.op == "Clip" and uses_type_limits(site.facts)
        if today is not Placement.UNKNOWN and not needs_kernel and not (options and options[0].cost == Cost()):
            options += self._replaced(site, target, today, is_new)
        if not is_new and target != self._opset and self._opset <= self._runtime.opsets[ONNX]:
            (current,) = self.choose([site], self._opset)
            options = [option for option in options if option.cost.harm <= current.cost.harm]
        if not options:
            raise RuledOutError(site, next(iter(reasons), "it would leave the GPU"))
        return min(options, key=lambda option: option.cost)

    def _untouched(self, site: Site, target: int, reason: str) -> Choice:
        """A node of another domain stays as it is, and so does one that opgap does not understand."""
        node = site.node
        if node.domain == ONNX and node.schema != self._runtime.schema(ONNX, node.op, target):
            raise RuledOutError(site, reason)
        return Choice(Cost())

    def _kept(self, site: Site, target: int, today: Placement, is_new: bool, is_in_file: bool = True) -> Choice:
        """The node itself, at the version that `target` gives it. Only a node in the file can be given to a kernel."""
        assert site.node.schema
        schema = self._runtime.schema(ONNX, site.node.op, target)
        # The runtime also has schemas of its own for some operators, from before ONNX adopted them.
        if schema is None or not is_defined(schema):
            raise RuledOutError(site, "the operator is newer than that")
        respelling = Respelling()
        if schema != site.node.schema:
            if any(one.type == UNTYPED for one in site.facts.arguments):
                raise RuledOutError(site, "its types are not known")
            try:
                respelling = lower(site.facts, schema)
            except NotNeutralError as error:
                raise RuledOutError(site, f"version {error}") from error
        placement = self._place(site, schema)
        if placement is Placement.UNKNOWN and (is_new or today is not Placement.UNKNOWN):
            raise RuledOutError(site, "opgap cannot tell where it would run")
        met = {} if is_new else self._faults_met(site, site.node.schema, today)
        faults = self._faults_met(site, schema, placement)
        # An older version has the same kernel, whose record may only lack the case.
        fault = next(iter((faults or met if placement is today else faults).values()), None)
        why = self._why_kernel(site, placement, fault)
        if why and is_in_file and self._kernels and self._kernels.can_run(site, schema, respelling):
            return Choice(Cost(on_kernels=1), respelling, why_kernel=why)
        if placement is Placement.EXPANDED and site.node.op != "Constant":
            return Choice(self._cost_of_expanding(site, target, today, is_new), respelling)
        # Each version draws other cases, so a kernel's fault may be recorded under another name at each.
        if not (met and placement is today) and (new := [key for key in faults if key not in met]):
            raise RuledOutError(site, f"it could meet the known fault `{faults[new[0]].case.name}` of {new[0][0]}")
        return Choice(_COSTS.get(placement, Cost(faulty=int(bool(self._kernels and fault)))), respelling)

    def _why_kernel(self, site: Site, placement: Placement, fault: Fault | None) -> str | None:
        if not self._kernels or placement is Placement.UNKNOWN:
            return None
        if site.node.op in self._kernels.replaced:
            return "as was asked"
        if placement is Placement.GPU and self._kernels.is_slow(site):
            return "as the provider's is slow for it"
        if placement is Placement.GPU:
            return f"as the provider's could meet the known fault `{fault.case.name}`" if fault else None
        return _WITHOUT_KERNEL[placement]

    def _cost_of_expanding(self, site: Site, target: int, today: Placement, is_new: bool) -> Cost:
        """The runtime will put the function body in place of the node, and will change nothing in that body."""
        body = replacements.function_body(site, self._opset)
        if today is not Placement.EXPANDED or body is None:
            raise RuledOutError(site, "it would lose its kernel")
        sites = self._sites_of(body)
        kept = [
            self._kept(one, target, self._place(one, one.node.schema), is_new, is_in_file=False)
            for one in sites
            if one.node.schema and one.node.domain == ONNX
        ]
        return total([choice.cost for choice in kept])

    def _replaced(self, site: Site, target: int, today: Placement, is_new: bool) -> Iterator[Choice]:
        if (key := site.form) not in self._replacements:
            self._replacements[key] = list(replacements.of(site, self._opset, today))
        for replacement in self._replacements[key]:
            sites = self._sites_of(replacement)
            # The nodes of a body that the runtime expands anyway run today too.
            runs_today = replacement.kind == "body" and today is Placement.EXPANDED and not is_new
            if any(map(_is_odd, sites)):
                continue
            try:
                inner = self.choose(sites, target, not runs_today)
            except RuledOutError:
                continue
            cost = total([Cost(added=len(sites) - 1), *(choice.cost for choice in inner)])
            yield Choice(cost, replacement=replacement, inner=inner)

    def _sites_of(self, replacement: Replacement) -> list[Site]:
        if replacement not in self._sites:
            self._sites[replacement] = sites_of(replacement.model, self._runtime)
        return self._sites[replacement]

    def _place(self, site: Site, schema: Schema) -> Placement:
        if site.node.op == "Constant":
            return Placement.EXPANDED
        return place_alone(replace(site.node, schema=schema, placement=None), self._runtime, self._opset)

    def _faults_met(self, site: Site, schema: Schema, placement: Placement) -> dict[tuple[str, str], Fault]:
        """The keys are the provider and the fault's case, without its version."""
        provider = {Placement.GPU: self._runtime.provider, Placement.CPU: CPU}.get(placement)
        # A session has kernels that round rightly, so it need not put up with a wrong last digit.
        faults = self._faults[provider].met_by(site.facts, schema, bool(self._kernels)) if provider else ()
        return {(str(provider), fault.case.family): fault for fault in faults}


def _is_odd(site: Site) -> bool:
    """Whether a node of a replacement is invalid, or has a type that is not known."""
    return site.node.placement in (Placement.NONE, Placement.UNKNOWN)


def of_new_nodes(choices: Sequence[Choice]) -> Iterator[Choice]:
    """Yields the choice of each node that `apply` leaves, in the order of their sites."""
    for choice in choices:
        yield from of_new_nodes(choice.inner) if choice.replacement else [choice]


def apply(graph: onnx.GraphProto, choices: Iterator[Choice], prefixes: Iterator[str]) -> None:
    """Rewrites a graph in place. The choices are in the order of its sites."""
    nodes = []
    for node in graph.node:
        choice = next(choices)
        for subgraph in subgraphs_of(node.attribute):
            apply(subgraph, choices, prefixes)
        if choice.replacement:
            body = onnx.GraphProto()
            body.CopyFrom(choice.replacement.model.graph)
            apply(body, iter(choice.inner), prefixes)
            nodes += _in_place_of(node, body, next(prefixes))
        else:
            _respell(node, choice.respelling)
            nodes.append(node)
    inlining.replace_nodes(graph, nodes)


def _in_place_of(node: onnx.NodeProto, body: onnx.GraphProto, prefix: str) -> list[onnx.NodeProto]:
    inputs, outputs = replacements.argument_names(len(node.input), len(node.output))
    nodes = inlining.inline(onnx.FunctionProto(input=inputs, output=outputs, node=body.node), node, {}, prefix)
    # Between casts the node is still itself, and a profile or a later report should find it by its name.
    if len(same := [one for one in nodes if one.op_type == node.op_type]) == 1:
        same[0].name, same[0].doc_string = node.name, node.doc_string
        same[0].metadata_props.extend(node.metadata_props)
    return nodes


def _respell(node: onnx.NodeProto, respelling: Respelling) -> None:
    strings = dict(respelling.strings)
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name in (*respelling.dropped, *strings):
            del node.attribute[index]
    node.attribute.extend(onnx.helper.make_attribute(name, value) for name, value in strings.items())
    if respelling.drops_omitted:
        for names in (node.input, node.output):
            del names[len(trimmed(names[:])) :]
