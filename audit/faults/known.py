"""Which known faults apply to a source, and which of them would make a node worse than it is today."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

from opgap.audit.effects import Effect, Fallback
from opgap.audit.faults import record
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.faults.record import CaseId, Fault, Run, release_key
from opgap.audit.faults.triggers import may_trigger
from opgap.audit.node_facts import NodeFacts
from opgap.audit.schema_changes import counterparts, listing
from opgap.registry import schemas
from opgap.registry.matching import Node, bind, serves, serving
from opgap.registry.model import CPU, Registration, Registry
from opgap.registry.schemas import Schema

_REASONS_SHOWN = 3
_TODAY = {
    Effect.EXPANDED: "today its function body runs",
    Effect.FAILS: "today its model does not load",
    Effect.UNKNOWN: "today it may run on the CPU",
}


@dataclass(frozen=True)
class Harm:
    """A fault that would make a node worse if the kernel took it."""

    fault: Fault
    schema: Schema
    """The version of the node."""
    types: Mapping[str, str]
    """The node's types, by the constraints of that version."""
    today: str

    def __str__(self) -> str:
        fault = self.fault
        node = f" ({fault.node})" if fault.node else ""
        return (
            f"In {fault.origin}, the kernel {fault.outcome.verb} on `{fault.case.name}`{node}: "
            f"{fault.detail.rstrip('.')}; {self.today}."
        )


class KnownFaults:
    """The faults of one provider's kernels in one source. `evidence` has runs of the user's own build."""

    def __init__(self, registry: Registry, provider: str, evidence: Sequence[Run] = ()) -> None:
        self._registry, self._provider = registry, provider
        is_plugin = provider in registry.plugins
        self._release = record.plugin_release(registry.plugins[provider]) if is_plugin else registry.release
        self._shipped = _runs_for(provider, self._release)
        self._evidence = [run for run in evidence if run.provider == provider]

    def notes(self, safe: Sequence[str]) -> list[str]:
        """What the record cannot say about the operators that are called `safe`."""
        runs = [*self._shipped, *self._evidence]
        if not runs:
            return [
                f"No conformance run of {self._provider} is recorded, so a `safe` verdict cannot rule out a fault "
                "in its kernel. Check one with `opgap conform`."
            ]
        untried = [op for op in safe if not any(op in run.tried for run in runs)]
        return [f"No recorded run tried the {self._provider} kernel of {listing(untried)}."] if untried else []

    def reasons(self, kernels: Sequence[Registration], targets: Sequence[Schema]) -> list[str]:
        """Why registering `kernels` for these versions needs a review. Each reason starts with a version."""
        history = schemas.history(targets[-1].domain, targets[-1].op)
        base = next((schema for schema in reversed(history) if serving(kernels, schema)), None)
        if base is None:
            return []
        by_family: dict[str, Harm] = {}
        for target in targets:
            for harm in self.harms(base, target):
                node = Node(base.domain, base.op, base.version, _renamed(harm.types, target, base))
                if any(serves(kernel, node) is not False for kernel in kernels):
                    by_family.setdefault(harm.fault.case.family, harm)
        return _as_reasons(by_family.values())

    def reasons_for_type(self, schema: Schema, names: Collection[str], tensor: str) -> list[str]:
        """Why giving these constraints a new type needs a review. A kernel's fault is taken to hold for every type."""
        fallback = Fallback(self._registry, schema)
        by_family: dict[str, Harm] = {}
        for fault in self._faults(schema, schema.version):
            types = _types_at(fault, schema) | {name: tensor for name in names if name in schema.constraints}
            outcome, today = self._today(fault, fallback, schema, types)
            if fault.outcome.is_worse_than(outcome):
                by_family.setdefault(fault.case.family, Harm(fault, schema, types, today))
        return _as_reasons(by_family.values())

    def harms(self, kernel: Schema, node: Schema) -> Iterator[Harm]:
        """What gets worse if the kernel for one version of an operator takes the nodes of another, or of the same."""
        fallback = Fallback(self._registry, node)
        for fault in self._faults(kernel, max(kernel.version, node.version)):
            types = _types_at(fault, node)
            if all(one in node.constraints.get(name, {one}) for name, one in types.items()):
                outcome, today = self._today(fault, fallback, node, types)
                if fault.outcome.is_worse_than(outcome):
                    yield Harm(fault, node, types, today)

    def met_by(self, node: NodeFacts, kernel: Schema, to_the_last_digit: bool = False) -> Iterator[Fault]:
        """The faults that a node may meet on the kernel for this version of its operator."""
        own = bind(node.schema, *node.types).types
        triggered = cache(partial(may_trigger, node, self._provider))
        alike = (
            fault
            for fault in self._faults(kernel, kernel.version)
            if triggered(fault.release, fault.outcome)
            and all(own.get(name, one) == one for name, one in _types_at(fault, node.schema).items())
        )
        in_shared_code = (
            fault
            for run in self._shipped
            for fault in run.faults_of(kernel.op)
            if triggered(run.release, fault.outcome, False)
        )
        for fault in chain(alike, in_shared_code):
            if to_the_last_digit or fault.outcome.is_worse_than(Outcome.RIGHT):
                yield fault

    def _today(self, fault: Fault, fallback: Fallback, node: Schema, types: Mapping[str, str]) -> tuple[Outcome, str]:
        """A path that was not seen to fail is taken to be right."""
        box = {
            name: frozenset([types[name]]) if name in types else allowed for name, allowed in node.constraints.items()
        }
        effect = fallback.of_any_node(box)
        if effect is Effect.CPU and self._provider != CPU:
            outcome = fault.on_cpu if fault.on_cpu and fault.on_cpu is not Outcome.REFUSED else Outcome.RIGHT
            return outcome, f"today the CPU {outcome.verb}"
        fails_on_cpu = fault.on_cpu in (Outcome.ERROR, Outcome.CRASH, Outcome.WRONG)
        if effect is Effect.UNKNOWN and fails_on_cpu and not node.has_function:
            return Outcome.REFUSED, "today it fails on the CPU, or does not load"
        return Outcome.REFUSED if effect is Effect.FAILS else Outcome.RIGHT, _TODAY.get(effect, "today it may run")

    def _faults(self, kernel: Schema, last: int) -> Iterator[Fault]:
        """A run shows this kernel at the newest version up to its own, and its successors show what it would become."""
        for run in (*self._evidence, *self._shipped):
            first = max((version for version in run.tried.get(kernel.op, ()) if version <= kernel.version), default=0)
            faults = [one for one in run.faults_of(kernel.op) if first <= one.case.version <= last]
            is_own = any(run is own for own in self._evidence)
            yield from (fault for fault in faults if is_own or not self._is_cleared(fault, kernel))
        for fault in record.labelled().get(self._provider, ()):
            if fault.case.op == kernel.op and fault.case.version <= last and not self._is_cleared(fault, kernel):
                yield fault

    def _is_cleared(self, fault: Fault, kernel: Schema) -> bool:
        return any(
            any(_repeats(case, fault.case, kernel) for case in run.passed if case.op == kernel.op)
            for run in self._evidence
            if not self._is_other_release(run, fault)
        )

    def _is_other_release(self, run: Run, fault: Fault) -> bool:
        """A release that never had the fault passes without telling anything about this source."""
        own = self._release
        if not run.release or not own or release_key(run.release)[:3] == release_key(own)[:3]:
            return False
        runs = _runs_for(self._provider, run.release)
        faults = (one for shipped in runs for one in shipped.faults_of(fault.case.op))
        return bool(runs) and not any(one.case.family == fault.case.family for one in faults)


def _as_reasons(harms: Iterable[Harm]) -> list[str]:
    shown = list(harms)[:_REASONS_SHOWN]
    return [f"{harm.schema.version} would move a valid node onto a known fault. {harm}" for harm in shown]


def _runs_for(provider: str, release: str | None) -> list[Run]:
    """A fault that a later run found with new cases may be older, so it counts where the nearest runs lack those."""
    recorded = record.recorded().get(provider, ())
    runs = [record.shipped_run(provider, one) for one in reversed(nearest(recorded, release))]
    if runs and runs[0].cases_version < record.shipped_run(provider, recorded[-1]).cases_version:
        runs.append(record.with_own_cases_only(provider, recorded[-1]))
    return runs


def nearest(recorded: Sequence[str], release: str | None) -> list[str]:
    """The recorded releases that speak for this one: itself, or else its neighbours.

    All speak for an unknown one, and so for one that is numbered otherwise, as a plugin is beside a wheel.
    """
    if release is None or not (alike := [one for one in recorded if release_key(one)[0] == release_key(release)[0]]):
        return list(recorded)
    recorded, key = alike, release_key(release)
    if same := [one for one in recorded if release_key(one) == key]:
        return same
    before = [one for one in recorded if release_key(one) < key]
    return [*before[-1:], *recorded[len(before) : len(before) + 1]]


def _repeats(passed: CaseId, failed: CaseId, kernel: Schema) -> bool:
    """Whether a case that passed is the one that failed, or its counterpart at a version that the build serves."""
    if passed.family != failed.family or not {one for _, one in failed.types} <= {one for _, one in passed.types}:
        return False
    if failed.is_sweep and failed.version == kernel.version:
        return passed.name == failed.name
    return passed.version >= kernel.version


def _types_at(fault: Fault, schema: Schema) -> dict[str, str]:
    """An older onnx than the recorded one may lack the fault's own version. The nearest below it is taken then."""
    recorded = schemas.schema_at(schema.domain, schema.op, fault.case.version) or schema
    return _renamed(dict(fault.case.types), recorded, schema)


def _renamed(types: Mapping[str, str], old: Schema, new: Schema) -> dict[str, str]:
    """The same node's types, by the constraints of another version."""
    pairs = counterparts(old, new)
    return {after.type: types[before.type] for before, after in reversed(pairs) if before.type in types}
