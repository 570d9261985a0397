"""`opgap registry` and `opgap diff`."""

from typing import Annotated, Literal

import typer

from opgap.cli import options
from opgap.cli.output import FormatOption, OutputOption, fail_with, show


def registry(
    source: options.Source = None,
    provider: options.Providers = None,
    form: FormatOption = "table",
    output: OutputOption = None,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
    link_base: options.LinkBase = None,
) -> None:
    """List the registered kernels. The JSON form is a snapshot, which other commands take as a source."""
    from opgap import api
    from opgap.audit.report.common import links_for
    from opgap.audit.report.sources import registry_page
    from opgap.registry import snapshot

    result = api.registry(
        source,
        providers=provider or (),
        flags=options.build_flags(define, undefine),
        options=options.provider_options(option),
    )
    show(form, output, snapshot.document(result), registry_page(result, links_for(result.tree, link_base)))


def diff(
    old: Annotated[str, typer.Argument(help=options.SOURCE_HELP)],
    new: Annotated[str, typer.Argument(help="The source to compare it with.")],
    provider: options.Providers = None,
    opset: options.Opset = None,
    form: FormatOption = "table",
    output: OutputOption = None,
    fail_on: Annotated[
        Literal["lost"] | None, typer.Option(case_sensitive=False, help="Exit 1 if coverage is or may be lost.")
    ] = None,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
) -> None:
    """Show the coverage won and lost between two sources."""
    from opgap import api
    from opgap.audit import gate
    from opgap.audit.report.sources import comparison_document, comparison_page

    result = api.diff(
        old,
        new,
        providers=provider or (),
        opset=opset,
        flags=options.build_flags(define, undefine),
        options=options.provider_options(option),
    )
    show(form, output, comparison_document(result), comparison_page(result))
    if fail_on:
        fail_with([f"--fail-on {text}" for text in gate.failing_losses(result)])
