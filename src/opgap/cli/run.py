"""`opgap run`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import FormatOption, OutputOption, fail_with, say, show
from opgap.errors import OpgapError


def run(
    model: Annotated[Path, typer.Argument(help="An .onnx file.")],
    inputs: Annotated[
        Path | None, typer.Option(help="An .npz file, or a folder of input_N.pb. The other inputs are made up.")
    ] = None,
    dims: Annotated[
        list[str] | None,
        typer.Option("--dim", metavar="NAME=N", help="The length of a dynamic axis; by default 1. Repeatable."),
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="OP", help="Use opgap's kernel even where the provider has its own. Repeatable."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="Time each session for this long.")] = 2,
    option: options.ProviderOption = None,
    source: Annotated[str | None, typer.Option(help="What lists the wheel's kernels, if it cannot itself.")] = None,
    _kernels: options.Kernels = None,
    form: FormatOption = "table",
    output: OutputOption = None,
) -> None:
    """Run a model on CUDA, as stock and with its gaps closed, and time both. Exits 1 if their outputs differ."""
    from opgap.run import report, runner

    result = runner.run(
        model,
        inputs=inputs,
        dims=dict(map(_dim, dims or [])),
        replace=replace or (),
        options=options.provider_options(option),
        source=source,
        seconds=seconds,
        progress=say,
    )
    show(form, output, report.document(result), report.page(result))
    fail_with(["the outputs differ"] if result.failed else [])


def _dim(given: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=([0-9]{1,12})", given)):
        raise OpgapError(f"--dim takes NAME=N, such as batch=8, not {given!r}")
    return match[1], int(match[2])
