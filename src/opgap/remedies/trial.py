"""Predicts a model again once a remedy is applied, and judges what the remedy did."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import onnx

from opgap.adapt.sites import Site
from opgap.audit.faults.known import Harm
from opgap.audit.faults.triggers import may_trigger
from opgap.audit.models.predict import predict
from opgap.audit.models.results import Group, PlacedNode, Placement, Prediction, Remedy
from opgap.audit.models.runtime import Runtime
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import Registry
from opgap.registry.schemas import Schema
from opgap.remedies.excerpt import Node, Specimen

WHOLE_UP_TO = 400
"""A model with no more nodes than this is tried whole. Of a larger one, only one node of each kind is tried."""

_Operator = tuple[str | None, str | None]


class Effect(IntEnum):
    """What a remedy does for the nodes of one cause, from worst to best."""

    NONE = 0
    SOME = 1
    """It helps only some of the nodes."""
    LOADS = 2
    """They no longer stop the model from loading, and run on the CPU."""
    SOLVED = 3


@dataclass(frozen=True, eq=False)
class Offer:
    group: Group
    effect: Effect
    remedy: Remedy


class _Tally:
    """How many nodes of each operator fall short, in each way."""

    def __init__(self, nodes: Iterable[PlacedNode]) -> None:
        self.refused, self.unknown, self.off_gpu = Counter[_Operator](), Counter[_Operator](), Counter[_Operator]()
        self.excused = Counter[_Operator]()
        """These are on the CPU as shape arithmetic. One becomes a gap, where it is, if its neighbours move away."""
        for node in nodes:
            if node.placement is Placement.CPU_PREFERRED:
                self.excused[node.domain, node.op] += 1
            elif node.placement is Placement.NONE:
                self.refused[node.domain, node.op] += 1
            elif node.falls_back or node.placement is Placement.UNKNOWN:
                self.off_gpu[node.domain, node.op] += 1
                self.unknown[node.domain, node.op] += node.placement is Placement.UNKNOWN


class Trial:
    """A model on which remedies are tried, with its prediction as it stands."""

    def __init__(
        self, specimen: Specimen, runtime: Runtime, before: Prediction | None = None, is_excerpt: bool = False
    ) -> None:
        self.specimen, self.runtime, self.is_excerpt = specimen, runtime, is_excerpt
        self.before = before or predict(specimen.model, runtime)
        self._narrowed: dict[Hashable, Trial] = {}

    @cached_property
    def tally(self) -> _Tally:
        return _Tally(self.before.every_node())

    @cached_property
    def placements(self) -> dict[str, Placement]:
        """The placement of each node, by its first output. The file's own nodes come first, and so prevail."""
        return {node.output: node.placement for node in reversed(self.before.nodes)}

    def own(self, group: Group) -> Group | None:
        """This model's group for the cause of a group of the user's model."""
        return next((one for one in self.before.causes if _key(one) == _key(group)), None)

    def sites_of(self, group: Group) -> list[Site]:
        """The nodes of a cause that the file has. Those of a function body, or that a session adds, have no site."""
        return [self.specimen.sites[index] for index in self._indices(group)]

    def _indices(self, group: Group) -> list[int]:
        own = self.own(group)
        return [self._by_name[_name(node)] for node in (own.nodes if own else ()) if _name(node) in self._by_name]

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], int]:
        return {(node.proto.op_type, node.output_name): index for index, node in enumerate(self.specimen.nodes)}

    def abridged(self, groups: Collection[Group]) -> "Trial":
        """The trial of one node of each kind, or this one if that is small or the excerpt loses a cause."""
        nodes = self.specimen.nodes
        return self._excerpt(nodes, groups) if len(nodes) > WHOLE_UP_TO else self

    def narrowed(self, group: Group) -> "Trial":
        """The trial of a cause's own nodes, which is enough for a remedy that touches no others."""
        if _key(group) not in self._narrowed:
            nodes = [self.specimen.nodes[index] for index in self._indices(group)]
            self._narrowed[_key(group)] = self._excerpt(nodes, [group], may_stop_optimizing=True)
        return self._narrowed[_key(group)]

    def _excerpt(
        self, nodes: Collection[Node], groups: Collection[Group], may_stop_optimizing: bool = False
    ) -> "Trial":
        chosen = self.specimen.one_of_each(nodes, self.placements, WHOLE_UP_TO)
        if not chosen or len(chosen) == len(self.specimen.nodes):
            return self
        excerpt = self.specimen.around(chosen, self.placements)
        # Cut off from its readers, a gap in shape arithmetic costs no copy, and a default session no longer counts it.
        runtimes = [self.runtime, replace(self.runtime, optimizes=False)] if may_stop_optimizing else [self.runtime]
        trials = (Trial(excerpt, runtime, is_excerpt=True) for runtime in runtimes)
        return next((trial for trial in trials if all(map(trial.own, groups))), self)

    def attempt(self, model: onnx.ModelProto | None = None, runtime: Runtime | None = None) -> "Outcome":
        """Predicts another model, or this one on another runtime."""
        runtime = runtime or self.runtime
        return Outcome(self, predict(model or self.specimen.model, runtime), runtime)


def on_registry(runtime: Runtime, registry: Registry, ceiling: Ceiling | None = None) -> Runtime:
    """The same kind of session with other kernels."""
    return Runtime(registry, runtime.provider, ceiling or runtime.ceiling, optimizes=runtime.optimizes)


def _name(node: PlacedNode) -> tuple[str, str]:
    """A node's first output names it in every version of a model. One that a session adds may have the same output."""
    return node.op, node.output


def _key(group: Group) -> Hashable:
    return group.cause, group.placement


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    after: Prediction
    runtime: Runtime

    @cached_property
    def _tally(self) -> _Tally:
        return _Tally(self.after.every_node())

    @property
    def is_clean(self) -> bool:
        """Whether the model loads, and no node falls into a gap or may do so."""
        return self.after.loads and not self._tally.off_gpu

    @cached_property
    def breaks_something(self) -> bool:
        """Whether more nodes of some operator fall short. Nodes that come to load may run on the CPU."""
        old, new = self.trial.tally, self._tally
        if new.refused - old.refused or new.unknown - old.off_gpu - old.excused:
            return True
        if self.trial.before.loads and not self.after.loads:
            return True
        return new.refused.total() == old.refused.total() and bool(new.off_gpu - old.off_gpu - old.excused)

    def effect(self, group: Group) -> Effect:
        own = self.trial.own(group)
        if not own or self.breaks_something:
            return Effect.NONE
        if group.placement is Placement.EXPANDED:
            return Effect.NONE if self._still_expands(own) else Effect.SOLVED
        old, new = self.trial.tally, self._tally
        lasting = sum(len(one.nodes) or 1 for one in self.after.causes if _key(one) == _key(group))
        wanted = Counter[_Operator]((node.domain, node.op) for node in own.nodes)
        # A node that only trades one cause for another is not helped, so nodes are counted by their operators.
        is_refused = group.placement is Placement.NONE
        helped = old.refused - new.refused if is_refused else (old.off_gpu + old.refused) - (new.off_gpu + new.refused)
        if lasting >= (len(own.nodes) or 1) or (wanted and not helped & wanted):
            return Effect.NONE
        if lasting or wanted - helped:
            return Effect.SOME if group.cause.op else Effect.NONE
        left = any(one in wanted or one not in old.refused for one in new.off_gpu - old.off_gpu)
        return Effect.LOADS if is_refused and left else Effect.SOLVED

    def _still_expands(self, own: Group) -> bool:
        names = set(map(_name, own.nodes))
        return any(_name(node) in names and node.placement is Placement.EXPANDED for node in self.after.every_node())

    def faults(self, kernel_version: Callable[[Schema], Schema] = lambda schema: schema) -> "Faults":
        """The known faults that nodes may meet because they now reach the provider's kernels.

        `kernel_version` gives the version whose code runs a node of some version.
        """
        now = {_name(node): node for node in self.after.nodes if node.placement is Placement.GPU}
        found: list[Harm] = []
        rules_out = False
        known: dict[Hashable, list[Harm]] = {}
        for site in self.trial.specimen.sites:
            own, was = site.node, self.trial.placements.get(site.node.output_name)
            placed = now.get((own.op, own.output_name))
            schema = placed and self.runtime.schema(own.domain, own.op, placed.version or 0)
            if was is Placement.GPU or not schema or not own.schema:
                continue
            if (key := (own.schema, own.types)) not in known:
                known[key] = self.runtime.harms(kernel_version(schema), own.schema, *own.types)
            harms = [one for one in known[key] if self._may_meet(site, one)]
            # A function body is right today, so even a rare fault would be a loss.
            rules_out |= bool(harms) and was is Placement.EXPANDED
            found += harms
        return Faults(tuple(found), rules_out)

    def _may_meet(self, site: Site, harm: Harm) -> bool:
        fault = harm.fault
        return fault.always or may_trigger(site.facts, self.runtime.provider, fault.release, fault.outcome)

    def offers(self, groups: Iterable[Group], remedy: Remedy) -> Iterator[Offer]:
        """The remedy, for each of the groups that it helps."""
        for group in groups:
            if effect := self.effect(group):
                yield Offer(group, effect, remedy)


@dataclass(frozen=True)
class Faults:
    harms: tuple[Harm, ...] = ()
    spoils_a_body: bool = False

    @property
    def certain(self) -> Harm | None:
        """A fault for which the kernel failed every case of a node's types."""
        return next((harm for harm in self.harms if harm.fault.always), None)

    @property
    def rule_out(self) -> bool:
        return self.spoils_a_body or bool(self.certain)

    @property
    def warning(self) -> str:
        return f" Mind a known fault. {self.harms[0]}" if self.harms else ""
