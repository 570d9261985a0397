"""Runs git and gh, never through a shell."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opgap.children import Child
from opgap.errors import OpgapError


class ProgramError(OpgapError):
    """A program ended with a status other than 0."""


def locate(name: str) -> str:
    if path := shutil.which(name):
        return str(Path(path).absolute())
    raise OpgapError(f"{name} is needed, and is not on PATH")


def run(
    folder: Path,
    command: Sequence[str],
    *,
    text: str = "",
    env: Mapping[str, str | Path] | None = None,
    check: bool = True,
    interactive: bool = True,
) -> str:
    """Return the program's output, less its last line end. Without `check`, a failure gives an empty string.

    A program that is not `interactive` cannot prompt, and is not killed along with opgap's process group.
    """
    with Child(
        [locate(command[0]), *command[1:]],
        interactive=interactive,
        stop_signal=signal.SIGTERM,  # With this one, git removes its lock files.
        cwd=folder,
        env={**os.environ, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as child:
        output, messages = child.communicate(os.fsencode(text))
    if child.returncode and check:
        reason = messages.decode(errors="replace").strip() or f"status {child.returncode}"
        raise ProgramError(f"{command[0]} failed: {reason}")
    return "" if child.returncode else os.fsdecode(output).rstrip("\r\n")


def git(folder: Path, *arguments: str, settings: Iterable[str] = (), **options: Any) -> str:
    """Each of `settings` reads `name=value`. The `options` are those of `run`."""
    return run(folder, ["git", *(part for setting in settings for part in ("-c", setting)), *arguments], **options)
