"""opgap from Python: one function for each command. Unusable input raises OpgapError.

A `source` is a checkout, an OperatorKernels.md, a snapshot, a shipped release such as "1.32.0", "installed", or
None for the newest shipped release. `opset` is a number or "latest". `flags` are a checkout's build flags: a value
defines a macro, and None undefines one.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opgap.audit import compare, run
from opgap.audit import explain as explaining
from opgap.audit import lint as linting
from opgap.audit.gaps import CPU, SCHEMAS
from opgap.errors import OpgapError
from opgap.registry import ceiling, sources
from opgap.registry.checkout.reader import Checkout, Flags
from opgap.registry.model import MissingProviderError, Registry, provider_name, select_providers
from opgap.registry.sources import SourceName

# The layers that write, and the kernels, are imported on use: they would add a tenth to the time of an audit.
if TYPE_CHECKING:
    from opgap.rewrite.patch import Patch

__all__ = ["OpgapError", "audit", "diff", "explain", "fix", "lint", "register", "registry"]

_CUPY = "cupy"


def registry(source: SourceName = None, *, providers: Sequence[str] = (), flags: Flags | None = None) -> Registry:
    """The kernels of `providers`, or of every provider that the source has. "cupy" names opgap's own."""
    names = list(dict.fromkeys(map(provider_name, providers)))
    found = sources.read(source, [name for name in names if name != _CUPY] if names else None, flags)
    if _CUPY in names:
        from opgap.kernels.registrations import registrations

        return replace(found, providers=(*found.providers, _CUPY), kernels=(*found.kernels, *registrations()))
    return found


def audit(
    source: SourceName = None,
    *,
    provider: str = "cuda",
    against: str = CPU,
    ops: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
) -> run.Audit:
    """The gaps of `provider`. Its types are compared with those of `against`: a provider, or "onnx" for the schemas."""
    provider, against = provider_name(provider), provider_name(against)
    against = SCHEMAS if against == provider else against
    named = [provider, *[against] * (against not in (CPU, SCHEMAS))]
    try:
        found = registry(source, providers=[*named, CPU], flags=flags)
    except MissingProviderError:
        found = registry(source, providers=named, flags=flags)
        note = (
            "The source has no cpu provider, so what happens to a node, and which types only the CPU has, is unknown."
        )
        found = replace(found, notes=(*found.notes, note))
    return run.audit(found, ceiling.choose(found.opsets, opset), provider, against, ops)


def explain(
    op: str,
    source: SourceName = None,
    *,
    provider: str = "cuda",
    against: str = CPU,
    opset: int | str | None = None,
    flags: Flags | None = None,
) -> explaining.Explanation:
    """What each schema version of `op` changed, who serves it, and the gaps of `provider`."""
    return explaining.explain(audit(source, provider=provider, against=against, ops=[op], opset=opset, flags=flags))


def lint(
    checkout: str | os.PathLike[str],
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
) -> linting.Lint:
    """The defects in the registrations of `providers`, or of every provider that is read from source."""
    opened = Checkout(Path(checkout), flags)
    names = select_providers(list(opened.folders), list(map(provider_name, providers)) or None, os.fspath(checkout))
    return linting.lint(opened, ceiling.choose(opened.ceiling[0], opset), names)


def fix(
    checkout: str | os.PathLike[str],
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    templates: str | os.PathLike[str] | None = None,
    flags: Flags | None = None,
) -> tuple[list[linting.Finding], linting.Lint]:
    """Repair on disk the mechanical findings of `lint`. Returns those repaired, and the lint of what remains."""
    from opgap.rewrite import fix as fixing
    from opgap.templates import Templates

    return fixing.fix(lint(checkout, providers=providers, opset=opset, flags=flags), Templates(templates))


def diff(
    old: SourceName,
    new: SourceName,
    *,
    providers: Sequence[str] = (),
    opset: int | str | None = None,
    flags: Flags | None = None,
) -> compare.Comparison:
    """The coverage won and lost from `old` to `new`, up to the higher of their ceilings."""
    before, after = (
        registry(source, providers=providers, flags=flags if source and Path(source).is_dir() else None)
        for source in (old, new)
    )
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
) -> "Patch":
    """The change that closes the version gaps of `ops`, or of every operator. `Patch.write` puts it on disk."""
    from opgap.rewrite import register as registering
    from opgap.templates import Templates

    request = registering.Request(
        provider_name(provider), ops, opset, accept_review, tests, Templates(templates), flags
    )
    return registering.register(Path(checkout), request)
