"""opgap from Python, for the commands that read or patch a source. Unusable input raises OpgapError.

A `source` is a checkout, an OperatorKernels.md, a snapshot, a release such as "1.24" or "1.24.3", "installed", a
plugin's library, or None for the newest shipped release. A `provider` of None is a library's own, and otherwise cuda.
`opset` is a number or "latest". `flags` are a checkout's build flags: a value
defines a macro, and None undefines one. `options` are provider options, such as `{"enableInt64": "1"}`.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from opgap import outputs
from opgap.audit import backing, compare, run
from opgap.audit import explain as explaining
from opgap.audit import lint as linting
from opgap.audit.faults.record import Run
from opgap.audit.gaps import SCHEMAS
from opgap.audit.siblings.verdicts import TypeJudge
from opgap.errors import OpgapError
from opgap.registry import ceiling, sources
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.registry.model import CPU, MissingProviderError, Registry, provider_name, select_providers
from opgap.registry.options import Options, configure, known_to
from opgap.registry.sources import SourceName

# The layers that write, and the kernels, are imported on use, so that a command pays only for what it needs.
if TYPE_CHECKING:
    import onnx

    from opgap.adapt import Adaptation
    from opgap.audit.models.results import PlacedNode, Prediction
    from opgap.audit.models.runtime import Runtime
    from opgap.audit.models.survey import Survey
    from opgap.rewrite.patch import Patch

__all__ = ["OpgapError", "adapt", "audit", "diff", "explain", "fix", "lint", "model", "place", "register", "registry"]

_CUPY = "cupy"
_NO_CPU = "The source has no cpu provider, so what happens to a node, and which types only the CPU has, is unknown."

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One file or several. A folder of models counts as the models under it."""


def registry(
    source: SourceName | Checkout = None,
    *,
    providers: Sequence[str] = (),
    flags: Flags | None = None,
    options: Options | None = None,
) -> Registry:
    """The kernels of `providers`, or of every provider that the source has. "cupy" names opgap's own."""
    names = list(dict.fromkeys(map(provider_name, providers)))
    found = sources.read(source, [name for name in names if name != _CUPY] if names else None, flags, options)
    if _CUPY in names:
        from opgap.kernels.registrations import registrations

        return replace(found, providers=(*found.providers, _CUPY), kernels=(*found.kernels, *registrations()))
    return found


def audit(
    source: SourceName = None,
    *,
    provider: str | None = None,
    against: str = CPU,
    ops: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
    models: Paths = (),
    evidence: Paths = (),
    contrib: bool = False,
) -> run.Audit:
    """The gaps of `provider`. Its types are compared with those of `against`: a provider, or "onnx" for the schemas.

    `ops` may name contrib operators. `contrib` adds every one that the providers have, and compares the types of
    contrib operators with the runtime's own schemas.

    With `models`, the gaps are ranked by the models that they hurt. `evidence` names JSON reports of `opgap conform`
    on a build of the source: what passes there clears a known fault, and what fails there adds one.
    """
    against = provider_name(against)
    runs = _runs(evidence)
    checkout = sources.open_checkout(source, flags)
    others = [] if against in (CPU, SCHEMAS) else [against]
    provider, found = _read_provider(checkout or source, provider, others, flags, options)
    against = SCHEMAS if against == provider else against
    if CPU not in found.providers:
        found = replace(found, notes=(*found.notes, _NO_CPU))
    limit = ceiling.choose(found.opsets, opset, found.notes)
    result = run.audit(found, limit, provider, against, ops, runs, "all" if contrib else "named")
    judge = TypeJudge(found, limit, provider, _source_of(checkout, provider), runs)
    gaps = tuple(judge.judged(gap, is_thorough=bool(ops)) for gap in result.gaps)
    result = replace(result, gaps=gaps, declines=_declines(checkout, found, limit, provider))
    if provider == backing.PROVIDER:
        from opgap.kernels.registrations import registrations

        result = backing.marked(result, registrations(), _writable(provider))
    return run.ranked(result, paths) if (paths := _listed(models)) else result


def _source_of(checkout: Checkout | None, provider: str) -> Provider | None:
    return checkout.provider(provider) if checkout and provider in checkout.folders else None


def _runs(evidence: Paths) -> list[Run]:
    if not (files := _listed(evidence)):
        return []
    from opgap.conformance import load
    from opgap.conformance.recording import run_of

    return [run_of(load(file)) for file in files]


def _declines(checkout: Checkout | None, found: Registry, limit: ceiling.Ceiling, provider: str) -> run.Declines:
    """Trying the edits takes a moment, so it is done only for a report that offers `register`."""

    @cache
    def declines(ops: tuple[str, ...]) -> Mapping[str, str]:
        from opgap.rewrite.register import would_decline

        return would_decline(checkout, run.audit(found, limit, provider, SCHEMAS, ops))

    return declines


def _writable(provider: str) -> dict[str, tuple[int, ...]]:
    if provider != backing.PROVIDER:
        return {}
    from opgap.kernels.catalog import writable_versions

    return writable_versions()


def _read_provider(
    source: SourceName | Checkout,
    provider: str | None,
    others: Sequence[str],
    flags: Flags | None,
    options: Options | None,
) -> tuple[str, Registry]:
    """Returns the provider's short name, and a registry that also has the `others`, and the CPU's if it can."""
    if provider is None and not isinstance(source, Checkout) and sources.library_of(source):
        found = registry(source, flags=flags, options=options)
        select_providers(found.providers, others, found.source)
        return found.providers[0], found
    name = "cuda" if provider is None else provider_name(provider)
    return name, _with_cpu(source, [name, *others], flags, options)


def _with_cpu(
    source: SourceName | Checkout, providers: Sequence[str], flags: Flags | None, options: Options | None
) -> Registry:
    """These providers, and the CPU's if the source has it."""
    try:
        return registry(source, providers=[*providers, CPU], flags=flags, options=options)
    except MissingProviderError:
        return registry(source, providers=providers, flags=flags, options=options)


def _listed(paths: Paths) -> Sequence[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def model(
    models: Paths,
    source: SourceName = None,
    *,
    provider: str | None = None,
    opset: int | str | None = None,
    optimize: bool = True,
    verify: bool = False,
    flags: Flags | None = None,
    options: Options | None = None,
) -> "Survey":
    """Where a default session runs each node of `models`, why, and what would bring it to the GPU.

    Without `optimize`, the session has graph optimization off. A file that cannot be read is listed in `unreadable`,
    and is an error only if no other can be. `verify` also loads each model in a real session, which needs the provider
    and its device.
    """
    from opgap.audit.models import survey
    from opgap.audit.models import verify as verifying

    library = sources.library_of(source)
    # No source tells of CUDA's options, so those are for the session alone.
    is_cuda = not library and provider_name(provider or "cuda") == "cuda"
    runtime, advisor = _runtime(source, provider, opset, flags, None if verify and is_cuda else options, optimize)
    if not verify:
        return survey.survey(_listed(models), runtime, advisor=advisor)
    from opgap.conformance import placement

    target = str(library or f"ort-{runtime.provider}")
    observe = partial(placement.observe, target=target, options=options, optimize=optimize)
    return survey.survey(_listed(models), runtime, partial(verifying.verify, observe), advisor)


def adapt(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    source: SourceName = None,
    *,
    provider: str | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> "Adaptation":
    """Write to `output` a standard model that gives the same results, and falls into fewer of the provider's gaps."""
    from opgap.adapt import adapt_file
    from opgap.audit.models import files

    with outputs.guarding_inputs():
        outputs.note_input(Path(model))
        runtime, advisor = _runtime(source, provider, None, flags, options, optimize=False)
        result = adapt_file(Path(model), Path(output), runtime)
        after = advisor(result.model, result.after, is_adapted=True)
        before = advisor(files.read(Path(model)) if result.changes else result.model, result.before)
    return replace(result, before=before, after=after)


def _runtime(
    source: SourceName,
    provider: str | None,
    opset: int | str | None,
    flags: Flags | None,
    options: Options | None,
    optimize: bool,
) -> tuple["Runtime", Callable[..., "Prediction"]]:
    """Returns the runtime, and the function that gives a model's prediction on it its remedies."""
    from opgap.audit.models.runtime import Runtime

    checkout = sources.open_checkout(source, flags)
    name, found = _read_provider(checkout or source, provider, [], flags, options)
    runtime = Runtime(found, name, ceiling.choose(found.opsets, opset), _writable(name), optimize)

    def advisor(proto: "onnx.ModelProto", prediction: "Prediction", is_adapted: bool = False) -> "Prediction":
        if not any(group.calls_for_advice for group in prediction.causes):
            return prediction
        from opgap.remedies import Invocation, advise

        spelled = None if source is None else os.fspath(source)
        invocation = Invocation(spelled, provider and name, opset, flags or {}, options or {}, optimize)
        return advise(proto, prediction, runtime, invocation, checkout, is_adapted)

    return runtime, advisor


def place(proto: "onnx.ModelProto", found: Registry, *, provider: str = "cuda") -> tuple["PlacedNode", ...]:
    """The nodes that `model` gives without `optimize`, for a model in memory. `found` is a result of `registry`."""
    from opgap.audit.models import predict

    (provider,) = select_providers(found.providers, [provider_name(provider)], found.source)
    return predict.place(proto, found, provider)


def explain(
    op: str,
    source: SourceName = None,
    *,
    provider: str | None = None,
    against: str = CPU,
    opset: int | str | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
    evidence: Paths = (),
) -> explaining.Explanation:
    """What each schema version of `op` changed, who serves it, and the gaps of `provider`."""
    found = audit(
        source,
        provider=provider,
        against=against,
        ops=[op],
        opset=opset,
        flags=flags,
        options=options,
        evidence=evidence,
    )
    return explaining.explain(found)


def lint(
    checkout: str | os.PathLike[str],
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> linting.Lint:
    """The defects in the registrations of `providers`, or of every provider that is read from source."""
    opened = Checkout(Path(checkout), flags)
    names = select_providers(list(opened.folders), list(map(provider_name, providers)) or None, os.fspath(checkout))
    known = configure(opened.registry(names), options).options if options else ()
    return linting.lint(opened, ceiling.choose(opened.ceiling[0], opset), names, known)


def fix(
    checkout: str | os.PathLike[str],
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    templates: str | os.PathLike[str] | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> tuple[list[linting.Finding], linting.Lint]:
    """Repair on disk the mechanical findings of `lint`. Returns those repaired, and the lint of what remains."""
    from opgap.rewrite import fix as fixing
    from opgap.rewrite.handover.recovery import recover
    from opgap.templates import Templates

    recover(Path(checkout))
    return fixing.fix(
        lint(checkout, providers=providers, opset=opset, flags=flags, options=options), Templates(templates)
    )


def diff(
    old: SourceName,
    new: SourceName,
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
) -> compare.Comparison:
    """The coverage won and lost from `old` to `new`, up to the higher of their ceilings."""
    before, after = (
        registry(source, providers=providers, flags=flags if sources.is_checkout(source) else None)
        for source in (old, new)
    )
    if options:
        # An option may be newer than the old source, so it is an error only if neither source knows it.
        in_old, in_new = known_to(before, options), known_to(after, options)
        before = configure(before, in_old)
        after = configure(after, {key: value for key, value in options.items() if key in in_new or key not in in_old})
    if not set(before.providers) & set(after.providers):
        raise OpgapError(f"{before.source} and {after.source} have no provider in common")
    opsets = {domain: max(version, after.opsets[domain]) for domain, version in before.opsets.items()}
    return compare.compare(before, after, ceiling.choose(opsets, opset))


def register(
    checkout: str | os.PathLike[str],
    ops: Sequence[str] = (),
    *,
    provider: str = "cuda",
    opset: int | str | None = None,
    accept_review: bool = False,
    tests: bool = True,
    templates: str | os.PathLike[str] | None = None,
    flags: Flags | None = None,
    options: Options | None = None,
    for_models: Paths = (),
    scaffold: bool = False,
    evidence: Paths = (),
    repair: bool = True,
    types: Sequence[str] = (),
) -> "Patch":
    """The change that closes the version gaps of `ops`, or those that `for_models` fall into, or else every one.

    With `accept_review`, a missing operator among `ops` or in those models gets a whole CUDA kernel if opgap has its
    device code. With `scaffold`, any other gets a skeleton. `evidence` is as for `audit`. With `types`, such as
    "bfloat16" or "all", the operators get those types instead. `Patch.write` puts the change on disk.

    What a killed run left in the checkout is repaired first. Without `repair`, a half-patched checkout is an error.
    """
    from opgap.rewrite import register as registering
    from opgap.rewrite.handover.costs import is_model_run
    from opgap.rewrite.handover.recovery import recover
    from opgap.templates import Templates

    if repair:
        recover(Path(checkout))
    request = registering.Request(
        provider_name(provider),
        ops,
        opset,
        accept_review,
        tests,
        Templates(templates),
        flags,
        _listed(for_models),
        scaffold,
        _runs([file for file in _listed(evidence) if not is_model_run(file)]),
        options,
        [types] if isinstance(types, str) else types,
    )
    return registering.register(Path(checkout), request)
