"""`opgap bench`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from opgap.cli.output import Format, FormatOption, OutputOption, say, show, write


def bench(
    ops: Annotated[list[str] | None, typer.Argument(metavar="[OP]...", help="Operators; by default all.")] = None,
    sets: Annotated[
        list[str] | None, typer.Option("--set", metavar="SET", help="standard or varied; by default both.")
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="WORDS", help="Only workloads whose name has all these words. Repeatable."),
    ] = None,
    peers: Annotated[
        list[str] | None,
        typer.Option(
            "--peer", metavar="PEER", help="ort, torch, compile, cupy or none; by default all installed. Repeatable."
        ),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print the workloads' names and run nothing.")] = False,
    form: FormatOption = Format.TABLE,
    output: OutputOption = None,
) -> None:
    """Time the kernels beside the memory floor and their peers. Exits 1 if one of opgap's results is wrong."""
    from opgap import bench as benchmark
    from opgap.bench import report, results, workloads

    if listing:
        selected = workloads.select(ops or (), sets or (), names or ())
        write("".join(f"{name}\t{workload.name}\n" for name, workload in selected), output)
        return
    start = time.monotonic()

    def progress(message: str) -> None:
        say(f"{time.monotonic() - start:3.0f} s  {message}")

    measured = benchmark.bench(ops or (), sets=sets or (), names=names or (), peers=peers or None, progress=progress)
    show(form, output, results.document(measured), report.page(measured))
    if measured.failed:
        raise typer.Exit(1)
