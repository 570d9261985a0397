"""The tables of docs/faults.md."""

import textwrap
from collections.abc import Sequence

from opgap import page
from opgap.audit.faults import record
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.faults.record import Fault, Run, release_key
from opgap.page import Heading, Table, code

MARK = "<!-- What follows is written from the record. -->\n"
_DETAIL_LENGTH = 70


def updated(text: str, runs: Sequence[Run]) -> str:
    """The page with new tables after its mark."""
    runs = sorted(runs, key=lambda run: (run.provider == "cpu", run.provider, release_key(run.release or "")))
    totals = [[run.provider, run.release or "", run.hardware, *(f"{n:,}" for n in run.totals.values())] for run in runs]
    blocks: list[Heading | Table] = [
        Heading("Recorded runs"),
        Table(["provider", "release", "hardware", *runs[0].totals], totals),
    ]
    for provider in dict.fromkeys(run.provider for run in runs):
        blocks += [Heading(f"Faults of {provider}"), _examples([run for run in runs if run.provider == provider])]
    rows = [
        [provider, fault.case.op, fault.node, f"{fault.outcome.verb}: {fault.detail}", code(fault.case.name)]
        for provider, faults in record.labelled().items()
        for fault in faults
    ]
    blocks += [
        Heading("Read from source, model-labelled"),
        Table(["provider", "operator", "node", "the kernel", "case"], rows),
    ]
    return f"{text.partition(MARK)[0]}{MARK}\n{page.markdown(blocks)}"


def _examples(runs: Sequence[Run]) -> Table:
    """A row for each operator and outcome, with a case of the newest release that has it."""
    examples: dict[tuple[str, Outcome], Fault] = {}
    releases: dict[tuple[str, Outcome], dict[str, None]] = {}
    for run in runs:
        found: dict[tuple[str, Outcome], Fault] = {}
        # A case that the CPU gets right is the clearest example.
        for fault in sorted(run.faults, key=lambda fault: fault.on_cpu is not Outcome.RIGHT):
            found.setdefault((fault.case.op, fault.outcome), fault)
        examples |= found
        for key in found:
            releases.setdefault(key, {})[(run.release or "").rpartition(".")[0]] = None
    rows = [
        [
            fault.case.op,
            fault.outcome,
            "all" if len(releases[key]) == len(runs) else ", ".join(releases[key]),
            code(fault.case.name),
            code(textwrap.shorten(fault.detail, _DETAIL_LENGTH, placeholder=" ...")),
            *([fault.on_cpu or ""] if runs[0].provider != "cpu" else []),
        ]
        for key, fault in sorted(examples.items())
    ]
    return Table(["operator", "outcome", "releases", "a case", "what it shows", "on the CPU"][: len(rows[0])], rows)
