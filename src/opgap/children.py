"""Starts child processes that never outlive opgap, even when it is killed and they are stuck in native code."""

import os
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

_SIGKILL = 9
"""Windows has no signal.SIGKILL, and ends a process whatever the number."""
_WATCHER = "import os, sys; os.kill(*map(int, sys.stdin.read().split()))"
"""The watcher's input is a pipe from opgap, so the read returns when opgap ends, in whatever way."""


def _python_path() -> list[Path]:
    return [Path(folder).absolute() for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]


_PYTHON_PATH_AT_START = _python_path()
"""The program may change PYTHONPATH or its current folder after it has found its packages."""


def python_environment(other_python: Path | None = None) -> dict[str, str]:
    """Return the environment for a child Python, which is this one unless `other_python` is given.

    This Python's child finds the same opgap. Another Python has packages of its own, so it does not get the folders on
    PYTHONPATH that hold opgap or NumPy. It keeps the others, since one may hold a build of ONNX Runtime.
    """
    if other_python:
        folders = [one for one in _python_path() if not (one / "opgap").is_dir() and not (one / "numpy").is_dir()]
    else:
        folders, home = [*_python_path(), *_PYTHON_PATH_AT_START], Path(__file__).absolute().parents[1]
        # On PYTHONPATH, site-packages would come before the standard library.
        if str(home) not in (*site.getsitepackages(), site.getusersitepackages()):
            folders.append(home)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, dict.fromkeys(folders)))}


class Child(subprocess.Popen[bytes]):
    """Use it in a `with` block. The child gets `stop_signal` when the block is left, or when this process dies.

    So do the child's own children, unless it is `interactive`: one that may prompt has to stay in the terminal's group.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        interactive: bool = False,
        stop_signal: int = _SIGKILL,
        **options: Any,
    ) -> None:
        with ExitStack() as stack:
            watcher = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WATCHER],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            stack.enter_context(watcher)
            stack.callback(watcher.kill)
            super().__init__(command, start_new_session=not interactive, **options)
            # A negative number names a process group.
            self._target = self.pid if interactive or os.name == "nt" else -self.pid
            self._stop_signal = stop_signal
            assert watcher.stdin
            watcher.stdin.write(b"%d %d" % (self._target, stop_signal))
            self._watching = stack.pop_all()

    def stop(self) -> None:
        if self.poll() is None:
            with suppress(OSError):  # It may have ended just now.
                os.kill(self._target, self._stop_signal)

    def __exit__(self, *error: Any) -> None:
        self.stop()
        self.wait()
        with self._watching:
            super().__exit__(*error)
