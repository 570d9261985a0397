"""Whether a report fails the run, under `--fail-on`. A gate does not pass on what opgap cannot see."""

from collections.abc import Collection, Iterable, Iterator

from opgap.audit.baselines import Baseline
from opgap.audit.compare import Comparison
from opgap.audit.gaps import SCHEMAS, Gap, Kind
from opgap.audit.models.results import Placement, Prediction
from opgap.audit.run import Audit
from opgap.page import count
from opgap.registry.model import CPU, Registry

GAP_CONDITIONS = ("any", *Kind, "P1", "P2", "P3")
_NAMES_SHOWN = 10


def failing_gaps(gaps: Iterable[Gap], conditions: Collection[str], baseline: Baseline | None = None) -> list[Gap]:
    """The gaps that meet any condition: `any`, a kind, or a priority, which includes those above it."""

    def meets(gap: Gap, condition: str) -> bool:
        if condition.startswith("P"):
            return gap.priority <= condition
        return condition in ("any", gap.kind) or (baseline is not None and baseline.lost(gap))

    return [gap for gap in gaps if gap.is_certain and any(meets(gap, condition) for condition in conditions)]


def blind_spots(audit: Audit, conditions: Collection[str]) -> Iterator[str]:
    """Why the audit cannot show that no gap meets the conditions. No baseline excuses these."""
    if not conditions:
        return
    if audit.ceiling.doubt:
        yield audit.ceiling.doubt
    operators = set(audit.operators)
    if audit.ranking:
        nodes = [node for model in audit.ranking.survey.models for node in model.every_node()]
        operators &= {(node.domain, node.op) for node in nodes}
        if unknown := sum(node.placement is Placement.UNKNOWN for node in nodes):
            yield f"the placement of {count(unknown, 'node')} is unknown"
    providers = [audit.provider]
    if not set(conditions) <= {Kind.VERSION, Kind.OPERATOR}:
        # Type gaps are measured against another provider, and priorities follow from what the CPU has.
        providers += [CPU] if audit.against == SCHEMAS else [audit.against, CPU]
    for provider in dict.fromkeys(providers):
        if provider not in audit.registry.providers:
            yield f"the source has no {provider} provider"
        elif unread := sorted(op for domain, op in operators if _is_unread(audit.registry, provider, domain, op)):
            yield f"unresolved code may hold {provider} kernels of {some_names(unread)}"


def _is_unread(registry: Registry, provider: str, domain: str, op: str) -> bool:
    kernels = registry.of(provider, domain, op)
    return bool(registry.unresolved_for(provider, domain, op)) or any(kernel.unresolved for kernel in kernels)


def some_names(names: Iterable[str]) -> str:
    """The first few, each once."""
    listed = list(dict.fromkeys(names))
    return ", ".join(listed if len(listed) <= _NAMES_SHOWN else [*listed[:_NAMES_SHOWN], "..."])


def failing_losses(comparison: Comparison) -> Iterator[str]:
    """A phrase for the coverage that is lost, and for each reason why more may be."""
    if lost := [one.op for one in comparison.differences if one.change == "lost"]:
        yield f"matched {some_names(lost)}"
    if comparison.unknown:
        yield f"cannot pass: unresolved code may hide a loss in {some_names(one.op for one in comparison.unknown)}"
    if absent := [name for name in comparison.old.providers if name not in comparison.providers]:
        yield f"cannot pass: {comparison.new.source} lacks {some_names(absent)}; name the others with --provider"
    if comparison.ceiling.doubt:
        yield f"cannot pass: {comparison.ceiling.doubt}"


def failing_models(models: Iterable[Prediction], conditions: Collection[str]) -> Iterator[str]:
    """A phrase for each model that meets a condition: `fallback` or `unknown`. An unknown node may be a fallback."""
    for model in models if conditions else ():
        nodes = [
            node
            for node in model.every_node()
            if node.placement is Placement.UNKNOWN or ("fallback" in conditions and node.falls_back)
        ]
        if "fallback" in conditions and not model.loads:
            yield f"{model.path}, which will not load"
        elif nodes:
            yield f"{count(len(nodes), 'node')} of {model.path}"
