"""Applies range edits to text files, prints their diff, and writes all of them or none."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgap.errors import OpgapError
from opgap.journal import EditedFile, writing
from opgap.merging import lines_of
from opgap.spans import Span
from opgap.tree import ENCODING, Tree


@dataclass(frozen=True)
class Edit:
    """The text replaces the bytes from `start` to `end`, and gets the line ends of the file."""

    file: str
    start: int
    end: int
    text: str

    @classmethod
    def replacing(cls, span: Span, text: str) -> "Edit":
        return cls(span.file, span.start, span.end, text)


def by_file(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        grouped.setdefault(edit.file, []).append(edit)
    return grouped


def apply(text: str, edits: Iterable[Edit], offset: int = 0) -> str:
    """Equal edits count once; insertions at one place keep their order. `text` starts at `offset` in its file."""
    newline = usual_newline(text)
    parts, position = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
        if edit.start - offset < position:
            raise OpgapError(f"two changes to {edit.file} overlap at byte {edit.start}; make them one at a time")
        if max(edit.text, default="") > "\xff":
            raise OpgapError(f"a template wrote text that is not ASCII into {edit.file}, whose encoding is not known")
        parts += [text[position : edit.start - offset], re.sub(r"\r?\n", newline, edit.text)]
        position = edit.end - offset
    return "".join([*parts, text[position:]])


def apply_all(tree: Tree, edits: Iterable[Edit]) -> dict[str, str]:
    """Return the new text of each file that has edits."""
    return {path: apply(tree.read(path) or "", own) for path, own in by_file(edits).items()}


def edited_files(tree: Tree, texts: Mapping[str, str]) -> dict[str, EditedFile]:
    return {path: EditedFile(tree.read(path), text) for path, text in sorted(texts.items()) if text != tree.read(path)}


def usual_newline(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def next_line_start(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def line_end(text: str, position: int) -> int:
    """Return where the line's text ends, before any carriage return."""
    end = text.find("\n", position)
    if end < 0:
        return len(text)
    return end - 1 if text[end - 1 : end] == "\r" else end


def indentation(text: str, position: int) -> str:
    line = text[line_start(text, position) : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def unified_diff(files: Mapping[str, EditedFile]) -> bytes:
    """Return a diff that `git apply` takes at the root of the checkout."""
    lines = []
    for path, (before, after) in sorted(files.items()):
        old = "/dev/null" if before is None else _header_name(f"a/{path}")
        for line in difflib.unified_diff(lines_of(before or ""), lines_of(after), old, _header_name(f"b/{path}")):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines).encode(ENCODING)


def _header_name(path: str) -> str:
    """Git quotes a name with a character that would break the line, and puts a tab after a name with a space."""
    name = os.fsencode(path).decode(ENCODING)
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda character: f"\\{ord(character[0]):03o}", name)
    if escaped != name:
        return f'"{escaped}"'
    return f"{name}\t" if " " in name else name


def write_all(root: Path, files: Mapping[str, EditedFile]) -> None:
    """Write every file or none, and none if one is no longer as it was `before`."""
    with writing(root) as journal:
        journal.write(files)
