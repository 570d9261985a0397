"""Changes to text files: range edits, their diff, and writing all of them or none."""

import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgap.errors import OpgapError
from opgap.tree import ENCODING


@dataclass(frozen=True)
class Edit:
    """Replace the bytes from `start` to `end`. The text's line ends are made those of the file."""

    file: str
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class FileChange:
    """A file's text before and after, one character for each byte. `before` is None for a new file."""

    before: str | None
    after: str


def by_file(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        grouped.setdefault(edit.file, []).append(edit)
    return grouped


def apply(text: str, edits: Iterable[Edit], offset: int = 0) -> str:
    """Equal edits count once; insertions at one place keep their order. `text` starts at `offset` in its file."""
    newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    parts, position = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
        if edit.start - offset < position:
            raise OpgapError(f"two changes to {edit.file} overlap at byte {edit.start}; make them one at a time")
        if max(edit.text, default="") > "\xff":
            raise OpgapError(f"a template wrote text that is not ASCII into {edit.file}, whose encoding is not known")
        parts += [text[position : edit.start - offset], re.sub(r"\r?\n", newline, edit.text)]
        position = edit.end - offset
    return "".join([*parts, text[position:]])


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def line_end(text: str, position: int) -> int:
    """Where the line's text ends, before any carriage return."""
    end = text.find("\n", position)
    return len(text) if end < 0 else end - (text[end - 1 : end] == "\r")


def indentation(text: str, position: int) -> str:
    line = text[line_start(text, position) : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def unified_diff(changes: Mapping[str, FileChange]) -> bytes:
    """A diff that `git apply` takes at the root of the checkout."""
    lines = []
    for path, change in sorted(changes.items()):
        name = os.fsencode(path).decode(ENCODING) + "\t" * (" " in path)
        before, after = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (change.before, change.after))
        for line in difflib.unified_diff(
            before, after, "/dev/null" if change.before is None else f"a/{name}", f"b/{name}"
        ):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines).encode(ENCODING)


def write_all(root: Path, changes: Mapping[str, FileChange]) -> None:
    """Every new text is on disk before the first file is replaced, and an interruption puts the old files back."""
    targets = {(root / path).resolve(): change for path, change in changes.items()}
    for target, change in targets.items():
        if not target.is_relative_to(root.resolve()):
            raise OpgapError(f"{target} is outside the checkout; nothing was written")
        if (target.read_bytes().decode(ENCODING) if target.exists() else None) != change.before:
            raise OpgapError(f"{target} changed while opgap was working; nothing was written")
    with tempfile.TemporaryDirectory(prefix=".opgap-", dir=root) as folder:
        staged = {target: (Path(folder, f"{i}.old"), Path(folder, f"{i}.new")) for i, target in enumerate(targets)}
        for target, (old, new) in staged.items():
            new.write_bytes(targets[target].after.encode(ENCODING))
            if target.exists():
                shutil.copy2(target, old)
                shutil.copymode(target, new)
        try:
            for target, (_, new) in staged.items():
                new.replace(target)
        except BaseException:
            for target, (old, new) in staged.items():
                if not new.exists():
                    old.replace(target) if old.exists() else target.unlink()
            raise
