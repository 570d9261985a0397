"""A conformance report as a page, and as JUnit's XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from opgap.audit.report.common import numbers, short_types
from opgap.conformance.folders import replay_command
from opgap.conformance.results import FAILURES, Report, Result, Status
from opgap.conformance.shrinking import symptom
from opgap.page import Cell, Heading, Items, Page, Table, Text, code, count, printable

_Blocks = list[Heading | Items | Table | Cell]

_LINES_SHOWN = 40


def summary(cases: Iterable[Result]) -> str:
    totals = Counter(case.status for case in cases)
    return ", ".join(f"{totals[status]} {status}" for status in Status if totals[status])


def page(report: Report, python: Path | None = None) -> Page:
    """The longest parts come first, so that a terminal ends on the failures and the totals."""
    cases = report.cases
    failures = [case for case in cases if case.status in FAILURES]
    blocks: _Blocks = [by_version(cases)] if cases else []
    blocks += _section("Unsupported", _reasons(cases, Status.UNSUPPORTED))
    blocks += _section("Disputed", _reasons(cases, Status.DISPUTED))
    blocks += _section("Listed types that no case has", _untested(report))
    blocks += _placement(cases)
    blocks += _section("Expected to fail, but passed", [[code(c.name)] for c in cases if c.expected and not c.reason])
    blocks += _section("Failures", failure_lines(case for case in failures if not case.expected), shown=None)
    if saved := [case.saved for case in cases if case.saved]:
        replay = replay_command(str(Path(saved[0]).parent), report.target, python, report.options)
        blocks.append(f"{count(len(saved), 'failure')} shrunk and saved. To run them again: {code(replay)}")
    blocks += report.notes
    expected = sum(case.expected for case in failures)
    setting = [report.runtime, *([f"plugin {report.plugin}"] if report.plugin else [])]
    setting += [f"{key}={value}" for key, value in report.options.items()]
    title = f"{count(len(cases), 'case')} on {report.target} ({', '.join(setting)}): {summary(cases) or 'none ran'}"
    return [*blocks, Heading(f"{title}; {expected} of the failures are expected" if expected else title)]


def by_version(cases: Sequence[Result]) -> Table:
    """A row for the versions of an operator at which the same types fare alike."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.op, case.opset].append(case)
    alike: dict[tuple[str, frozenset[str], frozenset[str], frozenset[str]], list[Result]] = defaultdict(list)
    for (op, _), own in groups.items():
        alike[op, _types(own, {Status.PASS}), _types(own, {*FAILURES}), _types(own, {Status.FALLBACK})] += own
    statuses = [status for status in Status if any(case.status is status for case in cases)]
    rows: list[list[Cell]] = []
    for (op, passing, failing, elsewhere), own in alike.items():
        totals = Counter(case.status for case in own)
        verdicts = {"passes": passing - failing, "has failures": failing, "falls back": elsewhere}
        types = "; ".join(f"{verb}: {short_types(listed)}" for verb, listed in verdicts.items() if listed)
        counts = (Text(str(totals[one] or ""), "red" if one in FAILURES else "") for one in statuses)
        rows.append([op, numbers(sorted({case.opset for case in own})), *counts, types])
    return Table(["operator", "versions", *statuses, "types"], rows)


def _types(cases: Iterable[Result], statuses: set[Status]) -> frozenset[str]:
    """The types of each case's first constraint."""
    return frozenset(name for case in cases if case.status in statuses for name in [*case.types.values()][:1])


def failure_lines(failures: Iterable[Result]) -> list[list[Cell]]:
    """A line for each failure that was saved or is an edge case, and one for the rest of each kind."""
    kinds = defaultdict(list)
    for case in failures:
        is_named = case.saved or case.name.startswith("edge_")
        kinds[case.op, case.status, symptom(case.reason), is_named and case.name.partition("-v")[0]].append(case)
    lines: list[list[Cell]] = []
    for alike in kinds.values():
        case = min(alike, key=lambda one: (not one.saved, len(one.name), -one.opset))
        lines.append([Text(case.status, "red"), f"{_one_of(case, alike)}:", case.reason or ""])
    return lines


def _reasons(cases: Iterable[Result], status: Status) -> list[list[Cell]]:
    groups = defaultdict(list)
    for case in cases:
        if case.status is status:
            groups[re.sub(r"^\w+-\d+: |; (\d+ of|output|error).*", "", case.reason or "")].append(case)
    return [[f"{why}: {_one_of(own[0], own)}"] for why, own in groups.items()]


def _one_of(case: Result, alike: Sequence[Result]) -> str:
    return code(case.name) + (f" and {len(alike) - 1} more" if len(alike) > 1 else "")


def _untested(report: Report) -> list[list[Cell]]:
    versions = defaultdict(list)
    for item in report.untested:
        versions[item.op, item.constraint, item.types].append(item.opset)
    return [[f"{op} {numbers(at)}: {code(name)} as {short_types(types)}"] for (op, name, types), at in versions.items()]


def _placement(cases: Sequence[Result]) -> _Blocks:
    known = [case for case in cases if case.predicted not in (None, "unknown")]
    if not known:
        return []
    wrong: list[list[Cell]] = [
        [f"{code(case.name)}: predicted {case.predicted}, but it is {case.status}.", case.reason or ""]
        for case in known
        if case.predicted != case.placement and not (case.predicted == "none" and case.status in FAILURES)
    ]
    title = f"The registry predicts the placement of {len(known) - len(wrong)} of {count(len(known), 'case')}"
    return _section(title, wrong) or [title + "."]


def _section(title: str, lines: Sequence[Sequence[Cell]], shown: int | None = _LINES_SHOWN) -> _Blocks:
    if shown is not None and len(lines) > shown:
        lines = [*lines[:shown], [f"{len(lines) - shown} more; the JSON has them all"]]
    return [Heading(title), Items(lines)] if lines else []


def junit(report: Report, failing: Sequence[Status] = FAILURES) -> str:
    """A suite for each operator. An expected failure is skipped, and so is any other status than `failing`."""
    root = ElementTree.Element("testsuites", name=f"opgap conform {report.target}")
    suites: dict[str, ElementTree.Element] = {}
    for case in report.cases:
        if case.op not in suites:
            suites[case.op] = ElementTree.SubElement(root, "testsuite", name=case.op)
        place = f"{report.target}.{case.op}.v{case.opset}"
        test = ElementTree.SubElement(suites[case.op], "testcase", classname=place, name=printable(case.name))
        if case.status is not Status.PASS:
            counts = case.status in failing and not case.expected
            tag = ("error" if case.status is Status.CRASH else "failure") if counts else "skipped"
            message = printable(f"{'expected ' * case.expected}{case.status}: {case.reason}")
            ElementTree.SubElement(test, tag, message=message).text = case.saved and printable(f"Saved in {case.saved}")
    for group in (root, *suites.values()):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            group.set(name, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return text.decode() + "\n"
