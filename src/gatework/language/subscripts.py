"""Read NumPy's two notations for axes: what stands in square brackets, and einsum's letters."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from gatework.graph import Shape
from gatework.language.errors import Line

ELLIPSIS_AXES = "01234567"  # stand for the axes of "...", aligned at the last


def read_index(index: object, shape: Shape) -> tuple[list[range], Shape]:
    """The elements that an index takes from each axis, and the shape that they come in."""
    items: list[Any] = list(index) if isinstance(index, tuple) else [index]
    if not all(item is None or item is ... or isinstance(item, slice) or _is_integer(item) for item in items):
        raise Line().error("a Vec takes integers, slices, None and ...; only an Input or a State takes [t]")
    rest = len(shape) - sum(item is not None and item is not ... for item in items)
    if rest < 0 or items.count(...) > 1:
        raise Line().error(f"too many indices for the shape {shape}: {index!r}")
    gap = items.index(...) if ... in items else len(items)
    items[gap : gap + 1] = [slice(None)] * rest
    ranges: list[range] = []
    result = []
    for item in items:
        if item is not None:
            try:
                chosen: int | range = range(shape[len(ranges)])[item]
            except (IndexError, TypeError, ValueError):
                chosen = range(0)
            ranges.append(chosen if isinstance(chosen, range) else range(chosen, chosen + 1))
            if not ranges[-1]:
                raise Line().error(f"{item!r} takes no element of axis {len(ranges) - 1} of the shape {shape}")
        if not _is_integer(item):
            result.append(1 if item is None else len(ranges[-1]))
    return ranges, tuple(result)


def _is_integer(item: object) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool)


def read_equation(equation: str, shapes: Sequence[Shape]) -> tuple[list[str], str, Shape]:
    """A letter for each axis of each operand, and of the result; and the result's shape."""
    mismatch = Line().error(f"{equation!r} does not fit the shapes {' and '.join(map(str, shapes))}")
    left, arrow, right = str(equation).replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes) or not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", t) for t in (*terms, right)):
        raise mismatch
    operands, sizes = [], dict[str, int]()
    for term, shape in zip(terms, shapes, strict=True):
        unnamed = max(0, len(shape) - len(term.replace("...", "")))
        operands.append(letters := term.replace("...", ELLIPSIS_AXES[len(ELLIPSIS_AXES) - unnamed :]))
        if len(letters) != len(shape) or len(set(zip(letters, shape, strict=True))) != len(set(letters)):
            raise mismatch
        for letter, size in zip(letters, shape, strict=True):
            if len({size, sizes.get(letter, 1)} - {1}) > 1:
                raise mismatch
            sizes[letter] = max(size, sizes.get(letter, 1))
    right = right if arrow else "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    result = right.replace("...", "".join(axis for axis in ELLIPSIS_AXES if axis in sizes))
    if len(set(result)) < len(result) or not sizes.keys() & set(ELLIPSIS_AXES) <= set(result) <= sizes.keys():
        raise mismatch
    return operands, result, tuple(sizes[letter] for letter in result)
