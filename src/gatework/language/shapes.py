"""Shape inference: a shape is a variable that equations tie to others, until one of them is known."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from gatework.graph import Shape
from gatework.language.errors import Line


class ShapeVar:
    """The shape of some values."""

    def __init__(self, shape: Shape | None = None) -> None:
        self._shape = shape
        self._same_as: ShapeVar | None = None

    @property
    def root(self) -> ShapeVar:
        """The one that stands for all the variables tied to this."""
        variable = self
        while variable._same_as:
            variable = variable._same_as
        return variable

    @property
    def value(self) -> Shape | None:
        """The shape, once it is known."""
        return self.root._shape

    def tie(self, other: ShapeVar, what: str, line: Line | None = None) -> None:
        """Make two variables one."""
        mine, theirs = self.root, other.root
        if mine._shape is not None and theirs._shape is not None and mine._shape != theirs._shape:
            raise (line or Line()).error(f"{what} have {_differing([mine._shape, theirs._shape])}")
        if mine is not theirs:
            mine._shape, theirs._same_as = theirs._shape if mine._shape is None else mine._shape, mine


def _differing(shapes: Sequence[Shape]) -> str:
    if all(len(shape) == 1 for shape in shapes):
        widths = " and ".join(str(width) for [width] in shapes)
        return f"the widths {widths}: multiply one by a matrix, or slice it, to make them equal"
    remedy = "reshape one, add an axis as in v[:, None], or set an inferred shape with sized() before it is used"
    return f"the shapes {' and '.join(map(str, shapes))}: {remedy}"


def broadcast_shapes(shapes: Sequence[Shape], what: str, line: Line | None = None) -> Shape:
    """By NumPy's rule."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise (line or Line()).error(f"{what} have {_differing(shapes)}") from None


def read_shape(shape: int | Sequence[int], least: int = 1) -> Shape:
    """Sizes that a user gave."""
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(size, Integral) and not isinstance(size, bool) and size >= least and size for size in sizes):
        raise Line().error(f"expected a whole number of 1 or more, or a tuple of them, got {shape!r}")
    return tuple(map(int, sizes))


def read_axes(axis: int | Sequence[int] | None, shape: Shape) -> tuple[int, ...]:
    """Axes that a user gave, counted from the first. None is all of them."""
    try:
        return np.lib.array_utils.normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    except (TypeError, ValueError):
        raise Line().error(f"expected axis= to name distinct axes of the shape {shape}, got {axis!r}") from None


class Shapes:
    """The variables of one set of equations."""

    def __init__(self) -> None:
        self.free: list[ShapeVar] = []
        self.narrowed: list[ShapeVar] = []  # those that became one wide only by meeting a value that is
        self._sums: list[tuple[ShapeVar, list[ShapeVar], Line]] = []

    def new(self) -> ShapeVar:
        """A shape that will be a vector of the cell's size unless something constrains it."""
        self.free.append(ShapeVar())
        return self.free[-1]

    def sum_of(self, parts: list[ShapeVar]) -> ShapeVar:
        """The shape of some vectors end to end."""
        self._sums.append((ShapeVar(), parts, Line()))
        return self._sums[-1][0]

    def propagate(self) -> None:
        """Work out each sum that has a single unknown."""
        progress = True
        while progress:
            progress = False
            for whole, parts, line in self._sums:
                if tensors := [
                    each.value for each in (whole, *parts) if each.value is not None and len(each.value) != 1
                ]:
                    raise line.error(f"to concat values of the shape {tensors[0]}, give each its shape with sized()")
                unknown = [part.root for part in parts if not part.value]
                known = sum(part.value[0] for part in parts if part.value)
                if not unknown:
                    progress |= not whole.value
                    whole.tie(ShapeVar((known,)), "this concat and the place where it is used", line)
                elif whole.value and len(set(unknown)) == 1:
                    each, rest = divmod(whole.value[0] - known, len(unknown))
                    if each < 1 or rest:
                        raise line.error(f"the parts of this concat cannot add up to its width, {whole.value[0]}")
                    unknown[0].tie(ShapeVar((each,)), "")
                    progress = True

    def unknown(self, variables: Sequence[ShapeVar]) -> list[ShapeVar]:
        """Those that nothing constrains, after the parts of any that is a concat."""
        self.propagate()
        roots = {variable.root for variable in variables}
        parts = [part for whole, parts, _ in self._sums if whole.root in roots for part in parts]
        wholes = {whole.root for whole, _, _ in self._sums}
        return sorted((v for v in (*variables, *parts) if v.value is None), key=lambda v: v.root in wholes)

    def settle(self, variables: Sequence[ShapeVar], size: int) -> None:
        """Make vectors of a size of those that nothing constrains."""
        for variable in self.unknown(variables):
            if variable.value is None:
                variable.tie(ShapeVar((size,)), "")
                self.propagate()
