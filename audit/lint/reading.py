"""Rules on what the reader found in the source."""

from collections import defaultdict
from collections.abc import Iterator

from opgap.audit.lint.rule import Defect, Severity, Subject, rule
from opgap.registry import table
from opgap.registry.model import Registration


@rule(Severity.WARNING)
def stale_doc(subject: Subject) -> Iterator[Defect]:
    """An operator's rows in docs/OperatorKernels.md differ from the source. Regenerate the file. The rule is off
    when build flags or options are given, as the file describes the default build, and for rows whose kernels opgap
    may not see.
    """
    provider = subject.provider
    documented = [row for row in subject.checkout.documented if row.provider == provider.name]
    domains = {row.domain for row in documented}  # The file's build may have left out a whole domain.
    if subject.checkout.flags or provider.is_generated or provider is not subject.checkout.provider(provider.name):
        return
    rows: dict[tuple[str, str], tuple[list[Registration], list[Registration]]] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((documented, table.merge(provider.kernels))):
        for kernel in kernels:
            rows[kernel.domain, kernel.op][side].extend([kernel] if kernel.types and kernel.domain in domains else [])
    for (domain, op), (written, actual) in rows.items():
        differing = [row for row in (*written, *actual) if (row in written) != (row in actual)]
        if differing and not any(row.unresolved for row in actual) and not subject.visibility.unseen_rows(domain, op):
            ranges = ", ".join(dict.fromkeys(row.versions for row in differing))
            message = f"OperatorKernels.md and the source disagree on {op} {ranges}"
            yield Defect(domain, op, differing[0].span, message, "rows")


@rule(Severity.ERROR)
def unread(subject: Subject) -> Iterator[Defect]:
    """A whole part of the provider was not read, so the other rules prove nothing there. Complete the checkout; opgap
    does not follow a link to a folder. For a part that your build leaves out, give the build's flag, such as
    -D DISABLE_CONTRIB_OPS.
    """
    for part in subject.visibility.absent:
        yield Defect(None, None, part.span, part.message, part.name)


@rule(Severity.WARNING)
def unresolved(subject: Subject) -> Iterator[Defect]:
    """opgap could not make out a registration or its types, so the other rules may have missed something there."""
    for item in subject.provider.unresolved:
        op = item.op if item.only_types else None  # The operator is part of the fingerprint that baselines hold.
        yield Defect(None, op, item.span, item.message, item.span.file if item.span else "")
