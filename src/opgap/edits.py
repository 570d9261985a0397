"""Changes to text files: range edits, their diff, and writing all of them or none."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgap.errors import OpgapError
from opgap.journal import Changes, writing
from opgap.merging import lines_of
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
        old = "/dev/null" if change.before is None else _header_name(f"a/{path}")
        before, after = lines_of(change.before or ""), lines_of(change.after)
        for line in difflib.unified_diff(before, after, old, _header_name(f"b/{path}")):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines).encode(ENCODING)


def _header_name(path: str) -> str:
    """As git writes it: in C's quotes if it has a character that would break the line, and with a tab after a space."""
    name = os.fsencode(path).decode(ENCODING)
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda character: f"\\{ord(character[0]):03o}", name)
    if escaped != name:
        return f'"{escaped}"'
    return f"{name}\t" if " " in name else name


def texts_of(changes: Mapping[str, FileChange]) -> Changes:
    return {path: (change.before, change.after) for path, change in changes.items()}


def write_all(root: Path, changes: Mapping[str, FileChange]) -> None:
    """Change every file or none, and none if one is no longer as it was `before`."""
    with writing(root) as journal:
        journal.write(texts_of(changes))
