"""The parent's end of child.py."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from opgap.children import Child
from opgap.conformance.isolation import child
from opgap.conformance.isolation.child import Message
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.outputs import note_input

_START_SECONDS = 120
_LOG_TAIL = 2000


class LostError(OpgapError):
    """The process ended, or was ended, before it replied."""


class HangError(LostError):
    pass


class Process:
    """A running child.py. After a `LostError` it is closed."""

    def __init__(self, provider: str, python: Path | None = None) -> None:
        note_input(python or Path(sys.executable))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)
        # Several children run at once, and none has work for a pool of threads.
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        command = [python or sys.executable, child.__file__, provider]
        try:
            self._child = Child(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
            )
        except OSError as error:
            self._log.close()
            raise OpgapError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            self.name: str = self.ask(None, _START_SECONDS)["name"]
        except LostError as error:
            raise UnavailableError(f"{command[0]} did not start the target: {error}") from error

    def ask(self, request: Message | None, seconds: float) -> Message:
        """The reply to a request, or without one the greeting."""
        assert self._child.stdin and self._child.stdout
        late = threading.Event()

        def stop() -> None:
            late.set()
            self._child.stop()

        timer = threading.Timer(seconds, stop)
        timer.daemon = True
        timer.start()
        try:
            if request is not None:
                self._child.stdin.write(pickle.dumps(request, child.PROTOCOL))
                self._child.stdin.flush()
            reply: Message = pickle.load(self._child.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            cause = self._ending()
            self.close()
            raise HangError(f"no answer in {seconds:g} s") if late.is_set() else LostError(cause) from error
        finally:
            timer.cancel()
        if "unavailable" in reply:
            self.close()
            raise UnavailableError(reply["unavailable"])
        return reply

    def last_words(self) -> str:
        """The last line that the child printed."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
        return "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])

    def close(self) -> None:
        with suppress(OSError), self._child:  # Leaving it stops the child, and closes the pipes.
            self._log.close()

    def _ending(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        status = self._child.returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return ": ".join(filter(None, [f"the process ended ({how})", self.last_words()]))
