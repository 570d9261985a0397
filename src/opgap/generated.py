"""Writes files whose names opgap chooses, in a folder that also holds the user's.

A hidden manifest in the folder has a digest of each file as opgap wrote it. Any other file, and one that has been
edited since, is the user's: opgap leaves it alone, and numbers its own.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

from opgap import outputs

_MANIFEST = ".opgap-written.json"


def write(file: Path, data: bytes) -> Path:
    """Write `Mish.md`, or if that is the user's, `Mish.2.md`. Return the file that was written."""
    names = (f"{file.stem}{number}{file.suffix}" for number in _numberings())
    name = next(name for name in names if not os.path.lexists(file.parent / name) or _is_ours(file.parent, name))
    _write(file.parent, name, data)
    return file.parent / name


def remove(file: Path) -> None:
    """Remove whatever `write` has made of this name, unless it has been edited."""
    for own in (file, *file.parent.glob(f"{file.stem}.[0-9]*{file.suffix}")):
        if _is_ours(file.parent, own.name):
            own.unlink()


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the contents of a folder that `free_folder` gave with `files`, whose keys are relative paths."""
    stale = set(_names_in(folder)) - set(files)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _write(folder, name, data)
    for name in stale:
        if _is_ours(folder, name):
            (folder / name).unlink()


def free_folder(folder: Path) -> Path:
    """Return `folder`, or if that holds anything of the user's, `folder.2`."""
    return next(filter(_is_free, (folder.with_name(f"{folder.name}{number}") for number in _numberings())))


def _numberings() -> Iterator[str]:
    yield ""
    yield from (f".{number}" for number in count(2))


def _is_free(folder: Path) -> bool:
    if folder.is_symlink() or folder.is_file():
        return False
    return all(_is_ours(folder, name) for name in _names_in(folder))


def _names_in(folder: Path) -> list[str]:
    inside = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return [path.relative_to(folder).as_posix() for path in inside if path != folder / _MANIFEST]


def _is_ours(folder: Path, name: str) -> bool:
    file, digest = folder / name, _digests(folder).get(name)
    return bool(digest) and file.is_file() and not file.is_symlink() and digest == _digest(file.read_bytes())


def _write(folder: Path, name: str, data: bytes) -> None:
    outputs.replace(folder / name, data)
    outputs.replace(folder / _MANIFEST, json.dumps(_digests(folder) | {name: _digest(data)}, indent=2).encode())


def _digests(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
