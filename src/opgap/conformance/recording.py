"""Turns conformance reports into the record of known faults. docs/faults.md has the steps.

Usage: python -m opgap.conformance.recording PROJECT [--hardware TEXT REPORT...]
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opgap import outputs, stored
from opgap.audit.faults import manual, record
from opgap.audit.faults.outcomes import Outcome
from opgap.audit.faults.record import CaseId, Fault, Run
from opgap.audit.gaps import COMMON_TYPES
from opgap.conformance.results import CPU_REMARKS, FAILURES, Report, Result, Status, load
from opgap.errors import OpgapError
from opgap.registry.model import wheel_release

_DETAIL_LENGTH, _NODE_LENGTH = 110, 160
_NOT_ALONE = "only after other cases: "


def run_of(report: Report) -> Run:
    """A case that ran as a function body says nothing about a kernel, and is left out."""
    ran = [case for case in report.cases if case.claimed and case.placement == "gpu"]
    tried = defaultdict(set)
    for case in ran:
        tried[case.op].add(case.opset)
    passed = [_id(case) for case in ran if case.status is Status.PASS]
    typings = {(case.op, case.version, case.types) for case in passed}
    origin = f"your run of {report.target if report.plugin is not None else report.runtime or report.target}"
    faults = [_fault(case, origin, typings) for case in ran if case.status in FAILURES or case.outcome]
    # Such a failure may come from stray memory, which is the kernel's fault, so it stays in the record.
    unconfirmed = {name for cause in report.causes if cause.confirmed is False for name in cause.cases}
    faults = [replace(one, detail=_NOT_ALONE + one.detail) if one.case.name in unconfirmed else one for one in faults]
    # Another seed gives a sweep other data under the same name, and a saved case may have been shrunk.
    repeats = [case for case in passed if report.seed == 0 or (report.seed is not None and not case.is_sweep)]
    totals = Counter(case.status for case in report.cases)
    return Run(
        report.provider or report.target.removeprefix("ort-"),
        wheel_release(report.runtime) if report.plugin is None else record.plugin_release(report.plugin),
        {op: tuple(sorted(versions)) for op, versions in sorted(tried.items())},
        _witnesses(faults),
        tuple(repeats),
        totals={status: totals[status] for status in Status},
    )


def _id(case: Result) -> CaseId:
    return CaseId(case.op, case.opset, case.name, tuple(case.types.items()))


def _fault(case: Result, origin: str, passing: set[tuple[str, int, tuple[tuple[str, str], ...]]]) -> Fault:
    """A report of release 0.1.0 says only in a reason how the CPU provider fares."""
    on_cpu = case.on_cpu or (Outcome.ERROR if (case.reason or "").endswith(CPU_REMARKS[Outcome.ERROR]) else None)
    reason = re.sub(r"^error: (Exception during initialization: )?", "", case.public_reason)
    always = (case.op, case.opset, tuple(case.types.items())) not in passing
    node, detail = _cut(case.node or "", _NODE_LENGTH), _cut(reason, _DETAIL_LENGTH)
    return Fault(_id(case), node, case.own_outcome, detail, on_cpu, always, origin)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length].rstrip()}..."


def _witnesses(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    """One case for each way in which a kernel fails at a version and types. The easiest to read come first."""
    first: dict[object, Fault] = {}
    for fault in sorted(faults, key=_readability):
        case = fault.case
        way = re.sub(r"\[[^]]*\]?|-?\d[\d.e+-]*", "", fault.detail)[:60]
        first.setdefault((case.op, case.version, case.types, fault.outcome, fault.on_cpu, way), fault)
    return tuple(first.values())


def _readability(fault: Fault) -> tuple[object, ...]:
    """Common types come before rare ones, and a case that was written for a purpose before a random one."""
    case = fault.case
    rare = sum(name not in COMMON_TYPES for _, name in case.types)
    return case.op, rare, case.is_sweep, not case.name.startswith("edge_"), len(fault.node), case.name


def add(project: Path, reports: Sequence[Path], hardware: str) -> None:
    """Ship these full runs of released wheels, in place of any earlier run of the same provider and release."""
    for file in reports:
        report = load(file)
        run = replace(run_of(report), hardware=hardware)
        if not run.release or report.seed != 0:
            raise OpgapError(f"{file} is not a run of a released onnxruntime or plugin with the default seed")
        if report.harness_errors:
            raise OpgapError(f"{file} lacks cases that the harness could not run")
        target = project / "audit" / "faults" / record.RUNS_FOLDER / f"{run.provider}-{run.release}.json"
        outputs.write(target, stored.one_item_a_line(record.document(run), "faults").encode())


def main() -> None:
    parser = argparse.ArgumentParser(description="Record conformance runs, and write the tables of docs/faults.md.")
    parser.add_argument("project", type=Path, help="the folder of opgap's source")
    parser.add_argument("reports", type=Path, nargs="*", help="JSON reports of `opgap conform`")
    parser.add_argument("--hardware", default="", help="what the runs ran on")
    arguments = parser.parse_intermixed_args()
    try:
        add(arguments.project, arguments.reports, arguments.hardware)
        page = arguments.project / "docs" / "faults.md"
        folder = arguments.project / "audit" / "faults" / record.RUNS_FOLDER
        runs = [record.read_run(file.name, file.read_bytes()) for file in folder.iterdir()]
        outputs.write(page, manual.updated(page.read_text("utf-8"), runs).encode())
    except (OpgapError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
