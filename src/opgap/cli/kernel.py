"""`opgap kernel`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from opgap import generated
from opgap.cli.output import progress_bar, say, show
from opgap.page import command_line


def kernel(
    file: Annotated[Path, typer.Argument(help="A device function, named after its operator: kernels/Mish.cuh.")],
    checkout: Annotated[
        Path | None, typer.Argument(help="An ONNX Runtime checkout to make the patch for. It is only read.")
    ] = None,
) -> None:
    """Start your own elementwise kernel; once the file exists, test it, time it and make its patch."""
    from opgap import own_kernel
    from opgap.bench import report as timings
    from opgap.conformance import report, results
    from opgap.rewrite.handover import hand_over

    if not file.exists():
        own_kernel.start(file)
        say(f"Wrote {file}. Put the operator's formula in it, and run this command again.")
        return
    with progress_bar() as progress:
        trial = own_kernel.prove(file, checkout, save=file.parent / "failures", progress=progress)
    evidence, diff, description = (file.with_suffix(suffix) for suffix in (".json", ".diff", ".md"))
    evidence = generated.write(evidence, f"{json.dumps(results.document(trial.conformance), indent=2)}\n".encode())
    pages = [*report.page(trial.conformance), *(timings.page(trial.benchmark) if trial.benchmark else ())]
    show("table", None, {}, pages)
    for stale in (diff, description):
        generated.remove(stale)
    say(f"Wrote the results to {evidence}.")
    for declined in trial.patch.declined if trial.patch else ():
        say(f"Declined {declined.op}: {' '.join(declined.reasons)}")
    if trial.failed:
        say(f"{file} is not ready for a patch.")
        raise typer.Exit(1)
    if not trial.patch:
        say("To make its patch, add an ONNX Runtime checkout to this command.")
    elif not trial.patch.files:
        say(f"{checkout} already has a kernel for every version of {trial.op}, so there is no patch.")
    else:
        (proposal,) = hand_over(trial.patch, evidence=[evidence])
        diff = generated.write(diff, trial.patch.diff())
        description = generated.write(description, proposal.description.encode())
        words = ["opgap", "register", checkout, trial.op, "--kernels", file.parent, "--evidence", evidence]
        say(f"Wrote {diff} and {description}. To commit the patch, or with --pr to open a draft:")
        say(f"  {command_line([*map(str, words), '--accept-review', '--commit'])}")
