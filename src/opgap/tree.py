"""Reads the source files of a folder, and nothing outside that folder."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path

from opgap.errors import OpgapError
from opgap.outputs import note_input

MAX_FILE_BYTES = 64 * 2**20
MAX_FOLDER_DEPTH = 100
ENCODING = "latin-1"
"""It has one character for each byte, so offsets are byte offsets, and any file is written back unchanged."""


def read_file(file: Path) -> bytes:
    note_input(file)
    if not file.is_file():
        raise OpgapError(f"{file} is not a file" if file.exists() else f"{file}: no such file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise OpgapError(f"{file} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return file.read_bytes()


class Tree:
    """A file is named by its path from the root, with forward slashes. `overlay` holds edits that are not on disk.

    Each file is read once, also for the trees that have this one as their `base`. A patch is thus checked against the
    very text that it was computed from.
    """

    def __init__(self, root: Path, overlay: Mapping[str, str] | None = None, base: "Tree | None" = None) -> None:
        self.root = root.resolve()
        self.overlay = dict(overlay or {})
        self._texts: dict[str, str] = base._texts if base else {}
        self._listings: dict[str, dict[str, bool]] = {}

    def has(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return path in self.overlay or self._listing(folder).get(name) is False

    def read(self, path: str) -> str | None:
        """Return the file's text, or None if the tree has no such file."""
        if path in self.overlay:
            return self.overlay[path]
        if not self.has(path):
            return None
        if path not in self._texts:
            self._texts[path] = read_file(self.root / path).decode(ENCODING)
        return self._texts[path]

    def head(self, path: str, size: int) -> str:
        """Return the start of a file on disk."""
        note_input(self.root / path)
        with (self.root / path).open("rb") as file:
            return file.read(size).decode(ENCODING)

    def folders(self, folder: str) -> list[str]:
        """Return the names of the folders directly in `folder`."""
        return [name for name, is_folder in self._listing(folder).items() if is_folder]

    def walk(self, folder: str) -> list[str]:
        """Return every file under `folder`, in a fixed order."""
        paths = []
        for name, is_folder in self._listing(folder).items():
            path = posixpath.join(folder, name)
            paths += self.walk(path) if is_folder else [path]
        return paths

    def _listing(self, folder: str) -> dict[str, bool]:
        """Map each name to whether it is a folder. Only listed paths are found, so `..` and `/` lead nowhere."""
        if folder not in self._listings:
            if folder.count("/") >= MAX_FOLDER_DEPTH:
                raise OpgapError(f"{folder[:100]}... nests deeper than {MAX_FOLDER_DEPTH} folders")
            self._listings[folder] = {}
            parent, name = posixpath.split(folder)
            if not folder or self._listing(parent).get(name):
                with os.scandir(self.root / folder) as entries:
                    found = {entry.name: entry.is_dir() for entry in entries if self._admits(entry)}
                found |= {new: False for where, new in map(posixpath.split, self.overlay) if where == folder}
                self._listings[folder] = dict(sorted(found.items()))
        return self._listings[folder]

    def _admits(self, entry: os.DirEntry[str]) -> bool:
        # A linked folder could form a cycle, so only links to files are followed.
        if entry.is_symlink():
            return (link := Path(entry.path)).is_file() and link.resolve().is_relative_to(self.root)
        return entry.is_file() or entry.is_dir()
