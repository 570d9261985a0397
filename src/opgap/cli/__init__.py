"""The `opgap` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from opgap import __version__, signals
from opgap.cli.adapt import adapt
from opgap.cli.audit import audit, explain
from opgap.cli.bench import bench
from opgap.cli.conform import conform
from opgap.cli.kernel import kernel
from opgap.cli.lint import lint
from opgap.cli.model import model
from opgap.cli.output import say
from opgap.cli.register import register
from opgap.cli.run import run
from opgap.cli.sources import diff, registry
from opgap.errors import OpgapError
from opgap.outputs import guarding_inputs

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"opgap {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find and close the kernel registration gaps of ONNX Runtime's execution providers."""


_SUMMARIES: dict[Callable[..., None], str] = {
    audit: "List a provider's gaps. Start here.",
    explain: "Show what each version of an operator changed.",
    model: "Tell which nodes of a model leave the GPU, and why.",
    adapt: "Write an equivalent model that falls into fewer gaps.",
    run: "Time a model as stock and with its gaps closed.",
    lint: "Find defects in a checkout's registrations.",
    register: "Close gaps, as a diff, a commit or a pull request.",
    conform: "Test that a provider runs what it registers, and is right.",
    bench: "Time opgap's kernels beside their peers.",
    kernel: "Start, test, time and ship a kernel of your own.",
    registry: "List the registered kernels, or save a snapshot.",
    diff: "Show the coverage won and lost between two sources.",
}
for _command, _summary in _SUMMARIES.items():
    app.command(short_help=_summary)(_command)


def main() -> None:
    # Reading a checkout makes half a million tokens and no garbage; the default pace spends a fifth of the run on them.
    gc.set_threshold(1_000_000)
    # The collection that Python makes as it exits would walk them all once more.
    atexit.register(gc.freeze)
    with signals.as_interrupts(), guarding_inputs():
        try:
            app(prog_name="opgap")
        except (OpgapError, OSError) as error:
            say(f"opgap: {error}")
            sys.exit(2)
