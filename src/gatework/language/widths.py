"""Width inference: a width is a variable that equations tie to others, until one of them is known."""

from __future__ import annotations

import sys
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


class Width:
    """The length of some vectors."""

    def __init__(self, size: int | None = None) -> None:
        self._size = size
        self._same_as: Width | None = None

    @property
    def root(self) -> Width:
        """The one that stands for all the widths tied to this."""
        width = self
        while width._same_as:
            width = width._same_as
        return width

    @property
    def size(self) -> int | None:
        """The length, once it is known."""
        return self.root._size

    def tie(self, other: Width, what: str, line: Line | None = None) -> None:
        """Make two widths one."""
        mine, theirs = self.root, other.root
        if mine._size and theirs._size and mine._size != theirs._size:
            remedy = "multiply one by a matrix, or slice it, to make them equal"
            raise (line or Line()).error(f"{what} have the widths {mine._size} and {theirs._size}: {remedy}")
        if mine is not theirs:
            mine._size, theirs._same_as = mine._size or theirs._size, mine


class Widths:
    """The widths of one set of equations."""

    def __init__(self) -> None:
        self.free: list[Width] = []
        self._sums: list[tuple[Width, list[Width], Line]] = []

    def new(self) -> Width:
        """A width that will be the cell's size unless something constrains it."""
        self.free.append(Width())
        return self.free[-1]

    def sum_of(self, parts: list[Width]) -> Width:
        """The width of a concatenation."""
        self._sums.append((Width(), parts, Line()))
        return self._sums[-1][0]

    def propagate(self) -> None:
        """Work out each sum that has a single unknown."""
        progress = True
        while progress:
            progress = False
            for whole, parts, line in self._sums:
                unknown = [part.root for part in parts if not part.size]
                known = sum(part.size or 0 for part in parts)
                if not unknown:
                    progress |= not whole.size
                    whole.tie(Width(known), "this concat and the place where it is used", line)
                elif whole.size and len(set(unknown)) == 1:
                    each, rest = divmod(whole.size - known, len(unknown))
                    if each < 1 or rest:
                        raise line.error(f"the parts of this concat cannot add up to its width, {whole.size}")
                    unknown[0].tie(Width(each), "")
                    progress = True

    def settle(self, free: list[Width], size: int) -> None:
        """Give a size to those that nothing constrains. A concat's width follows from its parts'."""
        wholes = {whole.root for whole, _, _ in self._sums}
        for width in sorted(free, key=lambda width: width.root in wholes):
            self.propagate()
            if not width.size:
                width.tie(Width(size), "")
        self.propagate()
