"""Turns plans into the changed files of a checkout, and keeps only what reads back as planned."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opgap import edits
from opgap.audit.lint.visibility import Visibility
from opgap.cpp.source import Source, SourceError
from opgap.edits import Edit, FileChange
from opgap.errors import OpgapError
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.conventions import KERNEL_TABLE_FILE
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite import definitions, doc, js_doc, tables, verify
from opgap.rewrite.new_kernels.entries import new_items
from opgap.rewrite.new_kernels.files import file_edits
from opgap.rewrite.new_kernels.plan import NewKernel
from opgap.rewrite.optests import OpTests, optest_edits
from opgap.rewrite.plan import Declined, Plan, ShapeError
from opgap.rewrite.proof import Fault, expansion_faults
from opgap.templates import Templates
from opgap.tree import Tree


@dataclass(frozen=True)
class Patch:
    """A change to a checkout that has been read back and found as planned. Nothing is on disk before `write`."""

    root: Path
    provider: str
    plans: tuple[Plan, ...]
    files: Mapping[str, FileChange]
    declined: tuple[Declined, ...] = ()
    notes: tuple[str, ...] = ()
    tests: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the tests that the patch adds, by operator."""
    _make: Callable[[Sequence[Plan]], "Patch"] | None = field(default=None, repr=False, compare=False)

    def only(self, ops: Collection[str]) -> "Patch":
        """The patch for some of the operators. Ask for it before the checkout changes."""
        assert self._make
        return replace(self._make([plan for plan in self.plans if plan.op in ops]), _make=self._make)

    def diff(self) -> bytes:
        return edits.unified_diff(self.files)

    def write(self) -> None:
        """Change all the files, or none."""
        if self.files:
            edits.write_all(self.root, self.files)


def make_patch(
    checkout: Checkout, provider: str, plans: Sequence[Plan], ceiling: Ceiling, templates: Templates, tests: bool
) -> Patch:
    """A plan that cannot be written, or that reads back differently, is declined; the rest go ahead."""
    declined: list[Declined] = []
    while plans:
        texts, refused = _source_texts(checkout, provider, plans, templates)
        if not refused:
            patched = checkout.patched(texts)
            refused = _misread(verify.checkout_faults(checkout, patched, provider, plans, ceiling), plans)
        if not refused:
            rows, notes = _doc_edits(checkout, patched, provider, plans, ceiling, templates)
            if provider == js_doc.PROVIDER:
                rows += js_doc.row_edits(checkout.tree, patched.tree, (plan.op for plan in plans), templates)
            added = optest_edits(plans, checkout, provider, templates) if tests else OpTests()
            texts |= edited(checkout.tree, [*rows, *added.edits])
            files = changes(checkout.tree, _with_line_ends(checkout, provider, texts))
            notes += added.notes
            return Patch(checkout.root, provider, tuple(plans), files, tuple(declined), tuple(notes), added.names)
        declined += refused
        plans = [plan for plan in plans if all(plan.op != one.op for one in refused)]
    return Patch(checkout.root, provider, (), {}, tuple(declined))


def unwritable(checkout: Checkout, provider: str, plans: Sequence[Plan], templates: Templates) -> list[Declined]:
    """The plans that `make_patch` declines for their shape. Only the files that they change are read again."""
    declined: list[Declined] = []
    while plans:
        try:
            texts, refused = _source_texts(checkout, provider, plans, templates)
            if not refused:
                refused = _misread(expansion_faults(checkout, checkout.patched(texts), provider, plans), plans)
        except OpgapError as error:  # `make_patch` writes none of them then.
            refused = [Declined(plan.op, (f"opgap cannot write the patch: {error}.",), plan.gap.span) for plan in plans]
        if not refused:
            break
        declined += refused
        plans = [plan for plan in plans if all(plan.op != one.op for one in refused)]
    return declined


def edited(tree: Tree, all_edits: Iterable[Edit]) -> dict[str, str]:
    """The new text of each file that has edits."""
    return {path: edits.apply(tree.read(path) or "", own) for path, own in edits.by_file(all_edits).items()}


def changes(tree: Tree, texts: Mapping[str, str]) -> dict[str, FileChange]:
    return {path: FileChange(tree.read(path), text) for path, text in sorted(texts.items()) if text != tree.read(path)}


def _with_line_ends(checkout: Checkout, provider: str, texts: Mapping[str, str]) -> Mapping[str, str]:
    """A new file gets those of the provider's table."""
    table = next((entry.site.source.text for entry in checkout.provider(provider).active(Role.ENTRY)), "")
    if 2 * table.count("\r\n") <= table.count("\n"):
        return texts
    return {path: text if checkout.tree.has(path) else text.replace("\n", "\r\n") for path, text in texts.items()}


def _source_texts(
    checkout: Checkout, name: str, plans: Sequence[Plan], templates: Templates
) -> tuple[dict[str, str], list[Declined]]:
    provider = checkout.provider(name)
    found: list[Edit] = []
    files: list[Edit] = []
    items: list[tables.NewItem] = []
    refused = []
    for plan in plans:
        try:
            if isinstance(plan, NewKernel):
                files += file_edits(plan, provider, checkout.tree, templates)
                items += new_items(plan, provider, templates)
                continue
            own = definitions.definition_edits(plan, provider, templates, plans)
            caps, added = tables.item_edits(plan, provider, templates)
        except (ShapeError, SourceError) as error:
            reason = error.message if isinstance(error, SourceError) else error
            job = "add this kernel" if isinstance(plan, NewKernel) else "edit this registration"
            refused.append(Declined(plan.op, (f"opgap cannot {job}: {reason}.",), error.span))
            continue
        found += [*own, *caps]
        items += added
    if refused:
        return {}, refused
    found = [
        edit
        for path, own in edits.by_file(found).items()
        for edit in definitions.continue_macros(Source(path, checkout.tree.read(path) or ""), own)
    ]
    return edited(checkout.tree, [*found, *files, *tables.placement_edits(items, provider, templates)]), []


def _misread(reading: Iterator[Fault], plans: Sequence[Plan]) -> list[Declined]:
    try:
        faults = list(reading)
    except SourceError as error:
        raise OpgapError(f"the patched source cannot be read back, so nothing was changed: {error}") from error
    refused = [
        Declined(plan.op, tuple(f"Read back, {text}." for text in list(own)[:3]), plan.gap.span)
        for plan in plans
        if (own := dict.fromkeys(text for op, text in faults if op == plan.op))
    ]
    if faults and not refused:
        raise OpgapError(f"nothing was changed, as {faults[0][1]}")
    return refused


def _doc_edits(
    before: Checkout, patched: Checkout, provider: str, plans: Sequence[Plan], ceiling: Ceiling, templates: Templates
) -> tuple[list[Edit], list[str]]:
    documented = {(row.domain, row.op) for row in patched.documented if row.provider == provider}
    documented |= {(kernel.domain, kernel.op) for plan in plans for kernel in plan.added if documented}
    operators = dict.fromkeys((kernel.domain, kernel.op) for plan in plans for kernel in (*plan.kernels, *plan.added))
    visibility = Visibility(before, provider)
    rows = {
        key: doc.row_edit(patched, provider, *key, ceiling, templates, visibility.unseen_rows(*key))
        for key in operators
        if key in documented
    }
    unknown = [op for (_, op), edit in rows.items() if edit is None]
    note = f"Regenerate {KERNEL_TABLE_FILE}: the types of {', '.join(unknown)} in its build are not known."
    return list(filter(None, rows.values())), [note] if unknown else []
