"""A table's rows as arrays, before they are laid on a grid."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gatework.estimators.forecasting.columns import Columns, numbers
from gatework.estimators.forecasting.series import Values
from gatework.estimators.forecasting.times import Ints, as_times, distinct_times, show
from gatework.io.zones import clocks_repeat

HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Rows:
    """For each row its series, as a place in `ids`, its time, its targets and its covariates, in any order.

    `notes` says what was done to them.
    """

    ids: list[Any]
    owners: Ints
    times: pd.Index
    values: Values
    known: Values
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, table: pd.DataFrame, columns: Columns) -> Self:
        """Without a time column, each series' rows are numbered."""
        owners, ids = columns.owners(table)
        times = pd.Series(owners).groupby(owners).cumcount() if columns.time is None else table[columns.time]
        return cls(ids, owners, pd.Index(times), numbers(table, columns.target), columns.covariates(table))

    @property
    def series(self) -> pd.Categorical | None:
        """Each row's id, if a column gave them."""
        return None if self.ids == [None] else pd.Categorical.from_codes(self.owners, pd.Index(self.ids, object))

    def groups(self) -> list[Ints]:
        """The rows of each series."""
        return np.split(np.argsort(self.owners, kind="stable"), np.cumsum(np.bincount(self.owners))[:-1])

    def take(self, rows: Any) -> Self:
        """Some of the rows."""
        return replace(self, **{name: getattr(self, name)[rows] for name in ("owners", "times", "values", "known")})

    def noting(self, note: str) -> Self:
        """With one more note."""
        return replace(self, notes=(*self.notes, note))

    def without_repeats(self) -> Self:
        """One row for each time, where repeats are an overlap of exports or a clock change. Others stay."""
        ranks, distinct = distinct_times(self.times)
        keys = self.owners * len(distinct) + ranks
        if np.diff(np.sort(keys)).all():
            return self
        cells = pd.DataFrame(np.hstack([self.values, self.known]))
        rows = self
        # Where every value is the same, as in a log of single sales, equal rows are separate events.
        if (copies := cells.assign(key=keys).duplicated().to_numpy()).any() and len(np.unique(self.values)) > 1:
            rows = self.take(~copies).noting(f"passed over rows that repeat an earlier one exactly: {copies.sum():,}")
            keys, cells = keys[~copies], cells[~copies]
        if not (later := pd.Index(keys).duplicated()).any():
            return rows
        twice = as_times(rows.times[later].unique())
        if not (pd.Index(keys[later]).is_unique and _is_clock_change(twice, distinct)):
            return self
        values, known = np.hsplit(cells.groupby(keys, sort=False).mean().to_numpy(), [self.values.shape[1]])
        note = f"took the repeated {show(twice[0])} for a clock change, and the mean of its two rows"
        return replace(rows.take(~later), values=values, known=known).noting(note)


def _is_clock_change(twice: pd.Index, times: pd.Index) -> bool:
    is_local = isinstance(times, pd.DatetimeIndex) and times.tz is None
    return is_local and (times[1:] - times[:-1]).median() <= HOUR and clocks_repeat(twice)
