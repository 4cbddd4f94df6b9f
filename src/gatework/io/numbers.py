"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5, (12), 12-, $12 and 12%."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gatework.io.cells import MISSING, distinct, require, spread
from gatework.quoting import listing, quote

UNIT = r"[$€£¥₹₽₩%]"
# Loose on purpose: "12 kg" makes a column numeric, so that it is refused rather than passed over.
NUMBER = re.compile(
    rf"[-+−–( ]{{0,2}}{UNIT}?\s?[-+−]?[.,]?\d[\d.,'’\s]{{0,99}}([eE][-+]?\d+)?({UNIT}|\s[^\s\d]{{1,4}})?[-)]?"
    r"([¹²³⁰⁴-⁹*†]+\)?)?"
)
# Other widths and spaces only. Unicode's own folding would also make a digit of a footnote's mark.
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–￥￡￦\u2007\u2009\u200a\u202f\u3000\xa0", "--¥£₩      "
)


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    # The groups of two digits are India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}([{thousands}'’ ]\d{{3}})+|[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return re.compile(rf"[-+]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?", re.ASCII)


GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark proved by the first cell that is a number under only one of the two."""
    for cell in cells:
        marks = [mark for mark, grammar in GRAMMARS.items() if grammar.fullmatch(_bare(cell))]
        if len(marks) == 1:
            return marks[0]
    return None


def proven_mark(cells: list[str]) -> str | None:
    """Return the decimal mark of cells that are plainly measurements: all numbers, varied, and some with decimals.

    Addresses, versions and lists also have points and commas, and say nothing about other columns.
    """
    mark = decimal_mark(cells)
    if not mark or len(set(cells)) <= max(1, min(10, len(cells) / 2)):
        return None
    return (
        mark if any(mark in cell for cell in cells) and all(GRAMMARS[mark].fullmatch(_bare(c)) for c in cells) else None
    )


def parse_numbers(column: pd.Series, decimal: str | None) -> pd.Series:
    """Return a column as floats, with NaN for missing values. `decimal` is None where it is not known."""
    if column.dtype.kind not in "biuf":
        cells = distinct(column)
        column = spread(_parse(cells, decimal), column)
    numbers = column.astype(float)
    require(~np.isinf(numbers), column, "a finite number")
    return numbers


def _parse(cells: pd.Series, decimal: str | None) -> pd.Series:
    filled = cells[[not MISSING.fullmatch(cell) for cell in cells]]
    if len(units := set(re.findall(UNIT, "".join(filled)))) > 1:
        raise ValueError(f"column {quote(cells.name)}: expected one unit, got {listing(sorted(units))}")
    bare = [_bare(cell) for cell in filled]
    grammar = GRAMMARS[decimal or "."]
    expected = "a number with a decimal comma" if decimal == "," else "a number"
    require(np.array([bool(grammar.fullmatch(cell)) for cell in bare]), filled, expected)
    if decimal is None and (unclear := [cell for cell in bare if "." in cell or "," in cell]):
        raise ValueError(
            f"column {quote(cells.name)}: cannot tell whether {quote(unclear[0])} has decimals or thousands; "
            "give --decimal . or --decimal ,"
        )
    plain = str.maketrans(dict.fromkeys(".,'’ ", "") | {decimal or ".": "."})
    return pd.Series([float(cell.translate(plain)) for cell in bare], filled.index, float).reindex(cells.index)


def _bare(cell: str) -> str:
    """Remove a number's unit, and put its sign in front."""
    cell = re.sub(f" ?{UNIT} ?", "", cell.translate(_PLAIN))
    if cell.startswith("(") and cell.endswith(")"):
        return "-" + cell[1:-1]
    return "-" + cell[:-1] if cell.endswith("-") else cell
