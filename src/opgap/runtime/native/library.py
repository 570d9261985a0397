"""Compiles operators.c for this process, and loads it."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from opgap.kernels import UnavailableError

_HOME = Path(__file__).parent
_SECONDS = 300


class Library:
    def __init__(self) -> None:
        # The runtime opens the library again by this name, and the loader then finds it loaded, so the file can go.
        with tempfile.TemporaryDirectory(prefix="opgap-", ignore_cleanup_errors=True) as folder:
            self.file = Path(folder, "operators.dll" if os.name == "nt" else "operators.so")
            _compile(self.file)
            try:
                self.exports = ctypes.CDLL(str(self.file))
            except OSError as error:
                raise UnavailableError(f"cannot load what the C compiler wrote: {error}") from error

    def bind(self, name: str, function: object) -> None:
        """Gives the library one of the functions in imports.h, as a ctypes function or as its address."""
        self.exports[f"bind_{name}"](ctypes.cast(function, ctypes.c_void_p))  # type: ignore[arg-type]


@cache
def imported_names() -> list[str]:
    return re.findall(r"^IMPORT\([^,]+, (\w+)", (_HOME / "imports.h").read_text(encoding="utf-8"), re.MULTILINE)


def _compiler() -> list[str]:
    if named := os.environ.get("CC", "").strip():
        return [named] if shutil.which(named) else shlex.split(named)  # CC may have flags, or a path with spaces.
    if find_spec("ziglang"):
        # Without these flags, Zig would first build a C library, which takes a minute.
        return [sys.executable, "-P", "-m", "ziglang", "cc", "-nostdlib", "-ffreestanding"]
    if found := shutil.which("cc"):
        return [found]
    raise UnavailableError("the kernels need a C compiler; opgap's extra `runtime` installs one, or CC may name yours")


def _compile(file: Path) -> None:
    compiler = _compiler()
    command = [*compiler, "-O2", "-shared", "-fPIC", str(_HOME / "operators.c"), "-o", str(file)]
    # Zig would keep a cache under the home folder, which may not be writable.
    environment = os.environ | dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(file.parent))
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", env=environment, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot run the C compiler {compiler[0]}: {error}") from error
    if done.returncode:
        raise UnavailableError(f"the C compiler {compiler[0]} failed: {done.stderr.strip()[-600:]}")
