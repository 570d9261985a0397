"""`opgap lint`."""

from typing import Annotated, Literal

import typer

from opgap.cli import options
from opgap.cli.output import FORMAT, OutputOption, say, show
from opgap.page import count

_FAILING = {"error": ("error",), "warning": ("error", "warning"), "any": ("error", "warning", "note"), "never": ()}


def _list_rules(wanted: bool) -> None:
    if wanted:
        from opgap.audit.report.lint import rules_page

        show("table", None, {}, rules_page())
        raise typer.Exit


def lint(
    checkout: options.CheckoutPath,
    provider: options.Providers = None,
    opset: options.Opset = None,
    full: Annotated[bool, typer.Option("--full", help="Show the notes too.")] = False,
    fix: Annotated[bool, typer.Option("--fix", help="Repair stale declarations and doc rows first.")] = False,
    form: Annotated[Literal["table", "json", "markdown", "sarif"], FORMAT] = "table",
    output: OutputOption = None,
    baseline: options.Baseline = None,
    fail_on: Annotated[
        Literal["error", "warning", "any", "never"],
        typer.Option(case_sensitive=False, help="Exit 1 from this severity up."),
    ] = "error",
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
    link_base: options.LinkBase = None,
    _rules: Annotated[
        bool, typer.Option("--rules", callback=_list_rules, is_eager=True, help="Describe the rules and exit.")
    ] = False,
) -> None:
    """Find defects in a checkout's registrations."""
    from opgap import api
    from opgap.audit import baselines
    from opgap.audit.report import lint as report
    from opgap.audit.report.common import links_for

    flags = options.build_flags(define, undefine)
    if fix:
        if baseline:
            baselines.new_findings((), baseline)  # A bad baseline must be refused before any file changes.
        fixed, result = api.fix(
            checkout, providers=provider or (), opset=opset, flags=flags, options=options.provider_options(option)
        )
        say("\n".join([*(f"Fixed: {one.message}" for one in fixed), f"Repaired {count(len(fixed), 'finding')}."]))
    else:
        result = api.lint(
            checkout, providers=provider or (), opset=opset, flags=flags, options=options.provider_options(option)
        )
    new = baselines.new_findings(result.findings, baseline) if baseline else None
    if form == "sarif":
        show("json", output, report.sarif(result, new), ())
    else:
        page = report.page(result, links_for(result.checkout.tree, link_base), new, full)
        show(form, output, report.document(result, new), page)
    if any(finding.severity in _FAILING[fail_on] for finding in (result.findings if new is None else new)):
        raise typer.Exit(1)
