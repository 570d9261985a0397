"""Lets one run at a time change a folder. The system holds the lock, so it ends with its process."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opgap.errors import OpgapError

_WAIT_SECONDS = 10

if sys.platform == "win32":
    import msvcrt

    def _open(folder: Path) -> int:
        """Windows cannot lock a folder, so a file that is named after it stands in."""
        name = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()[:16]
        return os.open(Path(tempfile.gettempdir(), f"opgap-{name}.lock"), os.O_RDWR | os.O_CREAT | os.O_TEMPORARY)

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _open(folder: Path) -> int:
        return os.open(folder, os.O_RDONLY)

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    descriptor, deadline = _open(folder), time.monotonic() + _WAIT_SECONDS
    try:
        while not _try_to_take(descriptor):
            if time.monotonic() > deadline:
                raise OpgapError(f"another opgap is changing {folder}; try again when it has ended")
            time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


def _try_to_take(descriptor: int) -> bool:
    try:
        _take(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True
