"""`opgap lint --fix` makes repairs that change no kernel's behaviour, and reads them back like any patch."""

from collections.abc import Callable, Iterator

from opgap.audit.lint import Finding, Lint, lint
from opgap.edits import Edit, apply_all, edited_files, line_end, line_start, next_line_start, write_all
from opgap.errors import OpgapError
from opgap.registry.checkout.mentions import Role
from opgap.rewrite import doc
from opgap.rewrite.tables import item_of
from opgap.templates import Templates


def _regenerate_rows(finding: Finding, found: Lint, templates: Templates) -> Iterator[Edit]:
    assert finding.domain and finding.op
    if edit := doc.row_edit(found.checkout, finding.provider, finding.domain, finding.op, found.ceiling, templates):
        yield edit


def _remove_declaration(finding: Finding, found: Lint, templates: Templates) -> Iterator[Edit]:
    for mention in found.checkout.provider(finding.provider).active(Role.DECLARATION):
        if mention.op != finding.op or mention.span != finding.span or not (item := item_of(mention)).is_alone:
            continue
        text, code = item.source.text, item.source.code
        start, end = line_start(text, item.start), line_end(text, item.stop)
        has_other_code = code[start : item.start].strip() or code[item.stop : end].strip()
        if has_other_code or "/*" in text[start:end] or "*/" in text[start:end]:
            yield Edit(item.source.path, item.start, item.stop, "")
        else:
            yield Edit(item.source.path, start, next_line_start(text, end), "")


_REPAIRS: dict[str, Callable[[Finding, Lint, Templates], Iterator[Edit]]] = {
    "stale-doc": _regenerate_rows,
    "stale-declaration": _remove_declaration,
}


def fix(before: Lint, templates: Templates) -> tuple[list[Finding], Lint]:
    """Write the repairs. Return the findings that they removed, and the lint of the repaired checkout."""
    checkout = before.checkout
    # The findings are sorted by operator, because new rows of the table may go to one place.
    findings = sorted((one for one in before.findings if one.rule in _REPAIRS), key=lambda one: one.op or "")
    repairs = {one: edits for one in findings if (edits := list(_REPAIRS[one.rule](one, before, templates)))}
    if not repairs:
        return [], before
    texts = apply_all(checkout.tree, (edit for edits in repairs.values() for edit in edits))
    after = lint(checkout.patched(texts), before.ceiling, before.providers, before.options)
    added = [finding.message for finding in after.errors_since(before)]
    patched = after.checkout
    moved = [name for name in before.providers if checkout.provider(name).kernels != patched.provider(name).kernels]
    if added or moved:
        raise OpgapError(f"nothing was changed, as the repairs would break {added[0] if added else moved[0]}")
    write_all(checkout.root, edited_files(checkout.tree, texts))
    remaining = {finding.fingerprint for finding in after.findings}
    return [finding for finding in repairs if finding.fingerprint not in remaining], after
