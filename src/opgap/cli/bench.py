"""This is the command `opgap bench`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import FormatOption, OutputOption, as_output, say, show, write


def bench(
    ops: options.Operators = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SET", help="standard, varied, networks or operators; by default all."),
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
    saved: Annotated[
        Path | None, typer.Option("--from", help="Show a saved JSON report instead of measuring. Needs no GPU.")
    ] = None,
    chart: Annotated[Path | None, typer.Option(callback=as_output, help="Also draw the report as an SVG file.")] = None,
    _kernels: options.Kernels = None,
    form: FormatOption = "table",
    output: OutputOption = None,
) -> None:
    """Time the kernels beside the memory floor and their peers. Exits 1 if one of opgap's results is wrong."""
    from opgap import bench as benchmark
    from opgap.bench import report, workloads
    from opgap.bench.chart import svg
    from opgap.bench.saved import document

    ops, sets, names = ops or [], sets or [], names or []
    if listing:
        selected = workloads.select(ops, sets, names)
        write("".join(f"{workload.set}\t{workload.name}\n" for workload in selected), output)
        return
    start = time.monotonic()

    def progress(message: str) -> None:
        say(f"{time.monotonic() - start:3.0f} s  {message}")

    if saved:
        measured = benchmark.load(saved, ops, sets=sets, names=names, peers=peers or None)
    else:
        measured = benchmark.bench(ops, sets=sets, names=names, peers=peers or None, progress=progress)
    show(form, output, document(measured), report.page(measured))
    if chart:
        write(svg(measured), chart)
    if measured.failed:
        raise typer.Exit(1)
