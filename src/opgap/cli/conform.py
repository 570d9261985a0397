"""`opgap conform`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from opgap.cli import options
from opgap.cli.output import FORMAT, OutputOption, progress_bar, say, show, write
from opgap.errors import OpgapError, choose
from opgap.page import count


def conform(
    ops: options.Operators = None,
    target: Annotated[
        str | None,
        typer.Option(
            help="cupy, ort-cuda or ort-cpu, by default the first of these that runs here; "
            "runtime, ort-webgpu, ort-NAME for another installed plugin, or a plugin's library."
        ),
    ] = None,
    option: options.ProviderOption = None,
    python: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The Python of an environment with the ONNX Runtime to test.")
    ] = None,
    names: Annotated[
        list[str] | None, typer.Option("--case", metavar="NAME", help="Only these cases; * and ? match. Repeatable.")
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Only the I-th of N parts of the cases.")] = None,
    seed: Annotated[int, typer.Option(help="Draw other sweeps.")] = 0,
    search: Annotated[int, typer.Option(metavar="ROUNDS", help="Search for longer, with more rounds of sweeps.")] = 0,
    expected_failures: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Names or patterns, one a line, or an earlier JSON report.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier JSON report: show what broke and what was mended.")
    ] = None,
    stored: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Run nothing, and take this JSON report instead.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="fallback|unsupported|disputed", help="Exit 1 on this status too. Repeatable."),
    ] = None,
    save: Annotated[Path, typer.Option(metavar="FOLDER", help="Where each cause is saved.")] = Path("opgap-failures"),
    no_save: Annotated[bool, typer.Option("--no-save", help="Neither shrink nor save failures.")] = False,
    replay: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Run saved cases instead.")] = None,
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", help="Processes; by default one a core, up to 8.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="After this long, a case has hung.")] = 60,
    _kernels: options.Kernels = None,
    form: Annotated[Literal["table", "json", "markdown", "html", "junit"], FORMAT] = "table",
    output: OutputOption = None,
) -> None:
    """Test that a provider runs what it registers, and gets it right. Exits 1 on a failure, or if no case passes."""
    from opgap import conformance
    from opgap.conformance import report, results

    conditions = [choose("--fail-on condition", one, ("fallback", "unsupported", "disputed")) for one in fail_on or ()]
    if stored:
        if any((ops, target, option, python, names, shard, seed, search, replay, expected_failures)):
            raise OpgapError("--report shows a run that is over; it goes with --baseline, --fail-on and --format")
        found = conformance.load(stored)
        found = conformance.compare(conformance.load(baseline), found) if baseline else found
    else:
        with progress_bar() as progress:
            found = conformance.conform(
                ops or (),
                target=target,
                python=python,
                options=options.provider_options(option),
                names=names or (),
                shard=shard,
                seed=seed,
                search=search,
                expected_failures=expected_failures,
                baseline=baseline,
                replay=replay,
                save=None if no_save else save,
                jobs=jobs,
                timeout=timeout,
                progress=progress,
            )
    failing = [*results.FAILURES, *map(results.Status, conditions)]
    if form == "junit":
        write(report.junit(found, failing), output)
    else:
        show(form, output, results.document(found), report.page(found, python), f"Conformance of {found.target}")
    if target is None and not stored and (output or form in ("json", "junit")):
        say(found.notes[0])
    if unrun := found.harness_errors:
        raise OpgapError(f"the run lacks {count(len(unrun), 'case')}, such as {unrun[0].name}: {unrun[0].reason}")
    if found.shows_nothing:
        say(f"opgap: no case passed on {found.target}")
    if found.fails_on(failing):
        raise typer.Exit(1)
