"""From a table's rows to series on a grid, and from their forecasts back to a table."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gatework.estimators.forecasting.calendar import Calendar
from gatework.estimators.forecasting.columns import Columns, find_time, numbers, require_columns
from gatework.estimators.forecasting.frequency import infer_calendar
from gatework.estimators.forecasting.intervals import BANDS
from gatework.estimators.forecasting.series import Series, Values, pack, unpack
from gatework.estimators.forecasting.times import Ints, as_times, show
from gatework.quoting import listing
from gatework.storage import Tree

MOST_STEPS_PER_ROW = 20  # once the grid has a million steps


@dataclass(frozen=True)
class Panel:
    """Series that share a calendar, and the time of each one's last value."""

    columns: Columns
    calendar: Calendar
    series: list[Series]
    last: pd.Index

    @classmethod
    def read(cls, table: pd.DataFrame, columns: Columns, calendar: Calendar | None = None) -> Self:
        """Lay rows in any order on a calendar's grid. Without a time column, each series' rows are numbered."""
        owners, ids = _owners(table, columns.series)
        grouping = None if columns.series is None else table[columns.series]
        if columns.time is None:
            calendar, times = Calendar(), pd.Series(_row_numbers(owners))
            positions = times.to_numpy()
        else:
            times = table[columns.time]
            calendar = calendar or infer_calendar(times, grouping)
            positions = calendar.positions(times, grouping)
        values, covariates = numbers(table, columns.target), columns.covariates(table)
        series, last_rows = [], []
        for id_, (start, rows) in zip(ids, _grids(owners, positions), strict=True):
            grid, known = (np.where(rows[:, None] < 0, np.nan, each[rows]) for each in (values, covariates))
            for target, column in zip(columns.target, np.ascontiguousarray(grid.T), strict=True):
                whole = Series(id_, _plain(target), column, known, start)
                if (observed := whole.between(start, whole.end)) is None:
                    raise ValueError(f"expected at least one value in the series {whole.name!r}, got none")
                series.append(observed)
                last_rows.append(rows[observed.end - 1 - start])
        return cls(columns, calendar, series, as_times(times.iloc[last_rows], digits=calendar.unit != "number"))

    def tails(self, steps: int) -> Self:
        """The last steps of each series."""
        return replace(self, series=[s.tail(steps) for s in self.series])

    def with_future(self, table: pd.DataFrame, horizon: int) -> Self:
        """Take the covariates to come from a table. Without times its rows are in order; without ids they serve all."""
        columns = self.columns
        require_columns(table, columns.known, "known")
        time = columns.time
        if time is not None and time not in table:
            time = find_time(table, [name for name in table if name not in columns.known])
        grouping = columns.series if columns.series in table else None
        owners, ids = _owners(table, grouping)
        if time is None:
            positions = _row_numbers(owners)
        else:
            positions = self.calendar.positions(table[time], None if grouping is None else owners)
        by_id = dict(zip(map(str, ids), _groups(owners), strict=True))
        covariates, series = columns.covariates(table), []
        for s, steps in zip(self.series, self.calendar.future(self.last, horizon)[1], strict=True):
            rows = by_id.get(str(None if grouping is None else s.id), owners[:0])
            rows, ahead = (rows[:horizon], steps[: len(rows)] - 1) if time is None else (rows, positions[rows] - s.end)
            known, wanted = s.known_ahead(steps[-1]), (ahead >= 0) & (ahead < steps[-1])
            known[ahead[wanted]] = covariates[rows[wanted]]
            series.append(replace(s, known=np.vstack([s.known[: len(s.values)], known])))
        return replace(self, series=series)

    def tabulate(self, bands: Values, horizon: int) -> pd.DataFrame:
        """The rows of a forecast (series, band, step of the grid). Its covariates must all have been given."""
        times, steps = self.calendar.future(self.last, horizon)
        for i, s in enumerate(self.series if self.columns.known else ()):
            if (lacking := np.isnan(s.known_ahead(steps[i, -1])[steps[i] - 1]).any(1)).any():
                raise ValueError(
                    f"expected {listing(self.columns.known)} for each of the {horizon} times to forecast, "
                    f"got none for {s.name!r} at {show(times[i * horizon + lacking.argmax()])}; add rows with those "
                    "times and an empty target (or pass future= in Python)"
                )
        chosen = np.take_along_axis(bands, steps[:, None] - 1, axis=2)
        labels = {name: values.repeat(horizon) for name, values in self.labels().items()}
        return pd.DataFrame(labels | {"time": times} | {name: chosen[:, i].ravel() for i, name in enumerate(BANDS)})

    def labels(self) -> dict[str, pd.Index]:
        """The columns that tell the series apart in a result, with an entry for each."""
        targets = pd.Index([s.target for s in self.series])
        if self.columns.series is None:
            return {"series": targets}
        ids = {"series": pd.Index([s.id for s in self.series])}
        return ids | {"target": targets} if len(self.columns.target) > 1 else ids

    def to_tree(self) -> Tree:
        """The panel as JSON data and arrays."""
        last = self.last
        if isinstance(last, pd.DatetimeIndex):  # in one zone, since mixed offsets do not parse
            last = (last.tz_convert("UTC") if last.tz else last).map(pd.Timestamp.isoformat)
        columns = asdict(self.columns) | {"target": [_plain(name) for name in self.columns.target]}
        return {"columns": columns, "calendar": self.calendar.to_tree(), "last": last.tolist(), **pack(self.series)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The reverse of `to_tree`."""
        calendar, last = Calendar.from_tree(tree["calendar"]), as_times(tree["last"], digits=False)
        return cls(Columns(**tree["columns"]), calendar, unpack(tree), last)


def _owners(table: pd.DataFrame, series: Any) -> tuple[Ints, list[Any]]:
    """The number of each row's series, and their ids in order of appearance."""
    if series is None:
        return np.zeros(len(table), np.int64), [None]
    owners, ids = pd.factorize(table[series])
    if (owners < 0).any():
        raise ValueError(f"expected a series in every row of {series!r}, got {(owners < 0).sum()} empty")
    return owners, [_plain(id_) for id_ in ids.tolist()]


def _plain(label: Any) -> Any:
    """A label as a file can hold it."""
    return label if isinstance(label, str | int | float) else str(label)


def _row_numbers(owners: Ints) -> Ints:
    return np.asarray(pd.Series(owners).groupby(owners).cumcount())


def _groups(owners: Ints) -> list[Ints]:
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])


def _grids(owners: Ints, positions: Ints) -> list[tuple[int, Ints]]:
    """For each series, its first position and the row at each position from there on, or -1."""
    groups = _groups(owners)
    steps = sum(int(np.ptp(positions[rows])) + 1 for rows in groups)
    if steps > max(1_000_000, MOST_STEPS_PER_ROW * len(owners)):
        raise ValueError(
            f"expected few gaps, got {len(owners):,} rows over {steps:,} steps; is one of the times wrong?"
        )
    grids = []
    for rows in groups:
        start = int(positions[rows].min())
        grid = np.full(positions[rows].max() - start + 1, -1)
        grid[positions[rows] - start] = rows
        grids.append((start, grid))
    return grids
