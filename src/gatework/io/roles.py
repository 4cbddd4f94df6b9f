"""What a table's columns are for, as far as their names and cells tell. Every command and the forecaster ask here.

Each function looks among the columns that are still `free`. Where several fit equally, it asks for the option.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatework.io.cells import mostly
from gatework.io.dates import digit_dates, dotted_months
from gatework.io.languages import names_part
from gatework.io.spellings import CLOCK, MONTHS, in_english, is_dotted_clock
from gatework.io.table import Table
from gatework.io.times import DATE_NAME, date_parts
from gatework.quoting import listing

LABEL_NAME = re.compile(r"(?i)label|class|target|category|y|output")
_SENTENCE_NAME = re.compile(r"(?i)sent(ence)?[ _]?(id|idx|index|no\.?|number|#)?")
_TAG_NAME = re.compile(r"(?i)(ner[ _]?)?tags?|ner")
_SUBJECT_NAME = re.compile(r"(?i)(subject|participant|patient|person|user|session|recording|trial)([ _]?(id|no\.?))?")
_WORD_NAME = re.compile(r"(?i)words?|tokens?|form")
_ROW_NAME = re.compile(r"(?i)column \d+|unnamed.*|index|id|row|no\.?|#")
_ID_NAME = re.compile(r"(?i)(.*[ _])?id|index|row|unnamed.*|no\.?|#")
_STEP_NAME = re.compile(r"(?i)t|(time|timestamp|date|step|sample)([ _(\[].*)?")
_PERIOD_NAME = re.compile(r"(?i)time( ?[(\[].*)?|t|year|quarter|month|week|day|period|step")
_CALENDAR_NAME = re.compile(r"(?i)year|quarter|month|week|weekday|dow|(day|date|week)[ _]?of[ _]?(week|month|year)")
_DATE_LIKE = re.compile(r"(?=.{5,45}$)(?:(?:.*\D)?(?:19|20)\d\d(?:\D.*)?|\d\d?[-/]\d\d?)")


def find_dates(table: Table, free: Sequence[str], *, spare: bool = True) -> list[str]:
    """Return the columns that together give each row's date, trying the plainest evidence first.

    Unless a column of numbers is `spare`, only its name can make it the time rather than the target.
    """
    numeric = [name for name in free if table.holds_numbers(name)]
    named = [name for name in numeric if DATE_NAME.fullmatch(name)]
    dates = _dates(table, free) or [name for name in named if len(table.sample(name)[0]) > 4]
    if not dates and (parts := date_parts(table, free)):
        return list(parts.values())
    dates = (
        dates
        or named
        or [name for name in numeric if spare and _counts_dates(table, name)]
        or [name for name in numeric if spare and _counts_years(table, name) and names_part(name, "year")]
    )
    return _only(dates, "is the time", "--time (time= in Python)") and dates + _clock(table, dates[0], free)


def find_time(table: Table, free: Sequence[str], *, spare: bool = True) -> list[str]:
    """Like `find_dates`, or else a column of numbers that is named like a time or counts the rows."""
    if dates := find_dates(table, free, spare=spare) or find_unreadable_dates(table, free):
        return dates
    numeric = [name for name in free if spare and table.holds_numbers(name)]
    named = [name for name in numeric if _counts_years(table, name)]
    named = named or [name for name in numeric if _PERIOD_NAME.fullmatch(name)]
    return _only(named, "is the time", "--time") or [name for name in numeric if _counts_rows(table, name)][:1]


def find_unreadable_dates(table: Table, free: Sequence[str]) -> list[str]:
    """Return text that looks like dates in a form that is not known. Rows in its order may run backwards."""
    for name in free:
        cells = table.sample(name)
        if len(set(cells)) < 2 or table.holds_numbers(name):
            continue
        if DATE_NAME.fullmatch(name) or mostly(_DATE_LIKE, cells) or _holds_months_out_of_order(table.cells[name]):
            return [name]
    return []


def find_order(table: Table, free: Sequence[str]) -> list[str]:
    """Return the columns that put a recording's steps in order. A month or a counter may be an input there."""
    dates = _only(_dates(table, free), "is the time", "--time")
    named = [name for name in free if _STEP_NAME.fullmatch(name)]
    return dates + _clock(table, dates[0], free) if dates else _only(named, "is the time", "--time")


def find_series(table: Table, times: Sequence[str], free: Sequence[str]) -> list[str]:
    """Return the fewest columns that tell apart the rows of each time, if times repeat and some do."""
    keys = [name for name in free if _holds_labels(table, name)] if times else []
    if not keys or not table.cells.duplicated(times).any():
        return []
    cells = table.cells.drop_duplicates()
    steps = len(cells[times].drop_duplicates())
    most = len(cells) / max(2, steps / 4)  # the order numbers of a log would make a series of each row
    keys = [name for name in keys if 1 < cells[name].nunique() <= most]
    if steps > 0.75 * len(cells) or cells.duplicated([*times, *keys]).any():
        return []
    # Numbers and varied columns go first, since they can tell rows apart by chance.
    for key in sorted(keys, key=lambda name: (not table.holds_numbers(name), -cells[name].nunique())):
        fewer = [name for name in keys if name != key]
        keys = keys if cells.duplicated([*times, *fewer]).any() else fewer
    return keys if len(cells[keys].drop_duplicates()) <= most else []


def find_measure(table: Table, free: Sequence[str]) -> str:
    """Return the one column of numbers to forecast."""
    numeric = [name for name in free if table.holds_numbers(name)]
    values = [name for name in numeric if not (_ROW_NAME.fullmatch(name) and _counts_rows(table, name))]
    values = [name for name in values if not _CALENDAR_NAME.fullmatch(name)] or values or numeric
    if not values:
        raise ValueError(f"expected a column of numbers to forecast, got none among {listing(table.names)}")
    return _only(values, "to forecast", "--target")[0]


def find_label(table: Table) -> str:
    """Return the column to learn to predict: the one that is named so, or else the last."""
    if table.names[-1] == f"column {len(table.names)}":
        raise ValueError(
            "cannot tell what to predict in a table with no header; name it, as in --target 'column 1', "
            "or give --wide for a regressor of a UCR file"
        )
    named = [name for name in table.names if LABEL_NAME.fullmatch(name)]
    return (_only(named, "to predict", "--target") or table.names)[-1]


def find_subject(table: Table, free: Sequence[str]) -> list[str]:
    """In a table of steps, return the columns whose names say that they tell the recordings apart."""
    return [
        name for name in free if _SUBJECT_NAME.fullmatch(name) and table.cells[name].nunique() < len(table.cells) / 4
    ]


def find_tag(table: Table) -> str:
    """In a table of words, return the column of their tags."""
    named = _only([name for name in table.names if _TAG_NAME.fullmatch(name)], "to predict", "--target")
    return named[0] if named else find_label(table)


def find_sentence(table: Table, free: Sequence[str]) -> list[str]:
    """In a table of words, return the column that says which sentence each is in, if there is one."""
    named = [name for name in free if _SENTENCE_NAME.fullmatch(name)]
    repeating = [
        name for name in free if is_id(table, name) and (table.cells[name] == table.cells[name].shift()).mean() > 0.25
    ]
    return _only(named or repeating, "numbers the sentences", "--series")


def find_word(table: Table, free: Sequence[str]) -> str:
    """In a table of words, return their column: the one that is named so, or else the only one of text."""
    named = [name for name in free if _WORD_NAME.fullmatch(name)]
    if not (found := named or [name for name in free if not table.holds_numbers(name)]):
        raise ValueError(f"expected a column of words, got none among {listing(table.names)}; name it with --input")
    return _only(found, "holds the words", "--input")[0]


def is_id(table: Table, name: str) -> bool:
    """Tell whether a column is named like an id, or has no name and counts the rows."""
    if name == "column 1" and len(table.cells) > 2 and table.holds_numbers(name):
        return bool((table.numbers(name).diff().iloc[1:] == 1).all())
    return bool(_ID_NAME.fullmatch(name))


def _only(names: list[str], role: str, option: str) -> list[str]:
    if len(names) > 1:
        raise ValueError(f"cannot tell which of {listing(names)} {role}; name it with {option}")
    return names


def _dates(table: Table, free: Sequence[str]) -> list[str]:
    """The columns of dates, less any that only stamp the whole table."""
    dates = [name for name in free if table.holds_dates(name)]
    return [name for name in dates if len(dates) > 1 and table.cells[name].nunique() > 1] or dates


def _clock(table: Table, date: str, free: Sequence[str]) -> list[str]:
    """The column with the time of day, if the dates repeat for want of one."""
    others = [name for name in free if name != date and not table.holds_dates(name)]
    if any(re.search(r"\d:\d\d", cell) and " 00:00" not in cell for cell in table.sample(date)):
        return []
    cells = {name: table.sample(name) for name in others}
    clocks = [name for name in others if mostly(CLOCK, cells[name]) or is_dotted_clock(name, cells[name])]
    clocks = clocks or [name for name in others if _holds_hours(table, name) and names_part(name, "hour")][:1]
    if not clocks or table.cells[date].is_unique:
        return []
    if len(clocks) > 1:
        raise ValueError(f"cannot tell which of {listing(clocks)} is the time of day; give --time DATE,CLOCK")
    return clocks


def _holds_hours(table: Table, name: str) -> bool:
    cells = table.sample(name)
    return bool(cells) and all(cell.isdecimal() and int(cell) <= 24 for cell in cells)


def _holds_labels(table: Table, name: str) -> bool:
    is_measure = table.holds_numbers(name) and not all(map(str.isdecimal, table.sample(name)))
    return not is_measure and not _CALENDAR_NAME.fullmatch(name)


def _holds_months_out_of_order(column: pd.Series) -> bool:
    """Whether a column has months with no years, other than one after another."""
    cells = column.dropna().head(200).astype(str)
    if cells.nunique() not in range(3, 13) or not set(months := in_english(cells)) <= set(MONTHS):
        return False
    return bool((np.diff([MONTHS.index(month) for month in months]) % 12 > 1).any())


def _digits(table: Table, name: str) -> pd.Series | None:
    """A column's distinct values, if it holds whole numbers written as bare digits."""
    cells = table.sample(name)
    return table.numbers(name).drop_duplicates() if cells and all(map(str.isdecimal, cells)) else None


def _counts_dates(table: Table, name: str) -> bool:
    """Whether a column holds dates such as 19580329 or 03.2021."""
    if len(table.sample(name)[0]) < 6:
        return False
    values = _digits(table, name)
    return (dotted_months(table.cells[name]) if values is None else digit_dates(values)) is not None


def _counts_years(table: Table, name: str) -> bool:
    values = _digits(table, name) if len(table.sample(name)[0]) == 4 else None
    if values is None or not (values.is_monotonic_increasing or values.is_monotonic_decreasing):
        return False
    return bool(values.between(1000, 2200).all() and values.diff().abs().median() == 1)


def _counts_rows(table: Table, name: str) -> bool:
    """Whether a column numbers the rows from 0 or 1. One named like an index may start over."""
    values = _digits(table, name)
    if values is None or (len(values) < len(table.cells) and not _ROW_NAME.fullmatch(name)):
        return False
    ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing or _ROW_NAME.fullmatch(name)
    return bool(ordered and len(values) > 2 and values.min() <= 1 and np.ptp(values.to_numpy()) == len(values) - 1)
