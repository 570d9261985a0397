"""Edits docs/OperatorKernels.md into what ONNX Runtime's generator would print."""

import re
from collections.abc import Sequence

from opgap.audit.lint.visibility import Visibility
from opgap.edits import Edit, line_end, next_line_start
from opgap.registry import table
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.conventions import KERNEL_TABLE_FILE
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import NHWC, Registration
from opgap.rewrite.changes.base import Change
from opgap.templates import Templates


def row_edits(
    before: Checkout, after: Checkout, provider: str, changes: Sequence[Change], ceiling: Ceiling, templates: Templates
) -> tuple[list[Edit], list[str]]:
    """Return the edits to the changed operators' rows, and a note on those whose rows cannot be known."""
    documented = {(row.domain, row.op) for row in before.documented if row.provider == provider}
    visibility = Visibility(before, provider)
    edits, unknown = [], []
    for change in changes:
        for domain, op in dict.fromkeys((kernel.domain, kernel.op) for kernel in (*change.removed, *change.added)):
            # An old kernel that has no row was left out by the file's own build, and stays out.
            if (domain, op) not in documented and (change.removed or not documented):
                continue
            if edit := row_edit(after, provider, domain, op, ceiling, templates, visibility.unseen_rows(domain, op)):
                edits.append(edit)
            else:
                unknown.append(op)
    note = f"Regenerate {KERNEL_TABLE_FILE}: the types of {', '.join(unknown)} in its build are not known."
    return edits, [note] if unknown else []


def row_edit(
    checkout: Checkout,
    provider: str,
    domain: str,
    op: str,
    ceiling: Ceiling,
    templates: Templates,
    unseen: Sequence[Registration] = (),
) -> Edit | None:
    """Make one operator's rows those of the checkout's source, and keep the `unseen` rows, whose kernels it may hide.

    Return None if the rows cannot be known or placed.
    """
    section = [row for row in checkout.documented if (row.provider, row.domain) == (provider, domain)]
    kernels = [kernel for kernel in checkout.provider(provider).kernels if (kernel.domain, kernel.op) == (domain, op)]
    if not section or checkout.flags or any(kernel.unresolved for kernel in kernels):
        return None
    # One row merges the kernels of a range, so the part of it that is unseen cannot be told from the rest.
    if {row.since for row in unseen} & {kernel.since for kernel in kernels}:
        return None
    text = checkout.tree.read(KERNEL_TABLE_FILE) or ""
    written = [row.span for row in section if row.op == op and row.span]
    parameters = text[written[0].start : written[0].end].split("|")[2] if written else _parameters(domain, op, ceiling)
    if parameters is None:
        return None
    rows = _rows(op, parameters, [row for row in table.merge([*kernels, *unseen]) if row.types], templates)
    if written:
        end = written[-1].end if rows else next_line_start(text, written[-1].end)
        return Edit(KERNEL_TABLE_FILE, written[0].start, end, "\n".join(rows))
    spans = [row.span for row in section if row.op < op and row.span]
    assert section[0].span
    end = spans[-1].end if spans else line_end(text, section[0].span.start - 1)
    return Edit(KERNEL_TABLE_FILE, end, end, "".join(f"\n{row}" for row in rows))


def _rows(op: str, parameters: str, rows: Sequence[Registration], templates: Templates) -> list[str]:
    return [
        templates.render(
            "doc_row.j2",
            op="" if index else op,
            parameters="" if index else parameters,
            since=row.since,
            until=row.until,
            types=[(name, sorted(map(_runtime_spelling, types))) for name, types in sorted(row.types.items())],
        )
        for index, row in enumerate(rows)
    ]


def _runtime_spelling(name: str) -> str:
    return re.sub(r", (\w+)", r",tensor(\1)", name)


def _parameters(domain: str, op: str, ceiling: Ceiling) -> str | None:
    """Return every signature that the operator has had, or None if only the runtime's C++ schemas have them."""
    signatures = {
        "<br> ".join(
            f"*{side}* {p.name}:**{p.type}**" for side, listed in (("in", s.inputs), ("out", s.outputs)) for p in listed
        )
        for s in ([] if domain == NHWC else ceiling.history(domain, op))
    }
    return "<br><br>or<br><br>".join(sorted(signatures)) or None
