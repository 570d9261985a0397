"""Starts child.py, and exchanges messages with it."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opgap.children import Child, python_environment
from opgap.conformance.isolation import child
from opgap.conformance.isolation.child import Message
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.outputs import note_input

_START_SECONDS = 120
_LOG_TAIL = 2000


class LostError(OpgapError):
    """The process ended, or was ended, before it replied."""


class CrashError(LostError):
    """The process did not hang, so the request is cheap to try again."""


class StartError(LostError):
    """No process would start, so the request has not run."""


class Process:
    """This is a running child.py. It is closed after a `LostError`."""

    def __init__(self, setup: Message, python: Path | None = None) -> None:
        note_input(python or Path(sys.executable))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)
        # Several children run at once, and none has work for a pool of threads.
        environment = {"OPENBLAS_NUM_THREADS": "1", **python_environment(python)}
        command = [python or sys.executable, child.__file__]
        try:
            self._child = Child(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
            )
        except OSError as error:
            self._log.close()
            raise OpgapError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            self.runtime: str = self.exchange(setup, _START_SECONDS)["name"]
        except LostError as error:
            raise UnavailableError(f"{command[0]} did not start the target: {error}") from error

    def exchange(self, request: Message, seconds: float) -> Message:
        assert self._child.stdin and self._child.stdout
        late = threading.Event()

        def stop() -> None:
            late.set()
            self._child.stop()

        timer = threading.Timer(seconds, stop)
        timer.daemon = True
        timer.start()
        try:
            self._child.stdin.write(pickle.dumps(request, child.PROTOCOL))
            self._child.stdin.flush()
            reply: Message = pickle.load(self._child.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            cause = self._how_it_ended()
            self.close()
            raise LostError(f"no answer in {seconds:g} s") if late.is_set() else CrashError(cause) from error
        finally:
            timer.cancel()
        if "unavailable" in reply:
            self.close()
            raise UnavailableError(reply["unavailable"])
        return reply

    def last_line(self) -> str:
        """Returns the last line that the child printed."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
        return "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])

    def close(self) -> None:
        with suppress(OSError), self._child:  # Leaving the block stops the child and closes the pipes.
            self._log.close()

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        status = self._child.returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return ": ".join(filter(None, [f"the process ended ({how})", self.last_line()]))


class Pool:
    """This lends processes to any number of threads, and starts one whenever none is idle."""

    def __init__(self, start: Callable[[], Process]) -> None:
        self._start, self._idle, self._lock = start, [start()], threading.Lock()
        self._running, self._is_open = set(self._idle), True
        self.runtime = self._idle[0].runtime

    @contextmanager
    def borrow(self, *, fresh: bool) -> Iterator[Process]:
        """A `fresh` process has run nothing before. A process is not used again after an exception."""
        with self._lock:
            idle = self._idle.pop() if self._idle and not fresh else None
        if not self._is_open:
            raise OpgapError("the target is closed")
        try:
            self._running.add(process := idle or self._start())
        except UnavailableError as error:
            raise StartError(f"no new process would start: {error}") from error
        try:
            yield process
        except BaseException:
            self._running.discard(process)
            process.close()
            raise
        self._idle.append(process)

    def close(self) -> None:
        self._is_open = False
        while self._running:
            self._running.pop().close()


def source_line(message: str) -> str | None:
    """Returns the last file and line that a runtime's error names, without the folder that it was built in."""
    found = re.findall(r"(?<!\S)\S+\.(?:cc|h|cu):\d+", message)
    return re.sub(r"^.*?/(?=core/|contrib_ops/|[^/]*$)", "", found[-1].replace("\\", "/")) if found else None


def brief_error(message: str) -> str:
    """Strips a runtime's error of its codes, source paths and C++ signatures."""
    message = re.sub(r"\x1b\[[0-9;]*m|^.*Status Message: |\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"\S+\.(?:cc|h|cu):\d+ (?:[^\n]*?\w\([^\n]*?\)(?: const)?(?: \[with [^\n]*?\])? )?", "", message)
    # WGSL's compiler gives a line and a column, and goes on to list every overload that it tried.
    message = re.sub(
        r"(?s)WebGPU validation failed\. (Error while parsing WGSL): \S+ error(:[^\n]*).*", r"\1\2", message
    )
    return " ".join(message.split())[:400]
