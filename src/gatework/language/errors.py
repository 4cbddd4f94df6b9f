"""Mistakes in equations, and the user's line that made them."""

import sys
from numbers import Integral
from pathlib import Path
from types import FrameType, TracebackType

_LANGUAGE = str(Path(__file__).parent)


class CellError(ValueError):
    """A mistake in a cell's equations."""


class Line:
    """The line of the user's equations that is running now, so that a mistake found later can point to it."""

    def __init__(self) -> None:
        frame: FrameType = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(_LANGUAGE):
            frame = frame.f_back
        self._place = TracebackType(None, frame, frame.f_lasti, frame.f_lineno)

    def error(self, message: str) -> CellError:
        """An error whose traceback ends at this line."""
        where = f"{self._place.tb_frame.f_code.co_filename}, line {self._place.tb_lineno}"
        return CellError(f"{message} ({where})").with_traceback(self._place)


def check_size(name: str, size: object) -> int:
    """A count that a user gave."""
    if not isinstance(size, Integral) or isinstance(size, bool) or size < 1:
        raise ValueError(f"expected {name} to be a whole number of 1 or more, got {size!r}")
    return int(size)
