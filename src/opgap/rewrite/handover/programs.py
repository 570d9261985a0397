"""Runs git and gh, never through a shell."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from opgap.errors import OpgapError


class ProgramError(OpgapError):
    """A program ended with a status other than 0."""


def locate(name: str) -> str:
    if path := shutil.which(name):
        return str(Path(path).absolute())
    raise OpgapError(f"{name} is needed, and is not on PATH")


def run(
    folder: Path, command: Sequence[str], *, text: str = "", env: Mapping[str, str] | None = None, check: bool = True
) -> str:
    """The program's output, less its last line end. Without `check`, a failure gives an empty string."""
    done = subprocess.run(
        [locate(command[0]), *command[1:]],
        cwd=folder,
        input=os.fsencode(text),
        env={**os.environ, **(env or {})},
        capture_output=True,
    )
    if done.returncode and check:
        reason = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        raise ProgramError(f"{command[0]} failed: {reason}")
    return "" if done.returncode else os.fsdecode(done.stdout).rstrip("\r\n")
