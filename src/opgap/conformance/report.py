"""A conformance report as a page, and as JUnit's XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from opgap.audit.report.common import numbers, short_types
from opgap.conformance.causes import wording
from opgap.conformance.causes.grouping import causes_of
from opgap.conformance.folders import replay_command
from opgap.conformance.results import FAILURES, Cause, Change, Comparison, Report, Result, Status
from opgap.page import Cell, Heading, Items, Page, Table, Text, code, count, printable

_Blocks = list[Heading | Items | Table | Cell]

_LINES_SHOWN = 40
_CHANGES = {
    Change.GAINED: "Newly passing",
    Change.MOVED: "With another status",
    Change.LOST: "Lost, since no kernel takes them now",
    Change.NEW: "Failing, and not in the baseline",
    Change.BROKE: "Broken",
}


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
    blocks += _changes(report.comparison) if report.comparison else []
    blocks += _causes(report)
    if saved := [case.saved for case in cases if case.saved]:
        replay = replay_command(str(Path(saved[0]).parent), report.target, python, report.options)
        blocks.append(f"{count(len(saved), 'example')} shrunk and saved. To run them again: {code(replay)}")
    blocks += report.notes
    if report.comparison:
        blocks.append(Text(_against(report.comparison), "bold"))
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


def cause_line(cause: Cause, cases: Mapping[str, Result]) -> list[Cell]:
    """`cases` are the report's, by name."""
    failures = [cases[name] for name in cause.cases if name in cases]
    line: list[Cell] = [Text(f"{cause.title}:", "red"), wording.reach(cause, failures)]
    if expected := sum(one.expected for one in failures):
        line.append(f"Of these, {expected} {'are' if expected > 1 else 'is'} expected.")
    line.append(f"For example, {wording.example(cause)}")
    if doubt := wording.doubt(cause):
        line.append(Text(doubt, "yellow"))
    if cause.example.saved:
        line.append(f"See {code(cause.example.saved)}.")
    return line


def _causes(report: Report) -> _Blocks:
    """A cause is left out if all of its failures are expected."""
    cases = {case.name: case for case in report.cases if case.status in FAILURES}
    unexpected = {name for name, case in cases.items() if not case.expected}
    blocks: _Blocks = []
    causes = [cause for cause in causes_of(report) if not unexpected.isdisjoint(cause.cases)]
    for kind, heading in wording.HEADINGS.items():
        own = [cause for cause in causes if cause.kind is kind]
        title = f"{heading}: {count(len(own), 'cause')} of {count(sum(len(one.cases) for one in own), 'failure')}"
        blocks += _section(title, [cause_line(cause, cases) for cause in own], shown=None)
    return blocks


def _changes(comparison: Comparison) -> _Blocks:
    """What fails is told by its causes, which follow these sections."""
    mended = set(comparison.names(Change.MENDED))
    lines: list[list[Cell]] = []
    for cause in comparison.mended:
        passing = len(mended.intersection(cause.cases))
        share = "every case" if passing == len(cause.cases) else f"{passing} of {len(cause.cases)} cases"
        lines.append([Text(f"{cause.title}:", "green"), f"{share}, as in", wording.example(cause)])
    blocks = _section("Mended", lines, shown=None)
    for change, title in _CHANGES.items():
        by_op = comparison.changes.get(change, {})
        blocks += _section(title, [[f"{op}: {_one_of(names)}"] for op, names in by_op.items() if names], shown=None)
    return blocks


def _against(comparison: Comparison) -> str:
    totals = [f"{len(names)} {change}" for change in Change if (names := comparison.names(change))]
    sweeps = "" if comparison.has_same_sweeps else " The seeds differ, so the sweeps are not compared."
    shared = count(comparison.shared, "case")
    return f"Against {comparison.baseline}, with {shared} in common: {', '.join(totals) or 'nothing changed'}.{sweeps}"


def _reasons(cases: Iterable[Result], status: Status) -> list[list[Cell]]:
    groups = defaultdict(list)
    for case in cases:
        if case.status is status:
            groups[re.sub(r"^\w+-\d+: |; (\d+ of|output|error).*", "", case.reason or "")].append(case.name)
    return [[f"{why}: {_one_of(own)}"] for why, own in groups.items()]


def _one_of(names: Sequence[str]) -> str:
    return code(names[0]) + (f" and {len(names) - 1} more" if len(names) > 1 else "")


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
    """A suite for each cause, the worst first, and then one for the other cases of each operator.

    An expected failure is skipped, and so is any other status than `failing`.
    """
    root = ElementTree.Element("testsuites", name=f"opgap conform {report.target}")
    suites: dict[Cause | str, ElementTree.Element] = {}
    cause_of: dict[str, Cause] = {}
    for cause in causes_of(report):
        suites[cause] = ElementTree.SubElement(root, "testsuite", name=printable(f"{cause.kind}: {cause.title}"))
        cause_of |= dict.fromkeys(cause.cases, cause)
    lost = report.comparison.changes.get(Change.LOST, {}) if report.comparison else {}
    unlisted = {(op, name) for op, names in lost.items() for name in names}

    def add(suite: Cause | str, place: str, name: str) -> ElementTree.Element:
        if suite not in suites:
            suites[suite] = ElementTree.SubElement(root, "testsuite", name=printable(str(suite)))
        place = printable(f"{report.target}.{place}")
        return ElementTree.SubElement(suites[suite], "testcase", classname=place, name=printable(name))

    for case in report.cases:
        own = cause_of.get(case.name) if case.status in FAILURES else None
        test = add(own or case.op, f"{case.op}.v{case.opset}", case.name)
        is_lost = (case.op, case.name) in unlisted
        unlisted.discard((case.op, case.name))
        if case.status is not Status.PASS:
            counts = is_lost or (case.status in failing and not case.expected)
            is_error = case.harness_error or (counts and case.status is Status.CRASH)
            tag = "error" if is_error else "failure" if counts else "skipped"
            message = printable(f"{'expected ' if case.expected else ''}{case.status}: {case.reason}")
            saved = own and own.example.saved
            ElementTree.SubElement(test, tag, message=message).text = printable(f"Saved in {saved}") if saved else None
    for op, name in sorted(unlisted):
        ElementTree.SubElement(add(op, op, name), "failure", message="lost: no kernel lists its types now")
    for group in (root, *suites.values()):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            group.set(name, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return text.decode() + "\n"
