"""Which columns of a table hold the sequences, and in what arrangement."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatework.io import Table, read_time
from gatework.quoting import listing, quote

TARGET_NAME = re.compile(r"(?i)label|class|target|category|y|output")
ID_NAME = re.compile(r"(?i)(.*[ _])?id|index|row|unnamed.*|no\.?|#")
TIME_NAME = re.compile(r"(?i)t|(time|timestamp|date|step|sample)([ _(\[].*)?")

Rows = NDArray[np.int64]  # positions in a table
Arrangement = Literal["text", "wide", "long"]
ROW_IS = {"text": "a string", "wide": "a series", "long": "a step"}


@dataclass(frozen=True)
class Columns:
    """The roles of a table's columns. A model keeps them, so that it reads later files the same way."""

    arrangement: Arrangement | None = None
    inputs: Sequence[str] = ()
    targets: Sequence[str] = ()
    series: str | None = None
    time: str | None = None
    length: int | None = None  # of every series in training, where no columns were named

    def __str__(self) -> str:
        roles = {"input": self.inputs, "target": self.targets, "series": [self.series], "time": [self.time]}
        named = (f"{role}: {listing(names, 5)}" for role, names in roles.items() if any(names))
        length = f" of {self.length:,} steps" if self.length else ""
        return "; ".join([f"each row is {ROW_IS[self.arrangement or 'wide']}{length}", *named])

    def completed(self, table: Table) -> "Columns":
        """With the roles that the user left open filled in. Unless told, a row is a string or a whole series."""
        targets = [table.find(name, "--target") for name in self.targets]
        inputs = [table.find(name, "--input") for name in self.inputs]
        series = self.series and table.find(self.series, "--series")
        if both := set(inputs) & {*targets, series}:
            raise ValueError(f"expected each column in one role, got {quote(both.pop())} twice")
        free = [name for name in table.names if name not in (*inputs, *targets, series)]
        time = self.time or (_time_column(table, free) if self.arrangement == "long" else None)
        times = table.find_all([time], "--time") if time else []
        offered = inputs or [name for name in free if name not in times and not _is_id(table, name)]
        if not offered:
            raise ValueError(f"expected a column to read besides targets, ids and times, got {listing(table.names)}")
        numeric = [name for name in offered if table.holds_numbers(name)]
        if self.arrangement in (None, "text") and (text := _text_column(table, offered, numeric)):
            return Columns("text", [text], targets)
        if not (inputs or numeric) or self.arrangement == "text":
            wanted = "text" if self.arrangement == "text" else "numbers"
            raise ValueError(f"expected a column of {wanted} to read, got none among {listing(table.names)}")
        return Columns(self.arrangement or "wide", inputs or numeric, targets, series, time)

    def time_columns(self, table: Table) -> list[str]:
        """The columns that put the steps in order, if each row is a step."""
        return table.find_all([self.time], "--time") if self.time and self.arrangement == "long" else []

    def rows(self, table: Table, dayfirst: bool | None) -> dict[Any, Rows]:
        """For the name of each sequence, the positions of the rows that it is made of, oldest first."""
        positions = np.arange(len(table.cells))
        if self.arrangement != "long":
            return dict(enumerate(positions[:, None], 1))
        names = table.labels(table.find(self.series, "--series")).to_numpy() if self.series else 1
        steps = pd.DataFrame({"name": names, "position": positions})
        if columns := self.time_columns(table):
            steps = steps.assign(time=read_time(table, columns, dayfirst).array).sort_values("time", kind="stable")
            _check_repeats(table, steps)
        return {name: rows.to_numpy() for name, rows in steps.groupby("name", sort=False)["position"]}

    def sequences(self, table: Table, rows: Iterable[Rows]) -> list[Any]:
        """The string or the series that each group of rows holds."""
        if missing := [name for name in self.inputs if not table.has(name)]:
            raise ValueError(f"expected the columns that the model was trained on, but got no {listing(missing)}")
        inputs = [table.find(name, "--input") for name in self.inputs]
        if self.arrangement == "text":
            return table.text(inputs[0])
        values = np.column_stack([table.numbers(name) for name in inputs])
        return [values[own] for own in rows] if self.arrangement == "long" else list(values)


def likely_target(table: Table) -> str:
    """The column that is named like a target, or else the last one."""
    if table.names[-1] == f"column {len(table.names)}":
        raise ValueError(
            "cannot tell what to predict in a table with no header; name it, as in --target 'column 1', "
            "or give --wide for a regressor of a UCR file"
        )
    named = [name for name in table.names if TARGET_NAME.fullmatch(name)]
    if len(named) > 1:
        raise ValueError(f"cannot tell which of {listing(named)} to predict; name it with --target")
    return (named or table.names)[-1]


def _is_id(table: Table, name: str) -> bool:
    """Whether a column is named like an id, or has no name and counts the rows."""
    if name == "column 1" and len(table.cells) > 2 and table.holds_numbers(name):
        return bool((table.numbers(name).diff().iloc[1:] == 1).all())
    return bool(ID_NAME.fullmatch(name))


def _time_column(table: Table, names: list[str]) -> str | None:
    times = [n for n in names if table.holds_dates(n)] or [n for n in names if TIME_NAME.fullmatch(n)]
    if len(times) > 1:
        raise ValueError(f"cannot tell which of {listing(times)} is the time; name it with --time")
    return next(iter(times), None)


def _text_column(table: Table, offered: list[str], numeric: list[str]) -> str | None:
    """The column with the most text, if that outweighs the numbers, as a name beside a series does not."""
    worded = [name for name in offered if name not in numeric and not table.holds_dates(name)]
    lengths = {name: float(np.mean([len(cell) for cell in table.text(name)])) for name in worded}
    longest = max(lengths, key=lengths.__getitem__, default=None)
    return longest if longest and lengths[longest] > 5 * len(numeric) else None


def _check_repeats(table: Table, steps: pd.DataFrame) -> None:
    """A coarse clock repeats times in rows that are in order. Sorting any others would shuffle series together."""
    repeats = steps["position"][steps.duplicated(["name", "time"])]
    if repeats.empty:
        return
    found = f"row {table.cells.index[repeats.min()]} repeats an earlier time"
    remedy = "if the rows belong to different series, name the column that tells them apart with --series"
    if not steps.groupby("name")["position"].is_monotonic_increasing.all():
        raise ValueError(f"{found}; {remedy}")
    table.notes.append(f"{found}, so the file's order was kept; {remedy}")
