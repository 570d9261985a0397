"""`opgap model`."""

from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import FormatOrPageOption, OutputOption, fail_with, show
from opgap.errors import choose
from opgap.page import count


def model(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="An .onnx file, or a folder of them.")],
    source: options.SourceOption = None,
    provider: options.SourceProvider = None,
    opset: options.Opset = None,
    optimize: Annotated[
        bool, typer.Option(help="Predict a default session, which optimizes the graph, or else the file's own graph.")
    ] = True,
    full: Annotated[bool, typer.Option("--full", help="List every node.")] = False,
    form: FormatOrPageOption = "table",
    output: OutputOption = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="fallback|unknown",
            help="Exit 1 if a node is unknown; with fallback, also if one leaves the GPU or will not load.",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Compare with a real session. It needs the provider and its device.")
    ] = False,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
) -> None:
    """Tell which nodes of a model leave the GPU, why, and what would fix it."""
    from opgap import api
    from opgap.audit import gate
    from opgap.audit.report import models as report

    conditions = [choose("--fail-on condition", one, ("fallback", "unknown")) for one in fail_on or ()]
    flags = options.build_flags(define, undefine)
    result = api.model(
        models,
        source,
        provider=provider,
        opset=opset,
        optimize=optimize,
        verify=verify,
        flags=flags,
        options=options.provider_options(option),
    )
    content = report.page(result, full or form == "html")
    show(form, output, report.document(result) if form == "json" else {}, content, f"Placement of {', '.join(models)}")
    result.require_all()
    failures = [f"--fail-on matched {text}" for text in gate.failing_models(result.models, conditions)]
    for one in result.models:
        if one.verification and (wrong := one.verification.disagreements):
            failures.append(f"a real session disagrees on {count(len(wrong), 'placement')} in {one.path}")
    fail_with(failures)
