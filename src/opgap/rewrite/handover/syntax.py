"""Puts the patched C++ through the user's compiler. It works in a scratch folder, and only reads the checkout."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from opgap.children import Child
from opgap.errors import OpgapError
from opgap.registry.checkout.conventions import INCLUDE_DIRS
from opgap.rewrite.handover import compile_commands
from opgap.rewrite.handover.compile_commands import Command
from opgap.rewrite.patch import Patch
from opgap.tree import ENCODING

TIMEOUT_SECONDS = 600
_SOURCES = (".cc", ".cpp", ".cxx", ".cu", ".mm")
_HEADERS = (".h", ".hpp", ".cuh", ".inc")
_MAX_WORKERS = 8  # A provider's table takes the compiler about a gigabyte.
_FILES_SHOWN, _LINES_SHOWN = 3, 12


class CompileError(OpgapError):
    """The patched text fails the syntax check. This is a failed check, not unusable input: the command exits 1."""


@dataclass(frozen=True)
class SyntaxCheck:
    passed: tuple[str, ...]
    unchecked: tuple[str, ...]
    """These touched C++ files have no usable compile command."""


def check(patch: Patch, database: Path) -> SyntaxCheck:
    touched = [path for path in patch.files if path.endswith((*_SOURCES, *_HEADERS))]
    like = {path: _compiled_like(patch, path) for path in touched}
    found = compile_commands.read(database, [file for files in like.values() for file in files])
    entries = {path: entry for path in touched if (entry := next(filter(None, map(found.get, like[path])), None))}
    if touched and not entries:
        raise OpgapError(f"{database} has no usable entry for any touched file, such as {patch.root / touched[0]}")
    with tempfile.TemporaryDirectory(prefix="opgap-") as folder:
        scratch = Path(folder)
        for path in touched:
            _copy(patch, path, scratch)
        includes = [scratch / name for name in INCLUDE_DIRS if (scratch / name).is_dir()]
        cancelled = Event()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS)) as pool:
            try:
                results = pool.map(lambda path: _errors(entries[path], scratch / path, includes, cancelled), entries)
                failed = {path: errors for path, errors in zip(entries, results, strict=True) if errors}
            finally:
                cancelled.set()  # An interrupted run would otherwise wait for its compilers.
    if failed:
        lines = [f"the syntax check failed for {len(failed)} of {len(entries)} patched files; nothing was changed"]
        for path in list(failed)[:_FILES_SHOWN]:
            if patch.files[path].before is None:
                state = "is new"
            elif _errors(entries[path], entries[path].file, [], Event()):
                state = "fails without the patch too"
            else:
                state = "passes without the patch"
            lines.append(f"{path} (which {state}):")
            lines += [f"  {line}".replace(folder, str(patch.root)) for line in failed[path]]
        raise CompileError("\n".join(lines))
    return SyntaxCheck(tuple(entries), tuple(path for path in touched if path not in entries))


def _compiled_like(patch: Patch, path: str) -> list[Path]:
    """Return the files whose command may check `path`. A new source has none yet, and takes a neighbour's."""
    file = patch.root / path
    if patch.files[path].before is None and path.endswith(_SOURCES):
        return sorted(other for other in file.parent.iterdir() if other.suffix == file.suffix)
    return [file]


def _copy(patch: Patch, path: str, scratch: Path) -> None:
    target = scratch / path
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(patch.files[path].after.encode(ENCODING))
    if path.endswith(_HEADERS) and patch.files[path].before is not None:
        # A neighbour that includes this header by its bare name would otherwise find the unpatched one.
        for neighbour in (patch.root / path).parent.iterdir():
            if neighbour.suffix in _HEADERS and not (target.parent / neighbour.name).exists():
                shutil.copy2(neighbour, target.parent)


def _errors(entry: Command, source: Path, includes: list[Path], cancelled: Event) -> list[str]:
    """Return the compiler's messages from its first error on, or none if the file passes."""
    command = entry.syntax_check(source, includes)
    # The log is a file, because the compiler's own children would hold a pipe open past the timeout.
    with tempfile.TemporaryFile() as log:
        try:
            with Child(command, cwd=entry.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as compiler:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while (status := compiler.poll()) is None:
                    if cancelled.wait(0.02) or time.monotonic() > deadline:
                        return [f"{entry.compiler} did not finish in {TIMEOUT_SECONDS} s"]
        except OSError as error:
            raise OpgapError(f"cannot run {command[0]} in {entry.folder}: {error}") from error
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines() or [f"{entry.compiler} ended with status {status}"]
    first = next((i for i, line in enumerate(lines) if re.search(r"\berror( \w+)?:", line)), 0)
    return lines[first : first + _LINES_SHOWN] if status else []
