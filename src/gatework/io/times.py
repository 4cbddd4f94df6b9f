"""The time of each row of a table: dates, dates in parts, dates as numbers, or a plain count."""

import re
from collections.abc import Collection

import pandas as pd

from gatework.io.cells import require, tidied
from gatework.io.dates import digit_dates, dotted_months, parse_dates
from gatework.io.table import Table
from gatework.quoting import listing, quote

DATE_NAME = re.compile(r"(?i)(.*[ _])?(date|datetime|timestamp|datum|fecha|ds)")
PARTS = ("year", "quarter", "month", "day", "hour", "minute")
_EPOCHS = {  # the least and greatest plausible value, the unit, the origin and the precision
    "spreadsheet serial dates": (1e4, 8e4, "D", "1899-12-30", "s"),
    "Unix time in seconds": (1e8, 5e9, "s", "unix", "ms"),
    "Unix time in milliseconds": (1e11, 5e12, "ms", "unix", "ms"),
}


def read_time(table: Table, names: list[str], dayfirst: bool | None) -> pd.Series:
    """Return each row's time, as a datetime or a number, from one column or from several that hold its parts."""
    for name in names:
        require(table.cells[name].notna(), table.cells[name], "a date or time")
    first, *rest = names
    column = table.cells[first]
    if rest:
        return parse_dates(_joined(table, names, dayfirst), dayfirst, table.notes)
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if not table.holds_numbers(first):
        return parse_dates(column, dayfirst, table.notes)
    if (months := dotted_months(column)) is not None:
        return months
    return _numeric_time(table, first)


def make_a_date(parts: Collection[str]) -> bool:
    """Tell whether these `PARTS` are enough for a date."""
    return "year" in parts and ("month" in parts or "quarter" in parts)


def _numeric_time(table: Table, name: str) -> pd.Series:
    """Read digits as dates, spreadsheet serial numbers or Unix time, or else leave them as a count."""
    numbers = table.numbers(name)
    require(numbers.abs() < 2**53, table.cells[name], "a date or time")
    if (dates := digit_dates(numbers)) is not None:
        return pd.Series(dates, numbers.index)
    if DATE_NAME.fullmatch(name) or name.lower() in ("time", "month"):
        if numbers.between(1e7, 1e8).all():  # YYYYMMDD with a mistake, which the parser will point to
            return parse_dates(tidied(numbers.astype("int64").astype(str) + " 0:00"), None, table.notes)
        for meaning, (low, high, unit, origin, precision) in _EPOCHS.items():
            if numbers.between(low, high).all():
                table.notes.append(f"read {quote(name)} as {meaning}")
                return pd.to_datetime(numbers, unit=unit, origin=origin).dt.round(precision).dt.as_unit("us")
    return numbers.astype("int64") if (numbers % 1 == 0).all() else numbers


def _joined(table: Table, names: list[str], dayfirst: bool | None) -> pd.Series:
    """Write a time that is spread over several columns as one column of text."""
    text = {name: table.cells[name].astype(str) for name in names}
    parts = {name.lower(): cells for name, cells in text.items()}
    if parts.keys() <= set(PARTS) and make_a_date(parts):
        month = parts["month"] if "month" in parts else "Q" + parts["quarter"].str[-1]
        joined = parts["year"] + "-" + month + ("-" + parts["day"] if "day" in parts else "")
        if "hour" in parts:
            joined += " " + parts["hour"] + ":" + (parts["minute"].str.zfill(2) if "minute" in parts else "00")
    elif len(names) == 2:
        date, clock = names
        days = read_time(table, [date], dayfirst).astype(str).str[:10]
        joined = days + " " + text[clock] + (":00" if table.holds_numbers(clock) else "")
    else:
        raise ValueError(f"expected a date and a time of day, or a year and its parts, got {listing(names)}")
    return tidied(joined.rename(" + ".join(names)))
