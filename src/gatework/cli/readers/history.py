"""Choosing a table's time, target, series and known columns for a forecast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatework.cli.readers.cells import mostly, require, sample, tidied
from gatework.cli.readers.dates import CLOCK, dotted_months, parse_dates
from gatework.cli.readers.table import Table
from gatework.cli.readers.text import listing, quote
from gatework.estimators.forecasting.times import digit_dates

_DATE_NAME = re.compile(r"(?i)(.*[ _])?(date|datetime|timestamp|datum|fecha|ds)")
_TIME_NAME = re.compile(rf"{_DATE_NAME.pattern}|time|t|year|quarter|month|week|day|period|step")
_ROW_NAME = re.compile(r"(?i)column \d+|unnamed.*|index|id|row|no\.?|#")
_PARTS = ("year", "quarter", "month", "day", "hour", "minute")


@dataclass(frozen=True)
class History:
    """A tidy table in time order, the names of its columns by role, and what to tell the user."""

    frame: pd.DataFrame
    time: str | None
    target: list[str]
    series: str | None
    known: list[str]
    notes: list[str]


def select_history(
    table: Table,
    *,
    time: str | None = None,
    target: Sequence[str] = (),
    series: str | None = None,
    known: Sequence[str] = (),
    dayfirst: bool | None = None,
) -> History:
    """Convert the columns that the user named, and find the time and target where they were not named.

    Each of `time`, `target` and `known` may join names with commas. Every row of the table is kept.
    """
    times = _find_all(table, [time] if time else [], "--time")
    targets, knowns = _find_all(table, target, "--target"), _find_all(table, known, "--known")
    series = table.find(series, "--series") if series else None
    named = [*times, *targets, *knowns, *([series] if series else [])]
    if twice := [name for name in named if named.count(name) > 1]:
        raise ValueError(f"expected each column in one role, got {quote(twice[0])} twice")
    free = [name for name in table.names if name not in named]
    numeric = [name for name in free if table.holds_numbers(name)]
    times = times or _find_time(table, free, numeric, spare=bool(targets) or len(numeric) > 1)
    targets = targets or [_find_target(table, [name for name in numeric if name not in times])]

    columns = {name: table.numbers(name) for name in targets}
    for name, values in columns.items():
        if values.isna().all():
            raise ValueError(f"expected numbers in column {quote(name)}, got none")
        if missing := values.isna().sum():
            table.notes.append(f"missing values in {quote(name)}: {missing}")
    columns |= {name: table.numbers(name) if table.holds_numbers(name) else table.cells[name] for name in knowns}
    if series:
        columns = {series: table.labels(series)} | columns
        table.notes += _lookalikes(columns[series])
    time = ",".join(times) or None  # as --time would name it, so that a saved forecaster finds it again
    frame = pd.DataFrame(columns)
    if time:
        frame.insert(0, time, _read_time(table, times, dayfirst))
        frame = frame.sort_values(time, kind="stable")

    roles = {"time": times, "target": targets, "series": [series] if series else [], "known": knowns}
    roles["not used"] = [name for name in free if name not in times + targets]
    used = "; ".join(f"{role}: {listing(names)}" for role, names in roles.items() if names)
    notes = [*table.notes, used if times else f"no time column, so rows are taken in order; {used}"]
    return History(frame.reset_index(drop=True), time, targets, series, knowns, notes)


def _lookalikes(ids: pd.Series) -> list[str]:
    """Return a note on ids that may be one series, typed in two ways."""
    spellings = pd.Series(ids.cat.categories.astype(str))
    alike = spellings[spellings.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)]
    return [f"took these as separate series, though they look alike: {listing(alike)}"] if len(alike) else []


def _find_all(table: Table, given: Sequence[str], option: str) -> list[str]:
    names = [name for text in given for name in ([text] if table.has(text) else text.split(","))]
    return [table.find(name, option) for name in names]


def _find_time(table: Table, free: list[str], numeric: list[str], spare: bool) -> list[str]:
    """Return the columns that together give the time, trying the plainest evidence first.

    Unless a column of numbers is `spare`, only its name can make it the time rather than the target.
    """
    numeric = [name for name in numeric if spare or _DATE_NAME.fullmatch(name)]
    parts = {name.lower(): name for name in free if name.lower() in _PARTS}
    dates = [name for name in free if table.holds_dates(name)]
    dates = [name for name in dates if table.cells[name].nunique() > 1] or dates
    if not dates and "year" in parts and parts.keys() & {"month", "quarter"}:
        return [parts[part] for part in _PARTS if part in parts]
    dates = (
        dates
        or [name for name in numeric if _DATE_NAME.fullmatch(name)]
        or [name for name in numeric if _counts_dates(table, name)]
        or [name for name in numeric if _TIME_NAME.fullmatch(name)]
        or [name for name in numeric if _counts_rows(table, name)][:1]
    )
    if len(dates) > 1:
        raise ValueError(f"cannot tell which of {listing(dates)} is the time; name it with --time")
    if not dates:
        return []
    clocks = [name for name in free if mostly(CLOCK, sample(table.cells[name]))]
    if any(":" in cell and "00:00:00" not in cell for cell in sample(table.cells[dates[0]])):
        return dates
    if len(clocks) > 1:
        raise ValueError(f"cannot tell which of {listing(clocks)} is the time of day; give --time DATE,CLOCK")
    return dates + (clocks or [parts[part] for part in ("hour",) if part in parts and parts[part] not in dates])


def _find_target(table: Table, numeric: list[str]) -> str:
    values = [name for name in numeric if not (_ROW_NAME.fullmatch(name) and _counts_rows(table, name))]
    values = values or numeric
    if not values:
        raise ValueError(f"expected a column of numbers to forecast, got none among {listing(table.names)}")
    if len(values) > 1:
        raise ValueError(f"cannot tell which of {listing(values)} to forecast; name one or more with --target")
    return values[0]


def _digits(table: Table, name: str) -> pd.Series | None:
    """Return a column's distinct values if it holds whole numbers written as bare digits."""
    cells = sample(table.cells[name])
    return table.numbers(name).drop_duplicates() if all(map(str.isdecimal, cells)) else None


def _counts_dates(table: Table, name: str) -> bool:
    """Tell whether a column holds dates such as 19580329 or 03.2021, or a run of years."""
    values = _digits(table, name)
    if values is None:
        return dotted_months(table.cells[name]) is not None
    ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
    years = ordered and values.between(1000, 2200).all() and values.diff().abs().median() == 1
    return bool(years) or digit_dates(values) is not None


def _counts_rows(table: Table, name: str) -> bool:
    """Tell whether a column numbers the rows from 0 or 1. One named like an index may start over."""
    values = _digits(table, name)
    if values is None or (len(values) < len(table.cells) and not _ROW_NAME.fullmatch(name)):
        return False
    ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing or _ROW_NAME.fullmatch(name)
    return bool(ordered and len(values) > 2 and values.min() <= 1 and np.ptp(values.to_numpy()) == len(values) - 1)


def _read_time(table: Table, names: list[str], dayfirst: bool | None) -> pd.Series:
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


def _numeric_time(table: Table, name: str) -> pd.Series:
    """Read digits as dates, spreadsheet serial numbers or Unix time, or else leave them as a count."""
    numbers = table.numbers(name)
    require(numbers.abs() < 2**53, table.cells[name], "a date or time")
    if (dates := digit_dates(numbers)) is not None:
        return pd.Series(dates, numbers.index)
    if _DATE_NAME.fullmatch(name) or name.lower() in ("time", "month"):
        if numbers.between(1e7, 1e8).all():  # YYYYMMDD with a mistake, which the parser will point to
            return parse_dates(tidied(numbers.astype("int64").astype(str) + " 0:00"), None, table.notes)
        for low, high, seconds, origin, meaning in (
            (1e4, 8e4, 86400, "1899-12-30", "spreadsheet serial dates"),
            (1e8, 5e9, 1, "1970-01-01", "Unix time in seconds"),
            (1e11, 5e12, 1e-3, "1970-01-01", "Unix time in milliseconds"),
        ):
            if numbers.between(low, high).all():
                table.notes.append(f"read {quote(name)} as {meaning}")
                elapsed = (numbers * seconds).round(0 if seconds > 1 else 3) * 1000
                return np.datetime64(origin, "us") + elapsed.round().astype("int64").astype("timedelta64[ms]")
    return numbers.astype("int64") if (numbers % 1 == 0).all() else numbers


def _joined(table: Table, names: list[str], dayfirst: bool | None) -> pd.Series:
    """Write a time that is spread over several columns as one column of text."""
    text = {name: table.cells[name].astype(str) for name in names}
    parts = {name.lower(): cells for name, cells in text.items()}
    if parts.keys() <= set(_PARTS) and "year" in parts and parts.keys() & {"month", "quarter"}:
        month = parts["month"] if "month" in parts else "Q" + parts["quarter"].str[-1]
        joined = parts["year"] + "-" + month + ("-" + parts["day"] if "day" in parts else "")
        if "hour" in parts:
            joined += " " + parts["hour"] + ":" + (parts["minute"].str.zfill(2) if "minute" in parts else "00")
    elif len(names) == 2:
        date, clock = names
        days = _read_time(table, [date], dayfirst).astype(str).str[:10]
        joined = days + " " + text[clock] + (":00" if table.holds_numbers(clock) else "")
    else:
        raise ValueError(f"expected a date and a time of day, or a year and its parts, got {listing(names)}")
    return tidied(joined.rename(" + ".join(names)))
