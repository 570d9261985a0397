"""Writes several files of a checkout as one step, whatever becomes of the process.

A folder in the checkout holds each new text, and a record of the texts before and after. The record is written
before the first file is replaced, and removed after the last. While it exists, the checkout may be half patched.
A journal that is found is data like the rest of the checkout, so nothing in it is trusted.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from opgap import outputs, signals
from opgap.errors import OpgapError
from opgap.locks import locked
from opgap.merging import ConflictError, merge
from opgap.tree import ENCODING, read_file

FOLDER = ".opgap-journal"


class EditedFile(NamedTuple):
    """The texts have one character for each byte. `before` is None for a new file."""

    before: str | None
    after: str


class Journal:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.folder = self.root / FOLDER
        self.record = self.folder / "record.json"
        self.commit_mark = self.folder / "committing"
        """This file exists while the write is part of a commit, which only the code that knows git can repair."""

    def write(self, files: Mapping[str, EditedFile]) -> None:
        """Replace the files. `repair` takes that back until `keep` is called."""
        targets = [self._target(path) for path in files]
        for number, (target, (before, after)) in enumerate(zip(targets, files.values(), strict=True)):
            _require_unchanged(target, before)
            self._pending(number).write_bytes(after.encode(ENCODING))
            if before is not None:
                shutil.copymode(target, self._pending(number))
        self._put(self.record, json.dumps(files))
        for number, (target, (before, _)) in enumerate(zip(targets, files.values(), strict=True)):
            _require_unchanged(target, before)
            self._pending(number).replace(target)

    def keep(self) -> None:
        self.record.unlink(missing_ok=True)

    def repair(self, *, finish: bool = False) -> None:
        """Undo an unfinished write around any edits made since. If those are to lines that it wrote, finish it."""
        if not self.record.exists():
            return
        files = self._recorded()
        for forward in (True,) if finish else (False, True):
            try:
                texts = list(self._repaired(files, forward))
            except ConflictError:
                continue
            for number, target, text in texts:
                self._put(target, text)
                # Should this repair be killed too, the next one has to know which files are patched.
                self._put(self._pending(number), None if forward else "")
            self.keep()
            return
        raise OpgapError(
            f"a patch to {self.root} was cut short, and later edits keep it from being undone or finished; "
            f"put these files right, and delete {self.folder}: {', '.join(files)}"
        )

    def _repaired(self, files: Mapping[str, EditedFile], forward: bool) -> Iterator[tuple[int, Path, str | None]]:
        for number, (path, (before, after)) in enumerate(files.items()):
            target = self._target(path)
            now = _text(target)
            is_patched = now == after or (now != before and not self._pending(number).exists())
            if is_patched and not forward:
                yield number, target, merge(after, before, now)
            elif forward and not is_patched:
                yield number, target, merge(before, after, now)

    def _recorded(self) -> dict[str, EditedFile]:
        try:
            files = {path: EditedFile(*texts) for path, texts in json.loads(read_file(self.record)).items()}
            for path, (before, after) in files.items():
                self._target(path)
                (after if before is None else before + after).encode(ENCODING)
        except (AttributeError, OpgapError, RuntimeError, TypeError, ValueError) as error:
            raise OpgapError(f"{self.folder} is not a journal that opgap wrote ({error}); delete it") from error
        return files

    def _target(self, path: str) -> Path:
        target = (self.root / path).resolve()
        if not target.is_relative_to(self.root):
            raise OpgapError(f"{target} is outside the checkout; nothing was written")
        # Git's folder, under any name, and hidden ones such as .venv hold programs that are run without being asked.
        for part in (target, *target.parents):
            if part == self.root:
                break
            if part.name.startswith(".") or (part / "HEAD").is_file():
                raise OpgapError(f"{target} is not among the checkout's sources; nothing was written")
        return target

    def _pending(self, number: int) -> Path:
        """Return the file that holds a new text until it is moved into place."""
        return self.folder / f"{number}.new"

    def _put(self, file: Path, text: str | None) -> None:
        """Replace or delete the file in one step, and never through a link."""
        if text is None:
            file.unlink(missing_ok=True)
            return
        scratch = self.folder / "staged"
        scratch.unlink(missing_ok=True)
        outputs.create(scratch, text.encode(ENCODING))
        if file.exists():
            shutil.copymode(file, scratch)
        scratch.replace(file)


def _repair_files(journal: Journal) -> None:
    if journal.commit_mark.exists():
        raise _unfinished(journal)
    journal.repair()


@contextmanager
def writing(root: Path, repair: Callable[[Journal], None] = _repair_files) -> Iterator[Journal]:
    """Lock the checkout, and yield an empty journal. `repair` gets a killed run's, and this one after an error."""
    journal = Journal(root)

    def clear() -> None:
        if journal.folder.resolve() != journal.folder or journal.folder.is_file():
            raise OpgapError(f"{journal.folder} is not a journal that opgap wrote; delete it")
        if journal.folder.exists():
            repair(journal)
            shutil.rmtree(journal.folder)

    with signals.as_interrupts(), locked(journal.root):
        was_cut_short = os.path.lexists(journal.record)
        clear()
        if was_cut_short:
            logging.getLogger(__name__).warning("Repaired the checkout, where an earlier patch was cut short.")
        try:
            journal.folder.mkdir()
            outputs.create(journal.folder / ".gitignore", b"*\n")
            yield journal
            journal.keep()
            shutil.rmtree(journal.folder)
        finally:
            clear()


def require_whole(root: Path) -> None:
    """Let a run that only reads wait for a write that is under way, and refuse what a killed one left."""
    journal = Journal(root)
    if journal.record.exists():
        with locked(journal.root):
            if journal.record.exists():
                raise _unfinished(journal)


def _unfinished(journal: Journal) -> OpgapError:
    return OpgapError(
        f"{journal.root} is half patched, as `opgap register` or `opgap lint --fix` was killed while it wrote; "
        "run that command again, and it repairs the checkout first"
    )


def _text(file: Path) -> str | None:
    return read_file(file).decode(ENCODING) if file.exists() else None


def _require_unchanged(file: Path, text: str | None) -> None:
    if _text(file) != text:
        raise OpgapError(f"{file} changed while opgap was working; nothing was written")
