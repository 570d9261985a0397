"""The lint report, and its SARIF 2.1.0 form for code scanning."""

from collections.abc import Collection, Sequence

from opgap import __version__, stored
from opgap.audit.lint import RULES, Finding, Lint
from opgap.audit.lint.rule import Severity
from opgap.audit.report.common import Links, file_uri
from opgap.page import Cell, Heading, Items, Page, Text, count
from opgap.registry import snapshot

_STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "dim"}


def document(lint: Lint, new: Collection[Finding] | None = None) -> dict[str, object]:
    findings = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            "provider": finding.provider,
            "domain": finding.domain,
            "op": finding.op,
            **{"file": None, "line": None} | snapshot.location(finding.span),
            "message": finding.message,
            "fingerprint": finding.fingerprint,
            **({} if new is None else {"new": finding in new}),
        }
        for finding in lint.findings
    ]
    return stored.LINT.document({"providers": lint.providers, "notes": lint.notes, "findings": findings})


def sarif(lint: Lint, new: Collection[Finding] | None = None) -> dict[str, object]:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.doc.partition(". ")[0]},
            "fullDescription": {"text": rule.doc},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": list(RULES).index(finding.rule),
            "level": finding.severity,
            # SARIF reads square brackets in a message as a link.
            "message": {"text": f"{finding.provider}: {finding.message}".replace("[", r"\[").replace("]", r"\]")},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": file_uri(span)},
                        "region": {"startLine": span.line},
                    }
                }
                for span in filter(None, [finding.span])
            ],
            "partialFingerprints": {"opgap/v1": finding.fingerprint},
            **({} if new is None else {"baselineState": "new" if finding in new else "unchanged"}),
        }
        for finding in lint.findings
    ]
    driver = {"name": "opgap", "version": __version__, "rules": rules}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def page(lint: Lint, links: Links, new: Sequence[Finding] | None = None, full: bool = False) -> Page:
    """Notes are only counted unless `full` is set. With a baseline, only the findings in `new` are shown."""
    findings = lint.findings if new is None else new
    blocks: list[Heading | Items | Cell] = []
    for severity, name in dict.fromkeys((finding.severity, finding.rule) for finding in findings):
        found = [finding for finding in findings if (finding.severity, finding.rule) == (severity, name)]
        if full or severity is not Severity.NOTE:
            lines = [[Text(f"{one.provider}:", _STYLES[severity]), one.message, _place(one, links)] for one in found]
            blocks += [Heading(f"{name}: {count(len(found), severity)}"), Items(lines)]
    totals = ", ".join(count(sum(one.severity is severity for one in findings), severity) for severity in Severity)
    scope = f"in {', '.join(lint.providers)}" if new is None else "not in the baseline"
    return [*blocks, *(Text(note, "yellow") for note in lint.notes), f"{totals} {scope}."]


def _place(finding: Finding, links: Links) -> Cell:
    return Text(f"({finding.span})", "dim", links.url(finding.span)) if finding.span else ""


def rules_page() -> Page:
    return [block for rule in RULES.values() for block in (Heading(f"{rule.name} ({rule.severity})"), rule.doc)]
