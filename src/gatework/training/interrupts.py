"""Ctrl-C, held back while the parameters or the history are half changed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Interrupts:
    """Lets Ctrl-C through at once, except inside `deferred`. A handler of the user's own is left alone."""

    def __init__(self) -> None:
        self._deferring = self._pending = False
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._active = on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def __enter__(self) -> Self:
        if self._active:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._active:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, *_: object) -> None:
        if not self._deferring:
            raise KeyboardInterrupt
        self._pending = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A block that runs to its end before any Ctrl-C is raised."""
        self._deferring = True
        yield
        self._deferring = False
        if self._pending:
            raise KeyboardInterrupt
