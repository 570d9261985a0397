"""Defects in a checkout's registrations."""

from collections.abc import Sequence
from dataclasses import dataclass

from opgap.audit.lint import linkage, ranges, reading
from opgap.audit.lint.rule import Rule, Severity, Subject
from opgap.audit.lint.visibility import Visibility, linked_providers
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import Option
from opgap.registry.options import settings_of
from opgap.spans import Span

RULES = {
    value.name: value
    for module in (linkage, ranges, reading)
    for value in vars(module).values()
    if isinstance(value, Rule)
}


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    provider: str
    domain: str | None
    op: str | None
    span: Span | None
    message: str
    fingerprint: str
    """The same for the same defect in another revision."""


@dataclass(frozen=True)
class Lint:
    checkout: Checkout
    ceiling: Ceiling
    providers: tuple[str, ...]
    findings: tuple[Finding, ...]
    """The most severe first."""
    options: Sequence[Option] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.checkout.ceiling[1], *self.ceiling.notes)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    def errors_since(self, before: "Lint") -> list[Finding]:
        known = {finding.fingerprint for finding in before.errors}
        return [finding for finding in self.errors if finding.fingerprint not in known]


def lint(checkout: Checkout, ceiling: Ceiling, providers: Sequence[str], options: Sequence[Option] = ()) -> Lint:
    """The kernels are those of a session with these `options`, or else of a default one."""
    findings = []
    for name in providers:
        provider = checkout.provider(name)
        provider = provider.in_setting(settings_of(options, name)) if options else provider
        subject = Subject(checkout, provider, ceiling, Visibility(checkout, name))
        for rule in RULES.values():
            for defect in dict.fromkeys(rule.check(subject)):
                fingerprint = "/".join([rule.name, name, defect.domain or "", defect.op or "", defect.key])
                where = name, defect.domain, defect.op, defect.span
                findings.append(
                    Finding(rule.name, defect.severity or rule.severity, *where, defect.message, fingerprint)
                )
    # A lint of every provider must not pass over one in silence.
    for name in linked_providers(checkout) if set(providers) == set(checkout.folders) else ():
        rule, message = reading.unread, "its folder is a link, which opgap does not follow"
        findings.append(Finding(rule.name, rule.severity, name, None, None, None, message, f"{rule.name}/{name}"))
    findings.sort(key=lambda finding: (list(Severity).index(finding.severity), finding.rule, finding.provider))
    return Lint(checkout, ceiling, tuple(providers), tuple(findings), options)
