"""Turns changes into the edited files of a checkout, and keeps only those changes that read back as they should."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from opgap import edits
from opgap.cpp.source import Source, SourceError
from opgap.edits import Edit
from opgap.errors import OpgapError
from opgap.journal import EditedFile
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite import doc, js_doc, tables, verify
from opgap.rewrite.calls import UneditableError, restore_backslashes
from opgap.rewrite.changes.base import Change, Declined, Selection
from opgap.rewrite.functions.code import CodeEdit
from opgap.rewrite.optests import OpTests, optest_edits
from opgap.templates import Templates

_MISMATCHES_SHOWN = 3
_Check = Callable[[Checkout, Checkout, Checkout, str, Sequence[Change]], Iterable[verify.Mismatch]]


@dataclass(frozen=True)
class Patch:
    """A patch holds changes that have been written and read back. Nothing is on disk before `write`."""

    root: Path
    provider: str
    changes: tuple[Change, ...]
    files: Mapping[str, EditedFile]
    declined: tuple[Declined, ...] = ()
    notes: tuple[str, ...] = ()
    tests: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """This has the names of the added tests, by operator."""
    remarks: tuple[str, ...] = ()
    """These of the notes are about the request and not the patch, so a pull request leaves them out."""
    _make: Callable[[Sequence[Change]], "Patch"] | None = field(default=None, repr=False, compare=False)

    @property
    def plans(self) -> tuple[Change, ...]:
        """The Python interface has the changes under this name."""
        return self.changes

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(change.op for change in self.changes))

    def only(self, ops: Collection[str]) -> "Patch":
        """Return the patch for some of the operators. Ask for it before the checkout is written to."""
        assert self._make
        return replace(self._make([change for change in self.changes if change.op in ops]), _make=self._make)

    def diff(self) -> bytes:
        return edits.unified_diff(self.files)

    def write(self) -> None:
        """Write all the files, or none."""
        if self.files:
            edits.write_all(self.root, self.files)


@dataclass
class Patcher:
    """This makes the patches of one request. It declines a change that cannot be written, or reads back wrong."""

    checkout: Checkout
    provider: str
    ceiling: Ceiling
    templates: Templates
    tests: bool
    _written: dict[tuple[tuple[int, str], ...], Checkout] = field(default_factory=dict)

    def patched(self, selection: Selection) -> Checkout:
        """Return the checkout with its C++ edited, stage by stage. The selection loses the changes that fail."""
        checkout, done = self.checkout, list[Change]()
        for _, changes in groupby(sorted(selection.changes, key=attrgetter("stage")), attrgetter("stage")):
            own = Selection(list(changes))
            if not (patched := self._written.get(_key([*done, *own.changes]))):
                check = partial(verify.all_mismatches, ceiling=self.ceiling)
                patched = _patch_source(own, checkout, self.provider, self.templates, check) or checkout
            done += own.changes
            selection.declined += own.declined
            checkout = self._written[_key(done)] = patched
        selection.changes = sorted(done, key=attrgetter("op"))
        return checkout

    def make(self, changes: Sequence[Change]) -> Patch:
        checkout, provider, templates = self.checkout, self.provider, self.templates
        patched = self.patched(selection := Selection(list(changes)))
        changes = tuple(change.beside(selection.changes) for change in selection.changes)
        declined = tuple(selection.declined)
        if not changes:
            return Patch(checkout.root, provider, (), {}, declined)
        rows, notes = doc.row_edits(checkout, patched, provider, changes, self.ceiling, templates)
        if provider == js_doc.PROVIDER:
            rows += js_doc.row_edits(checkout.tree, patched.tree, (change.op for change in changes), templates)
        added = optest_edits(changes, checkout, provider, templates) if self.tests else OpTests()
        texts = patched.tree.overlay | edits.apply_all(checkout.tree, [*rows, *added.edits])
        # A new file gets the line ends of the provider's table.
        table = next((entry.site.source.text for entry in checkout.provider(provider).active(Role.ENTRY)), "")
        newline = edits.usual_newline(table)
        texts = {path: one if checkout.tree.has(path) else one.replace("\n", newline) for path, one in texts.items()}
        files = edits.edited_files(checkout.tree, texts)
        return Patch(checkout.root, provider, changes, files, declined, (*notes, *added.notes), added.names)


def _key(changes: Iterable[Change]) -> tuple[tuple[int, str], ...]:
    """Within one request, an operator has at most one change in each stage."""
    return tuple(sorted((change.stage, change.op) for change in changes))


def decline_unwritable(selection: Selection, checkout: Checkout, provider: str, templates: Templates) -> None:
    """Decline the changes whose source a `Patcher` could not edit. Only the edited files are read again."""
    try:
        _patch_source(selection, checkout, provider, templates, verify.expansion_mismatches)
    except OpgapError as error:  # A `Patcher` writes none of the changes then.
        for change in selection.changes:
            selection.decline(change.op, change.gap.span, f"opgap cannot write the patch: {error}.")


def _patch_source(
    selection: Selection, checkout: Checkout, provider: str, templates: Templates, check: _Check
) -> Checkout | None:
    """Return the checkout with its C++ edited. Changes that fail are declined, and the others are tried again."""
    selection.changes = [change.fitted(checkout.provider(provider)) for change in selection.changes]
    while changes := selection.changes:
        found: list[Edit | tables.NewItem] = []
        editors: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            try:
                found += (own := list(change.edits(checkout.provider(provider), checkout.tree, templates, changes)))
                for path in {one.file for one in own if isinstance(one, CodeEdit)}:
                    editors[path].append(change)
            except (UneditableError, SourceError) as error:
                reason = f"opgap cannot {change.task}: {error.message}."
                selection.decline(change.op, error.span or change.gap.span, reason)
        if len(selection.changes) < len(changes):
            continue
        patched = checkout.patched(_edited_texts(found, checkout, provider, templates))
        code_edits = [one for one in found if isinstance(one, CodeEdit)]
        coded = checkout.patched(_edited_texts(code_edits, checkout, provider, templates)) if code_edits else checkout
        try:
            mismatches = list(dict.fromkeys(check(checkout, patched, coded, provider, changes)))
        except SourceError as error:
            raise OpgapError(f"the patched source cannot be read back, so nothing was changed: {error}") from error
        if not mismatches:
            return patched
        for change in changes:
            if reasons := [f"Read back, {text}." for op, text in mismatches if op == change.op]:
                selection.decline(change.op, change.gap.span, *reasons[:_MISMATCHES_SHOWN])
        if len(selection.changes) == len(changes):
            # Another operator has changed, through code that it shares with those of its file.
            op, text = mismatches[0]
            paths = {
                kernel.span.file for kernel in checkout.provider(provider).kernels if kernel.op == op and kernel.span
            }
            for change in {change.op: change for path in sorted(paths) for change in editors[path]}.values():
                selection.decline(change.op, change.gap.span, f"Read back, {text}.")
        if len(selection.changes) == len(changes):
            raise OpgapError(f"nothing was changed, as {mismatches[0][1]}")
    return None


def _edited_texts(
    found: Sequence[Edit | tables.NewItem], checkout: Checkout, provider: str, templates: Templates
) -> dict[str, str]:
    """Changes may share a `#define` or a section of a table, so those are laid out once all edits are known."""
    laid_out: list[Edit] = []
    for path, own in edits.by_file(one for one in found if isinstance(one, Edit)).items():
        laid_out += restore_backslashes(Source(path, checkout.tree.read(path) or ""), own)
    items = [one for one in found if isinstance(one, tables.NewItem)]
    laid_out += tables.placement_edits(items, checkout.provider(provider), templates)
    return edits.apply_all(checkout.tree, laid_out)
