"""Choosing a table's time, target, series and known columns for a forecast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatework.io.cells import mostly, sample
from gatework.io.dates import CLOCK, digit_dates, dotted_months
from gatework.io.table import Table
from gatework.io.times import DATE_NAME, PARTS, make_a_date, read_time
from gatework.quoting import listing, quote

_TIME_NAME = re.compile(rf"{DATE_NAME.pattern}|time|t|year|quarter|month|week|day|period|step")
_ROW_NAME = re.compile(r"(?i)column \d+|unnamed.*|index|id|row|no\.?|#")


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
    times = table.find_all([time] if time else [], "--time")
    targets, knowns = table.find_all(target, "--target"), table.find_all(known, "--known")
    series = table.find(series, "--series") if series else None
    named = [*times, *targets, *knowns, *([series] if series else [])]
    if twice := [name for name in named if named.count(name) > 1]:
        raise ValueError(f"expected each column in one role, got {quote(twice[0])} twice")
    free = [name for name in table.names if name not in named]
    numeric = [name for name in free if table.holds_numbers(name)]
    times = times or _find_time(table, free, numeric, spare=bool(targets) or len(numeric) > 1)
    targets = targets or [_find_target(table, [name for name in numeric if name not in times])]

    columns = {name: _read_target(table, name) for name in targets}
    columns |= {name: table.numbers(name) if table.holds_numbers(name) else table.cells[name] for name in knowns}
    if series:
        columns = {series: table.labels(series)} | columns
        table.notes += _lookalikes(columns[series])
    time = ",".join(times) or None  # as --time would name it, so that a saved forecaster finds it again
    frame = pd.DataFrame(columns)
    if time:
        frame.insert(0, time, read_time(table, times, dayfirst))
        frame = frame.sort_values(time, kind="stable")

    roles = {"time": times, "target": targets, "series": [series] if series else [], "known": knowns}
    roles["not used"] = [name for name in free if name not in times + targets]
    used = "; ".join(f"{role}: {listing(names)}" for role, names in roles.items() if names)
    notes = [*table.notes, used if times else f"no time column, so rows are taken in order; {used}"]
    return History(frame.reset_index(drop=True), time, targets, series, knowns, notes)


def _read_target(table: Table, name: str) -> pd.Series:
    values = table.numbers(name)
    if values.isna().all():
        raise ValueError(f"expected numbers in column {quote(name)}, got none")
    if missing := values.isna().sum():
        table.notes.append(f"missing values in {quote(name)}: {missing}")
    return values


def _lookalikes(ids: pd.Series) -> list[str]:
    """Return a note on ids that may be one series, typed in two ways."""
    spellings = pd.Series(ids.cat.categories.astype(str))
    alike = spellings[spellings.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)]
    return [f"took these as separate series, though they look alike: {listing(alike)}"] if len(alike) else []


def _find_time(table: Table, free: list[str], numeric: list[str], spare: bool) -> list[str]:
    """Return the columns that together give the time, trying the plainest evidence first.

    Unless a column of numbers is `spare`, only its name can make it the time rather than the target.
    """
    numeric = [name for name in numeric if spare or DATE_NAME.fullmatch(name)]
    parts = {name.lower(): name for name in free if name.lower() in PARTS}
    dates = [name for name in free if table.holds_dates(name)]
    dates = [name for name in dates if table.cells[name].nunique() > 1] or dates
    if not dates and make_a_date(parts):
        return [parts[part] for part in PARTS if part in parts]
    dates = (
        dates
        or [name for name in numeric if DATE_NAME.fullmatch(name)]
        or [name for name in numeric if _counts_dates(table, name)]
        or [name for name in numeric if _TIME_NAME.fullmatch(name)]
        or [name for name in numeric if _counts_rows(table, name)][:1]
    )
    if len(dates) > 1:
        raise ValueError(f"cannot tell which of {listing(dates)} is the time; name it with --time")
    return dates and dates + _find_clock(table, dates[0], free)


def _find_clock(table: Table, date: str, free: list[str]) -> list[str]:
    """Return the column with the time of day, if there is one and the dates lack it."""
    if any(":" in cell and "00:00:00" not in cell for cell in sample(table.cells[date])):
        return []
    clocks = [name for name in free if mostly(CLOCK, sample(table.cells[name]))]
    if len(clocks) > 1:
        raise ValueError(f"cannot tell which of {listing(clocks)} is the time of day; give --time DATE,CLOCK")
    return clocks or [name for name in free if name.lower() == "hour" and name != date][:1]


def _find_target(table: Table, numeric: list[str]) -> str:
    values = [name for name in numeric if not (_ROW_NAME.fullmatch(name) and _counts_rows(table, name))]
    values = values or numeric
    if not values:
        raise ValueError(f"expected a column of numbers to forecast, got none among {listing(table.names)}")
    if len(values) > 1:
        raise ValueError(f"cannot tell which of {listing(values)} to forecast; name it with --target")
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
