"""Headers that name periods, as in a table with a column for each month."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatework.io.dates import digit_dates, dotted_months
from gatework.io.spellings import CLOCK, MONTHS, are_dates, in_english, is_date


def period_headings(row: list[str]) -> tuple[str, list[str]]:
    """Return the part of a time that most of a row's cells name, such as "year", and those cells; or no part."""
    filled = [cell for cell in row if cell]
    for part, cells in _readings(filled):
        if len(set(cells)) == len(cells) >= max(3, len(filled) / 2):
            return part, cells
    return "", []


def _readings(row: list[str]) -> Iterator[tuple[str, list[str]]]:
    def matching(pattern: str | re.Pattern[str]) -> list[str]:
        return [cell for cell in row if re.fullmatch(pattern, cell)]

    if are_dates(dates := list(filter(is_date, row))):
        yield "date", dates
    if (digits := matching("[0-9]{6}|[0-9]{8}")) and digit_dates(pd.Index(digits).astype(int)) is not None:
        yield "date", digits
    if (dotted := matching(r"\d\d\.\d{4}|\d{4}\.\d\d")) and dotted_months(pd.Series(dotted)) is not None:
        yield "date", dotted
    if set(np.diff(list(map(int, years := matching("(1[89]|20)[0-9]{2}"))))) in ({1}, {-1}):
        yield "year", years
    if len(quarters := matching("[qQ][1-4]")) == 4:
        yield "quarter", quarters
    if len(words := matching(r"\D{3,12}")) >= 12 and len(row) <= 24:
        months = [word for word in words if in_english([word])[0] in MONTHS]
        yield "month", months if sorted(in_english(months)) == sorted(MONTHS) else []
    yield "clock", matching(CLOCK)
