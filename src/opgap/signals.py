"""Lets a terminated run clean up, as an interrupted one does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
"""Windows has no SIGHUP."""


@contextmanager
def as_interrupts() -> Iterator[None]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt in this block, and end the process once the block is left.

    A signal that the program already handles or ignores, as under nohup, is left alone.
    """
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        # A closing terminal sends SIGHUP twice, and the second must not cut the cleanup short.
        if not received:
            received.append(number)
            raise KeyboardInterrupt

    may_handle = threading.current_thread() is threading.main_thread()
    taken = [number for number in _TERMINATING if may_handle and signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
