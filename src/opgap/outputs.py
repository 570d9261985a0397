"""Writes reports and other single files. It never overwrites an input, and never leaves half a file.

Whatever reads a user's file calls `note_input`, so no command keeps a list of its inputs.
"""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from opgap.errors import OpgapError


class OverwriteError(OpgapError):
    """An output is also an input."""


@dataclass
class Files:
    """These are the files of one run, by their identity on disk."""

    inputs: dict[Hashable, Path] = field(default_factory=dict)
    outputs: dict[Hashable, Path] = field(default_factory=dict)


_files: Files | None = None


@contextmanager
def guarding_inputs() -> Iterator[Files]:
    """Within this block, no file may be both an input and an output. An inner block is part of the outer one."""
    global _files
    outer = _files
    _files = outer or Files()
    try:
        yield _files
    finally:
        _files = outer


def note_input(file: Path) -> None:
    if _files and (identity := _identity(file)):
        _files.inputs.setdefault(identity, file)
        _refuse_overwrite(identity)


def note_output(file: Path) -> None:
    """Refuse now what `write` would refuse at the end of the run."""
    if file.is_dir() or not file.parent.is_dir():
        raise OpgapError(f"cannot write {file}: it must be a file in a folder that exists")
    if _files and (identity := _identity(file)):
        if _files.outputs.setdefault(identity, file) is not file:
            raise OpgapError(f"cannot write {file}: it is named for two outputs")
        _refuse_overwrite(identity)


def write(file: Path, data: bytes) -> None:
    """After an error, an older file is as it was. A link is followed, and a pipe or a device is written in place."""
    if _files and (identity := _identity(file)):
        _files.outputs[identity] = file
        _refuse_overwrite(identity)
        del _files.outputs[identity]  # Once it is written, the run may read it.
    try:
        if _is_stream(file):
            file.write_bytes(data)
        else:
            replace(file.resolve(), data)
    except OSError as error:
        raise OpgapError(f"cannot write {file}: {error.strerror}") from error


def create(file: Path, data: bytes) -> None:
    """Write a new file and flush it, because some systems report a full disk only then."""
    with file.open("xb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def replace(file: Path, data: bytes) -> None:
    with replacing(file) as beside:
        create(beside, data)


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a name beside the file. What is written there then takes the file's name in one step, and its mode."""
    beside = file.with_name(f".opgap-{secrets.token_hex(8)}")
    try:
        yield beside
        if file.exists():
            file.open("ab").close()  # A rename alone would get past a file that is read-only.
            shutil.copymode(file, beside)
        beside.replace(file)
    finally:
        beside.unlink(missing_ok=True)


def _refuse_overwrite(identity: Hashable) -> None:
    if _files and identity in _files.inputs and identity in _files.outputs:
        output, read = _files.outputs[identity], _files.inputs[identity]
        which = "an input" if output == read else f"the input {read}"
        raise OverwriteError(f"cannot write {output}: it is {which}; name another file")


def _identity(file: Path) -> Hashable | None:
    """Every path to a file, through any link, has the same identity. A pipe or a device has none."""
    try:
        status = file.stat()
    except OSError:
        return os.path.realpath(file)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_stream(file: Path) -> bool:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            return True
    except FileNotFoundError:
        return False
    # /dev/stdout may lead to a regular file, which the shell holds open and would lose if it were replaced.
    if re.fullmatch(r"/dev/fd|/proc/.+/fd", os.path.realpath(file.parent)):
        return True
    return file.is_symlink() and _is_stream(file.parent / file.readlink())
