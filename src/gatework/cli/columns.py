"""Which columns of a table hold the sequences, and in what arrangement."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from gatework.cli.readers import Table, select_history
from gatework.cli.readers.text import listing, quote

TARGET_NAME = re.compile(r"(?i)label|class|target|category|y|output")
ID_NAME = re.compile(r"(?i)(.*[ _])?id|index|row|unnamed.*|no\.?|#")
TIME_NAME = re.compile(r"(?i)t|(time|timestamp|date|step|sample)([ _(\[].*)?")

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

    def __str__(self) -> str:
        roles = {"input": self.inputs, "target": self.targets, "series": [self.series], "time": [self.time]}
        named = (f"{role}: {listing(names, 5)}" for role, names in roles.items() if any(names))
        return "; ".join([f"each row is {ROW_IS[self.arrangement or 'wide']}", *named])

    def completed(self, table: Table) -> "Columns":
        """With the roles that the user left open filled in. Unless told, a row is a string or a whole series."""
        targets = [table.find(name, "--target") for name in self.targets]
        inputs = [table.find(name, "--input") for name in self.inputs]
        series = self.series and table.find(self.series, "--series")
        if both := set(inputs) & {*targets, series}:
            raise ValueError(f"expected each column in one role, got {quote(both.pop())} twice")
        free = [name for name in table.names if name not in (*inputs, *targets, series)]
        time = self.time or (_time_column(table, free) if self.arrangement == "long" else None)
        timing = (time or "").casefold().split(",")
        offered = inputs or [n for n in free if n.casefold() not in timing and not _is_id(table, n)]
        numeric = [name for name in offered if table.holds_numbers(name)]
        if self.arrangement in (None, "text") and (text := _text_column(table, offered, numeric)):
            return Columns("text", [text], targets)
        if not (inputs or numeric) or self.arrangement == "text":
            wanted = "text" if self.arrangement == "text" else "numbers"
            raise ValueError(f"expected a column of {wanted} to read, got none among {listing(table.names)}")
        return Columns(self.arrangement or "wide", inputs or numeric, targets, series, time)

    def read(self, table: Table, dayfirst: bool | None) -> tuple[list[Any], list[Any], list[Any]]:
        """The sequences, a name for each, and the positions of the rows that each is made of, in time order."""
        present = {name.casefold() for name in table.names}
        if missing := [name for name in self.inputs if name.casefold() not in present]:
            raise ValueError(f"expected the columns that the model was trained on, but got no {listing(missing)}")
        inputs, count = [table.find(name, "--input") for name in self.inputs], len(table.cells)
        if self.arrangement == "text":
            return table.text(inputs[0]), list(range(1, count + 1)), list(np.arange(count)[:, None])
        values = np.column_stack([table.numbers(name) for name in inputs])
        if self.arrangement == "wide":
            return list(values), list(range(1, count + 1)), list(np.arange(count)[:, None])
        order = _time_order(table, self.time, dayfirst) if self.time else np.arange(count)
        keys = table.labels(table.find(self.series, "--series")).to_numpy() if self.series else np.ones(count, int)
        groups = {name: rows.to_numpy() for name, rows in pd.Series(order).groupby(keys[order], sort=False)}
        return [values[rows] for rows in groups.values()], list(groups), list(groups.values())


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


def _time_order(table: Table, time: str, dayfirst: bool | None) -> Any:
    """The positions of the rows, oldest first."""
    marker = "\0position"
    numbered = replace(table, cells=table.cells.assign(**{marker: np.arange(len(table.cells))}))
    return select_history(numbered, time=time, target=[marker], dayfirst=dayfirst).frame[marker].to_numpy(int)
