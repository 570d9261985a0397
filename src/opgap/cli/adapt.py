"""`opgap adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import FormatOption, as_output, show


def adapt(
    model: Annotated[Path, typer.Argument(help="An .onnx file. It is only read.")],
    output: Annotated[Path, typer.Option("--output", "-o", callback=as_output, help="Write the new model here.")],
    source: options.SourceOption = None,
    provider: options.SourceProvider = None,
    form: FormatOption = "table",
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
) -> None:
    """Write an equivalent standard model that falls into fewer gaps. Exits 0 even if gaps remain."""
    from opgap import api
    from opgap.adapt import report

    result = api.adapt(
        model,
        output,
        source,
        provider=provider,
        flags=options.build_flags(define, undefine),
        options=options.provider_options(option),
    )
    show(form, None, report.document(result) if form == "json" else {}, report.page(result))
