"""Columns of cells. Text is held as categories, so each distinct spelling is looked at once."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from gatework.quoting import quote

MISSING = re.compile(r"(?i)|n\.?[ad]\.?|n/a|nan|nat|<na>|null|none|missing|[-–—?:]+|\.+|#(n/a|nv|[a-z/0]+[!?])")


def tidy(cell: str) -> str:
    """Strip a cell, and give accents and spaces one spelling."""
    return unicodedata.normalize("NFC", cell.strip().replace("\xa0", " ").replace("\u202f", " "))


def tidied(column: pd.Series) -> pd.Series:
    """Return text as tidy categories, with empty cells missing. Typed columns are unchanged."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    codes, values = pd.factorize(column)
    spellings = np.array([*(tidy(str(value)) or None for value in values), None], dtype=object)
    merged, categories = pd.factorize(spellings)
    return pd.Series(pd.Categorical.from_codes(merged[codes], categories), column.index, name=column.name)


def distinct(column: pd.Series) -> pd.Series:
    """Return the column's distinct values as text, indexed by the row where each first occurs."""
    return column.drop_duplicates().dropna().astype(str).astype(object)


def spread(values: pd.Series, column: pd.Series) -> pd.Series:
    """Give each row of `column` the value that was parsed from the `distinct` cell that it repeats."""
    codes, _ = pd.factorize(column)
    return pd.Series(values.array.take(codes, allow_fill=True), column.index, name=column.name)


def sample(column: pd.Series) -> list[str]:
    """Return cells from all along the column, leaving out those that stand for a missing value."""
    filled = column.dropna()
    cells = map(str, filled.iloc[:: max(1, len(filled) // 200)])
    return [cell for cell in cells if not MISSING.fullmatch(cell)]


def mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    """Tell whether the pattern matches over half of the cells: one typing error does not change a column."""
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def require(good: Any, cells: pd.Series, expected: str) -> None:
    """Raise for the first cell that is not `good`, naming its row and column."""
    if not good.all():
        row = cells.index[np.argmin(good)]
        got = "an empty cell" if pd.isna(cells[row]) else quote(cells[row])
        raise ValueError(f"row {row}, column {quote(cells.name)}: expected {expected}, got {got}")
