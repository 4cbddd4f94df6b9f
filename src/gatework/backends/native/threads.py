"""The Python half of the thread pool: how many threads to use, and the workers that sleep between jobs."""

import ctypes
import math
import os
import threading
from contextlib import suppress
from functools import cache
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gatework.backends.native.board import Board, print_worker
from gatework.backends.native.cache import remembered
from gatework.backends.native.jit import Code, assemble
from gatework.backends.native.target import HOST

_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Use at most this many threads. None restores the default: the cores that this process may use."""
    global _chosen
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise ValueError(f"expected a thread count of 1 or more, or None, got {count!r}")
    _chosen = None if count is None else int(count)
    _available.cache_clear()


def get_threads() -> int:
    """The most threads that one call will use."""
    return _chosen or _available()


@cache
def _available() -> int:
    """The least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"].split(",")[0]))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup versions 2 and 1
        with suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limit for limit in limits if limit > 0)


def new_board() -> NDArray[np.int64]:
    """A board that no worker watches yet."""
    board = np.zeros(Board.SIZE, np.int64)
    board[Board.YIELD] = _yield_address()
    return board


@cache
def _yield_address() -> int:
    function = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _worker_code() -> Code:
    code = Code(remembered(f"worker {HOST}", lambda: assemble(print_worker(HOST))), "serve")
    code.keep_forever()
    return code


class Pool:
    """Workers that watch one board. One caller at a time may use it, by holding `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.board = new_board()
        self._alarms: list[threading.Lock] = []

    def wake(self, count: int) -> None:
        """Have this many workers watch the board for a while."""
        while len(self._alarms) < count:
            alarm = threading.Lock()
            threading.Thread(target=self._work, args=(_worker_code(), alarm), name="gatework", daemon=True).start()
            self._alarms.append(alarm)
        for alarm in self._alarms[:count]:
            if alarm.locked():
                alarm.release()

    def _work(self, code: Code, alarm: threading.Lock) -> None:
        address = self.board.ctypes.data_as(ctypes.c_char_p)
        while alarm.acquire():
            code.call("serve", address)


pool = Pool()
if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=pool.__init__)  # type: ignore[misc]
