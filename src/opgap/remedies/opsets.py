"""The remedies that export the model again: at an older or a newer opset, or with an older file format."""

from collections.abc import Hashable, Iterator
from itertools import takewhile

import onnx

from opgap.adapt import inlining
from opgap.adapt.sites import Site
from opgap.audit.models.graph import domain_name
from opgap.audit.models.results import CauseKind, Group, Placement, Remedy
from opgap.registry.matching import Node, serves
from opgap.registry.model import CPU, ONNX
from opgap.registry.schemas import Schema
from opgap.remedies.case import Case
from opgap.remedies.respelling import Spelling, respell, spelling_at
from opgap.remedies.trial import Effect, Offer, Outcome

_OLDEST = 7
"""The runtime does not vouch for older opsets."""


class Exports:
    """The model as it would be at each other opset. Opsets at which it has the same nodes share one prediction."""

    def __init__(self, case: Case) -> None:
        self._case, self._runtime = case, case.trial.runtime
        self._own = case.trial.before.opsets.get(ONNX, 0)
        self._sites = list(filter(_is_standard, case.trial.specimen.sites))
        self._operators = sorted({node.op for node in case.trial.before.every_node() if node.domain == ONNX})
        self._spellings: dict[Hashable, Spelling | None] = {}
        self._outcomes: dict[Hashable, Outcome | None] = {}
        self._newest = min(self._runtime.ceiling.opsets[ONNX], self._runtime.opsets[ONNX])
        self._opsets = range(self._newest, _OLDEST - 1, -1) if self._own and case.gaps else ()
        self.whole: int | None = None
        """Once `offers` has run, this is the newest opset at which the whole model stays on the GPU."""

    def offers(self, case: Case) -> Iterator[Offer]:
        hopeful = (one for one in self._opsets if all(self._may_help(group, one) for group in case.gaps))
        self.whole = next((one for one in hopeful if (outcome := self._at(one)) and outcome.is_clean), None)
        for group in case.gaps:
            opsets = [self.whole] if self.whole else [one for one in self._opsets if self._may_help(group, one)]
            solving = next((one for one in opsets if self._effect(group, one) is Effect.SOLVED), None)
            if opset := solving or next((one for one in opsets if self._effect(group, one) is Effect.LOADS), None):
                yield self._offer(group, opset)

    def _offer(self, group: Group, newest: int) -> Offer:
        """Of a run of newer opsets that all do as well, the first is named, since it asks least of the exporter."""
        effect, outcome = self._effect(group, newest), self._at(newest)
        assert outcome

        def does_as_well(opset: int) -> bool:
            other = self._at(opset)
            return other is not None and (other.effect(group), other.is_clean) == (effect, outcome.is_clean)

        first = min(takewhile(does_as_well, range(newest, max(self._own, _OLDEST - 1), -1)), default=newest)
        text = f"Export at opset {first}"
        if first < newest:
            text += " or later" if newest == self._newest else f" to {newest}"
        if (version := self._ir_version) < self._case.model.ir_version:
            text += f" with IR version {version}"
        if outcome.is_clean:
            text += f", where the whole model {'loads' if self._runtime.provider == CPU else 'stays on the GPU'}"
        faults = (self._at(first) or outcome).faults()
        return Offer(group, effect, Remedy("opset", f"{text}.{faults.warning}", first))

    @property
    def _ir_version(self) -> int:
        return min(self._case.model.ir_version, self._runtime.ceiling.ir_version or self._case.model.ir_version)

    def _effect(self, group: Group, opset: int) -> Effect:
        outcome = self._at(opset)
        return outcome.effect(group) if outcome else Effect.NONE

    def _may_help(self, group: Group, opset: int) -> bool:
        """A quick look at the kernels spares most predictions."""
        cause, is_refused = group.cause, group.placement is Placement.NONE
        if opset == self._own:
            return False
        if any(node.scope and not node.added for node in group.nodes) and self._stops_expanding(opset):
            return True
        if not cause.op:
            return cause.domain == ONNX or cause.kind is CauseKind.LAYOUT
        schema = self._runtime.schema(ONNX, cause.op, opset) if cause.domain == ONNX else None
        if not schema or schema.version == cause.version:
            return False
        if sites := self._case.trial.sites_of(group):
            return all(self._may_run(site, schema, is_refused) for site in sites if site.node.schema)
        # The nodes are those of a function body, or added by the session, so only the cause tells their types.
        node = Node(ONNX, schema.op, schema.version, dict(cause.types))
        kernels = self._runtime.registry.of(self._runtime.provider, ONNX, schema.op)
        return is_refused or any(serves(kernel, node) for kernel in kernels)

    def _stops_expanding(self, opset: int) -> bool:
        """Whether a node that runs as its function body today has another version at the opset."""
        expanded = (node for node in self._case.trial.before.nodes if node.body and node.domain == ONNX)
        targets = ((node, self._runtime.schema(ONNX, node.op, opset)) for node in expanded)
        return any(target and target.version != node.version for node, target in targets)

    def _may_run(self, site: Site, target: Schema, even_on_cpu: bool) -> bool:
        if not (spelling := self._spelling(site, target)):
            return False
        found = self._runtime.match(target, *spelling.types)
        return bool(found.gpu or target.has_function or (even_on_cpu and (found.cpu or found.cpu_as_float)))

    def _spelling(self, site: Site, target: Schema) -> Spelling | None:
        if (key := (site.form, target)) not in self._spellings:
            self._spellings[key] = spelling_at(site, target)
        return self._spellings[key]

    def _at(self, opset: int) -> Outcome | None:
        """Gives None if some node cannot be written at the opset, or would meet a fault that rules it out."""
        schemas = {op: self._runtime.schema(ONNX, op, opset) for op in self._operators}
        if (key := tuple(schemas.values())) not in self._outcomes:
            model = self._export(opset) if self._can_export(opset) else None
            outcome = self._case.trial.attempt(model) if model else None
            self._outcomes[key] = outcome if outcome and not outcome.faults().rule_out else None
        return self._outcomes[key]

    def _can_export(self, opset: int) -> bool:
        """Whether each node has a form at the opset. One on the GPU, in a model that loads, must keep a kernel."""
        trial = self._case.trial
        for site in self._sites:
            if not (target := self._runtime.schema(ONNX, site.node.op, opset)):
                return False
            must_stay = trial.before.loads and trial.placements.get(site.node.output_name) is Placement.GPU
            if target != site.node.schema and not (
                self._may_run(site, target, False) if must_stay else self._spelling(site, target)
            ):
                return False
        return True

    def _export(self, opset: int) -> onnx.ModelProto:
        model, nodes = self._case.trial.specimen.editable()
        prefixes = inlining.unused_prefixes(model)
        for proto, site in nodes:
            target = self._runtime.schema(ONNX, site.node.op, opset) if _is_standard(site) else None
            if target and target != site.node.schema and (spelling := self._spelling(site, target)):
                model.graph.initializer.extend(respell(proto, site, spelling, target, next(prefixes)))
        _import(model, ONNX, opset)
        model.ir_version = self._ir_version
        return model


def _is_standard(site: Site) -> bool:
    return site.node.domain == ONNX and site.node.schema is not None and site.node.op != "Constant"


def _import(model: onnx.ModelProto, domain: str, opset: int) -> None:
    for one in model.opset_import:
        if domain_name(one.domain) == domain:
            one.version = opset


def lower_ceilings(case: Case) -> Iterator[Offer]:
    """The file format and the other domains' opsets are only numbers to the nodes that the source knows."""
    runtime = case.trial.runtime
    for group in case.gaps:
        if group.cause.kind is not CauseKind.CEILING or (domain := group.cause.domain) == ONNX:
            continue
        model = case.trial.specimen.copy()
        if domain:
            _import(model, domain, limit := runtime.opsets[domain])
            remedy = Remedy("ceiling", f"Export with opset {limit} or lower of {domain}.", limit)
        else:
            model.ir_version = runtime.ceiling.ir_version or model.ir_version
            remedy = Remedy("ceiling", f"Save the model with IR version {model.ir_version}.", model.ir_version)
        yield from case.trial.attempt(model).offers([group], remedy)
