"""A conformance report as JSON and as a page."""

from collections import Counter
from dataclasses import asdict

from opgap.conformance.runner import Report, Status
from opgap.page import Cell, Heading, Items, Page, Table, Text, count
from opgap.stored import FORMAT_VERSION

_STYLES = {Status.FAIL: "red", Status.CRASH: "red"}


def document(report: Report) -> dict[str, object]:
    return {"format_version": FORMAT_VERSION, "target": report.target, "cases": [asdict(case) for case in report.cases]}


def page(report: Report) -> Page:
    """Totals by operator, then each failure and dispute, then the reasons for what is unsupported."""
    totals = Counter(case.status for case in report.cases)
    by_operator = Counter((case.op, case.status) for case in report.cases)
    summary = ", ".join(f"{totals[status]} {status}" for status in Status if totals[status])
    blocks: list[Heading | Items | Table | Cell] = [
        Heading(f"{count(len(report.cases), 'case')} on {report.target}: {summary}"),
        Table(
            ["operator", *Status],
            [
                [op, *(str(by_operator[op, status]) for status in Status)]
                for op in dict.fromkeys(case.op for case in report.cases)
            ],
        ),
    ]
    failures: list[list[Cell]] = [
        [Text(case.status, _STYLES[case.status]), f"`{case.name}`:", case.reason or ""]
        for case in report.cases
        if case.status in _STYLES
    ]
    if failures:
        blocks += [Heading("Failures"), Items(failures)]
    if disputed := [case for case in report.cases if case.status is Status.DISPUTED]:
        blocks += [Heading("Disputed"), Items([[f"`{case.name}`:", case.reason or ""] for case in disputed])]
    if reasons := Counter(case.reason for case in report.cases if case.status is Status.UNSUPPORTED):
        blocks += [Heading("Unsupported"), Items([[f"{why} ({count(n, 'case')})"] for why, n in reasons.items()])]
    return blocks
