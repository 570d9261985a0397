"""The last remedies, which take a pull request: a patch that `opgap register` writes, or a kernel by hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgap.audit import run
from opgap.audit.gaps import SCHEMAS, Gap, Kind
from opgap.audit.models.cause_gaps import backed_operator, gap_of, missing_types, version_gap
from opgap.audit.models.results import Cause, CauseKind, Group, Placement, Remedy
from opgap.audit.report.common import closing_command, short_types
from opgap.audit.siblings.verdicts import TypeJudge
from opgap.page import command_line
from opgap.registry.matching import serving
from opgap.registry.model import CpuMemory, Registration
from opgap.registry.options import with_kernels
from opgap.remedies.case import Case, with_commands
from opgap.remedies.respelling import older_code_runs
from opgap.remedies.trial import Effect, Offer, Outcome, Trial, on_registry
from opgap.rewrite.changes.base import Change
from opgap.rewrite.changes.versions import VersionChange
from opgap.rewrite.register import would_select

_KERNEL_GAPS = (CauseKind.VERSION, CauseKind.TYPE, CauseKind.OPERATOR)


def pull_request(case: Case) -> Iterator[Offer]:
    """The registrations that are predicted are those which `register` itself plans."""
    runtime = case.trial.runtime
    groups = [group for group in case.groups if group.cause.kind in _KERNEL_GAPS and group.cause.version]
    gaps = {group: version_gap(group.cause, runtime) or backed_operator(group.cause, runtime) for group in groups}
    changes, declined = {}, {}
    if ops := sorted({gap.op for gap in gaps.values() if gap}):
        selection = would_select(
            case.checkout, run.audit(runtime.registry, runtime.ceiling, runtime.provider, SCHEMAS, ops)
        )
        changes = {change.op: change for change in selection.changes}
        declined = {one.op: one.reasons[0] for one in selection.declined}
    for group, gap in gaps.items():
        offer = None
        if gap and gap.op in changes:
            offer = _register(case, group, gap, changes[gap.op])
        elif gap and gap.op in declined:
            text = f"Register the kernel by hand, as `opgap register` declines it: {declined[gap.op]}"
            offer = _by_hand(case, group, text)
        elif group.cause.kind is CauseKind.TYPE:
            offer = _add_types(case, group)
        text = f"It takes a new {runtime.provider} kernel, or a model that avoids such nodes."
        if offer := offer or _by_hand(case, group, text):
            yield offer


def _register(case: Case, group: Group, gap: Gap, change: Change) -> Offer | None:
    provider = case.trial.runtime.provider
    outcome = _with_kernels(case.trial.narrowed(group), change.added, change.removed)
    if not (effect := outcome.effect(group)):
        text = f"It takes more than a registration, as {provider}'s kernel would still not take these nodes."
        return _by_hand(case, group, text)
    command = _command(case, gap)
    if not isinstance(change, VersionChange):
        step = f"Write the missing kernel{_where(case)}, and review it", command
        return Offer(group, effect, with_commands("register", "", command, step))
    if not all(older_code_runs(site, change.base) for site in case.trial.sites_of(group)):
        text = f"It takes work on {provider}'s kernel, as these nodes use what version {change.base.version} lacks."
        return _by_hand(case, group, text)
    faults = outcome.faults(lambda schema: change.base)
    if faults.rule_out:
        return _by_hand(case, group, f"It takes a repaired {provider} kernel, not a registration. {faults.certain}")
    review = [("Review what the version changed", case.invocation.explain(gap.op))] if gap.needs_review else []
    close = f"{'Then close' if review else 'Close'} the gap{_where(case)}", command
    return Offer(group, effect, with_commands("register", faults.warning.strip(), command, *review, close))


def _add_types(case: Case, group: Group) -> Offer | None:
    runtime, cause = case.trial.runtime, group.cause
    gap = gap_of(cause, runtime, Kind.TYPE)
    if not gap or not (types := missing_types(cause, runtime)):
        return None
    source = case.checkout.provider(gap.provider) if case.checkout and gap.provider in case.checkout.folders else None
    judge = TypeJudge(runtime.registry, runtime.ceiling, runtime.provider, source)
    verdicts = [judge.of(gap.domain, gap.op, one) for one in sorted(types)]
    if any(found.blockers for found in verdicts):
        return None
    if not (effect := _with_kernels(case.trial.narrowed(group), _with_types(case.trial, cause)).effect(group)):
        return None
    safe = types if all(found.verdict.safe for found in verdicts) else frozenset()
    command = _command(case, replace(gap, safe_types=safe), types)
    phrase = f"Add {short_types(types)} to the kernel{_where(case)}"
    if not safe:
        phrase += ", and review it" if source else ". The command says so if that takes new device code"
    return Offer(group, effect, with_commands("register", "", command, (phrase, command)))


def _with_types(trial: Trial, cause: Cause) -> list[Registration]:
    """A copy of each kernel of the cause's version, for the types that it lacks."""
    runtime, new = trial.runtime, {name: frozenset([tensor]) for name, tensor in cause.types}
    schema = runtime.schema(str(cause.domain), str(cause.op), cause.version or 0)
    assert schema
    kernels = serving(runtime.registry.of(runtime.provider, schema.domain, schema.op), schema)
    return [replace(one, types={name: new.get(name, types) for name, types in one.types.items()}) for one in kernels]


def _by_hand(case: Case, group: Group, text: str) -> Offer | None:
    """A node that runs as its function body needs no kernel."""
    cause = group.cause
    if group.placement is Placement.EXPANDED or not (cause.domain and cause.op and cause.version):
        return None
    kernel = Registration(case.trial.runtime.provider, cause.domain, cause.op, cause.version, None, {})
    effect = _with_kernels(case.trial.narrowed(group), [kernel]).effect(group)
    return Offer(group, effect, Remedy("kernel", text)) if effect is not Effect.NONE else None


def _with_kernels(trial: Trial, added: Sequence[Registration], removed: Sequence[Registration] = ()) -> Outcome:
    registry, gone = trial.runtime.registry, set(removed)
    # A kernel that is yet to be written is taken to keep nothing in CPU memory.
    knows_memory = any(one.cpu_memory for one in registry.kernels if one.provider == trial.runtime.provider)
    new = [replace(one, cpu_memory=one.cpu_memory or CpuMemory()) if knows_memory else one for one in added]
    kernels = [*(one for one in (*registry.kernels, *registry.inactive) if one not in gone), *new]
    return trial.attempt(runtime=on_registry(trial.runtime, with_kernels(registry, kernels)))


def _command(case: Case, gap: Gap, types: frozenset[str] = frozenset()) -> str:
    runtime = case.trial.runtime
    command = closing_command(runtime.registry, runtime.ceiling, gap, types=types)
    return f"{command} {command_line(case.invocation.settings)}".rstrip()


def _where(case: Case) -> str:
    return "" if case.checkout else ", with a checkout of ONNX Runtime for CHECKOUT"
