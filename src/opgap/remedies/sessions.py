"""The remedies that leave the user's file and exporter alone: an option, `adapt`, opgap's session and an upgrade."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import onnx

from opgap.adapt import rewriting
from opgap.audit.faults.record import plugin_release, release_key
from opgap.audit.models.graph import nodes_in
from opgap.audit.models.results import CauseKind, Group
from opgap.audit.models.runtime import KEEP_LAYOUT, Runtime
from opgap.audit.models.stand_in import external_files
from opgap.errors import OpgapError
from opgap.page import code
from opgap.registry import ceiling, shipped, sources
from opgap.registry.matching import bind
from opgap.registry.model import CPU, ONNX, CpuMemory, Registration, Registry, major_and_minor
from opgap.registry.options import alternatives, configure
from opgap.remedies.case import Case, with_commands
from opgap.remedies.trial import Effect, Offer, Outcome, on_registry
from opgap.runtime import closing, cuda
from opgap.runtime.native.operators import claimable
from opgap.runtime.native.signatures import Signature


def set_option(case: Case) -> Iterator[Offer]:
    runtime = case.trial.runtime
    helped: set[Group] = set()
    for setting in dict.fromkeys(one for group in case.groups for one in _settings(group, runtime)):
        key, _, value = setting.partition("=")
        outcome = case.trial.attempt(runtime=on_registry(runtime, configure(runtime.registry, {key: value})))
        if (faults := outcome.faults()).rule_out:
            continue
        command = replace(case.invocation, options={**case.invocation.options, key: value}).model(case.path)
        text = f"Set the provider option {code(setting)}.{faults.warning}"
        remedy = with_commands("option", text, setting, ("To see the result", command))
        for offer in outcome.offers([group for group in case.groups if group not in helped], remedy):
            helped.add(offer.group)
            yield offer


def _settings(group: Group, runtime: Runtime) -> Iterator[str]:
    """Keeping the layout helps the nodes that a change of layout adds, and a model that is too old for one."""
    yield from (setting for setting, _ in alternatives(runtime.registry, runtime.provider, group.cause.op or ""))
    is_layouts = not group.cause.op or any(node.added for node in group.nodes)
    if is_layouts and runtime.changes_layout and any(one.key == KEEP_LAYOUT[0] for one in runtime.registry.options):
        yield "=".join(KEEP_LAYOUT)


def adapt(case: Case) -> Iterator[Offer]:
    if not case.gaps or not (model := _adapted(case)):
        return
    command = case.invocation.adapt(case.path, external_files(case.model))
    remedy = with_commands("adapt", "", command, ("Write an equivalent model that avoids the gap", command))
    offers = list(case.trial.attempt(model).offers(case.gaps, remedy))
    # The command refuses a model that ONNX's checker does, and an excerpt cannot show that.
    if offers and (not case.trial.is_excerpt or rewriting.is_adaptable(case.model)):
        yield from offers


def _adapted(case: Case) -> onnx.ModelProto | None:
    model, runtime = case.trial.specimen.copy(), _as_installed(case.trial.runtime)
    result = rewriting.rewrite(model, runtime) if case.trial.is_excerpt else rewriting.adapt(model, runtime)
    return model if result.changes else None


def _as_installed(runtime: Runtime) -> Runtime:
    """`adapt` and a session know only the source's own ceiling, and choose on the file's own graph."""
    return Runtime(runtime.registry, runtime.provider, ceiling.choose(runtime.registry.opsets, None))


def use_session(case: Case) -> Iterator[Offer]:
    """The session's own choices are predicted as kernels that the provider has gained."""
    runtime = case.trial.runtime
    if not case.gaps or runtime.provider != "cuda" or case.invocation.flags or _is_too_old(runtime.registry):
        return
    model = case.trial.specimen.copy()
    signatures = closing.close(model, _as_installed(runtime), claimable()).signatures
    detached = {one.domain for one in signatures if one.has_own_domain}
    for node in nodes_in(model.graph.node) if detached else ():
        if node.domain in detached:
            node.domain = ""
            del node.input[-1]  # This is the anchor.
    kernels = (*(_as_kernel(one, runtime) for one in signatures), *runtime.registry.kernels)
    joined = on_registry(runtime, replace(runtime.registry, kernels=kernels))
    command = case.invocation.run(case.path)
    text = "In Python, make the session with `opgap.runtime.session`, which closes the gap."
    remedy = with_commands("runtime", text, command, ("To time it on a GPU", command))
    yield from case.trial.attempt(model, joined).offers(case.gaps, remedy)


def _is_too_old(registry: Registry) -> bool:
    """The ceiling dates a source that does not name its release."""
    if registry.release:
        return major_and_minor(registry.release) < cuda.OLDEST_RELEASE
    oldest = next(one for one in shipped.releases() if major_and_minor(one) >= cuda.OLDEST_RELEASE)
    return registry.opsets[ONNX] < shipped.read(oldest).opsets[ONNX]


def _as_kernel(signature: Signature, runtime: Runtime) -> Registration:
    """A claim takes every node of its version. A detached node's operator takes that node's types."""
    kernel = Registration("cuda", ONNX, signature.op, signature.version, None, {}, cpu_memory=CpuMemory())
    schema = runtime.schema(ONNX, signature.op, signature.version)
    if not signature.types or not schema:
        return kernel
    node = bind(schema, *([name and f"tensor({name})" for name in side] for side in signature.types))
    types = {name: frozenset([one]) for name, one in node.types.items()}
    return replace(kernel, types=types, cpu_memory=CpuMemory(signature.host_positions))


def upgrade(case: Case) -> Iterator[Offer]:
    """Offers the first release that solves a cause, and an earlier one in which the model at least loads."""
    runtime = case.trial.runtime
    best = dict.fromkeys(case.gaps, Effect.NONE)
    partial: dict[Group, Offer] = {}
    tried = {_bearing(runtime.registry, runtime, case.gaps)}
    for registry in _later_releases(case):
        if not (waiting := [group for group, effect in best.items() if effect is not Effect.SOLVED]):
            break
        bearing = _bearing(registry, runtime, waiting)
        if bearing in tried:
            continue
        outcome = case.trial.attempt(runtime=on_registry(runtime, registry, ceiling.choose(registry.opsets, None)))
        if outcome.breaks_something or outcome.faults().rule_out:
            continue
        tried.add(bearing)
        for offer in _upgrade_offers(case, outcome, waiting):
            if offer.effect is Effect.SOME:
                partial.setdefault(offer.group, offer)
            elif offer.effect > best[offer.group]:
                best[offer.group] = offer.effect
                yield offer
    yield from (offer for group, offer in partial.items() if not best[group])


def _upgrade_offers(case: Case, outcome: Outcome, groups: list[Group]) -> Iterator[Offer]:
    registry, provider = outcome.runtime.registry, outcome.runtime.provider
    release = shipped.minor(str(registry.release))
    command = replace(case.invocation, source=release, provider=provider, opset=None, flags={}).model(case.path)
    if provider in registry.plugins:
        text = f"Upgrade to onnxruntime {release} with its {provider} plugin {registry.plugins[provider]}."
    else:
        text = f"Upgrade to onnxruntime {release}, the first release that has what these nodes need."
    remedy = with_commands("upgrade", text + outcome.faults().warning, release, ("To see the result", command))
    return outcome.offers(groups, remedy)


def _later_releases(case: Case) -> Iterator[Registry]:
    """A source that does not name its release may be older than any whose ceiling is as high as its own."""
    own, provider = case.trial.runtime.registry, case.trial.runtime.provider
    for release in shipped.releases() if case.gaps else ():
        if own.release and release_key(release) <= release_key(own.release) and provider not in own.plugins:
            continue
        try:
            registry = sources.read(release, list(dict.fromkeys([provider, CPU])), None, case.invocation.options)
        except OpgapError:  # The release lacks the provider, or one of the user's options.
            continue
        if provider in own.plugins and not _has_later_plugin(registry, own, provider):
            continue
        if own.release or registry.opsets[ONNX] >= own.opsets[ONNX]:
            yield registry


def _has_later_plugin(registry: Registry, own: Registry, provider: str) -> bool:
    new, old = (plugin_release(one.plugins.get(provider, "")) for one in (registry, own))
    return new is not None and old is not None and release_key(new) > release_key(old)


def _bearing(registry: Registry, runtime: Runtime, groups: list[Group]) -> Hashable:
    """What of a release bears on these causes. One that has the same as another need not be tried."""
    operators = {(node.domain, node.op) for group in groups for node in group.nodes}
    kernels = (
        one for name in (runtime.provider, CPU) for operator in operators for one in registry.of(name, *operator)
    )
    refuses = any(group.cause.kind in (CauseKind.CEILING, CauseKind.INVALID) for group in groups)
    return frozenset(kernels), refuses and tuple(registry.opsets.values())
