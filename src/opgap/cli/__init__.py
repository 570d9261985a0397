"""The `opgap` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from opgap.cli.conform import conform
from opgap.cli.output import say
from opgap.errors import OpgapError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"opgap {version('opgap')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find and close the kernel registration gaps of ONNX Runtime's execution providers."""


app.command()(conform)


def main() -> None:
    try:
        app(prog_name="opgap")
    except (OpgapError, OSError) as error:
        say(f"opgap: {error}")
        sys.exit(2)
