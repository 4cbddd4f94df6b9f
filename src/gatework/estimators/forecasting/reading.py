"""From data in any form to a panel: a table, its columns' roles, its rows, their periods, and a grid."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gatework.estimators.forecasting.calendar import Calendar
from gatework.estimators.forecasting.columns import Columns, dates_among, plain, require_columns, with_time
from gatework.estimators.forecasting.frequency import infer_calendar
from gatework.estimators.forecasting.panel import Panel
from gatework.estimators.forecasting.periods import MANY_ABSENT, Spacing, by_period, means_by_period
from gatework.estimators.forecasting.rows import Rows
from gatework.estimators.forecasting.series import Series, Values
from gatework.estimators.forecasting.tables import as_table
from gatework.estimators.forecasting.times import Ints, as_times, distinct_times, show
from gatework.quoting import listing

MOST_STEPS_PER_ROW = 20  # once the grid has a million steps
MOST_ZEROS = 100_000_000  # steps, where those with no row are zeros
FEW_DATES = 10  # with no row, which are gaps whatever their share


def read_panel(data: Any, roles: Columns, spacing: Spacing) -> Panel:
    """Lay rows in any order on the grid of the calendar that they follow."""
    table, roles = as_table(data, roles)
    return _panel(*roles.completed(table, is_log=bool(spacing.every)), spacing)


def read_history(fitted: Panel, data: Any, time: Any = None, series: Any = None) -> Panel:
    """Read new data as a fitted panel's was. `time` and `series` name those columns, if they are called otherwise."""
    roles, named = fitted.columns.kept_for(data), Columns.named(time=time, series=series)
    renamed = {role: name for role in ("time", "series") if (name := getattr(named, role)) is not None}
    table, roles = as_table(data, replace(roles, **renamed))
    calendar, spacing = fitted.calendar, fitted.spacing
    table, columns = roles.completed(table, is_log=bool(spacing.every))
    if columns.time is None:
        return _panel(table, columns, Spacing())
    _, times = distinct_times(table[columns.time])
    if fitted.columns.time is None or not calendar.counts(times):
        panel = _panel(table, columns, Spacing(absent=spacing.absent))
        return replace(panel, calendar=replace(panel.calendar, holidays=()))  # the model's steps allow for none
    gaps = np.diff(calendar.ticks(times)) / calendar.step
    if len(gaps) > 2 and gaps.min() > 1.5 and not spacing.every and spacing.absent != "zero":
        raise ValueError(f"expected history at the fitted frequency, got rows {gaps.min():.0f} or more steps apart")
    return _panel(table, columns, spacing, calendar)


def read_future(panel: Panel, data: Any, horizon: int) -> Panel:
    """Take the covariates to come from a table. Without times its rows are in order; without ids they serve all."""
    if not panel.columns.known:
        raise ValueError("expected no future=, since the forecaster was fitted with no known= columns")
    table, _ = as_table(data, Columns(series=panel.columns.series))
    columns = replace(panel.columns, target=[])
    require_columns(table, columns.known, "known")
    if columns.time is not None:
        free = [name for name in table if name not in (*columns.known, *columns.keys)]
        table, time = with_time(table, [columns.time] if columns.time in table else dates_among(table, free))
        columns = replace(columns, time=time)
    if not any(name in table for name in columns.keys):
        columns = replace(columns, series=None)
    require_columns(table, columns.keys, "series")
    rows, dated = Rows.read(table, columns), columns.time is not None
    if dated:
        every = panel.spacing.every
        rows = means_by_period(rows, every) if every else rows.without_copies().without_repeated_hour()
    positions = panel.calendar.positions(rows.times, rows.series) if dated else np.asarray(rows.times)
    by_id, series = dict(zip(map(str, rows.ids), rows.groups(), strict=True)), []
    for s, steps in zip(panel.series, panel.calendar.future(panel.last, horizon)[1], strict=True):
        own = by_id.get(str(s.id if columns.keys else None), rows.owners[:0])
        own, ahead = (own, positions[own] - s.end) if dated else (own[:horizon], steps[: len(own)] - 1)
        known, wanted = s.known_ahead(steps[-1]), (ahead >= 0) & (ahead < steps[-1])
        known[ahead[wanted]] = rows.known[own[wanted]]
        series.append(replace(s, known=np.vstack([s.known[: len(s.values)], known])))
    return replace(panel, series=series)


def _panel(table: pd.DataFrame, columns: Columns, spacing: Spacing, calendar: Calendar | None = None) -> Panel:
    rows, absent = Rows.read(table, columns), spacing.absent
    if columns.time is not None and absent != "missing":
        _require_no_strays(distinct_times(rows.times)[1])
    if spacing.every:
        rows, periods, absent = by_period(rows, spacing)
        calendar = calendar or periods
    elif columns.time is None:
        calendar = Calendar()
    elif absent != "zero":  # which marks a log, whose equal rows are separate events
        rows = rows.without_copies().without_repeated_hour()
    calendar = calendar or infer_calendar(rows.times, rows.series, sparse=absent == "zero")
    positions = calendar.positions(rows.times, rows.series)
    # A series that has had no row lately has been zero for as long as any other has values.
    end = int(positions[~np.isnan(rows.values).all(axis=1)].max(initial=positions.min())) + 1
    grids = _grids(rows.groups(), positions, end if absent == "zero" else None)
    series, empty, last_rows = [], [], []
    for id_, (start, grid) in zip(rows.ids, grids, strict=True):
        values = np.where(grid[:, None] < 0, np.nan, rows.values[grid])
        known = np.where(grid[:, None] < 0, np.nan, rows.known[grid])
        if absent == "zero":
            values[: max(0, end - start)][grid[: max(0, end - start)] < 0] = 0
        for target, column in zip(columns.target, np.ascontiguousarray(values.T), strict=True):
            whole = Series(id_, plain(target), column, known, start)
            if (observed := whole.between(start, whole.end)) is None:
                empty.append(whole.name)
                continue
            own = grid[observed.start - start : observed.end - start]
            if absent is None and calendar.unit != "number":
                _require_few_absent(observed.name, observed.values, own)
            series.append(observed)
            last_rows.append(own[own >= 0][-1] if (own >= 0).any() else grid[0])
    if not series:
        raise ValueError(f"expected at least one value in the series {empty[0]!r}, got none")
    if empty:
        rows = rows.noting(f"left out the series with no values: {listing(empty)}")
    if count := sum(int((grid[: max(0, end - start)] < 0).sum()) for start, grid in grids):
        rows = rows.noting(f"steps with no row, taken as {absent or 'missing'}: {count:,}")
    ranks, times = distinct_times(rows.times, digits=calendar.unit != "number")
    last = times[ranks[last_rows]]
    if (zeros := np.array([s.end - 1 for s in series]) - positions[last_rows]).any():
        last = as_times(calendar.shifted(last, zeros), digits=False)
    return Panel(columns, calendar, series, last, spacing, rows.notes)


def _grids(groups: list[Ints], positions: Ints, end: int | None) -> list[tuple[int, Ints]]:
    """For each series, its first position and the row at each position from there on, or -1. All reach `end`."""
    spans = [(int(positions[rows].min()), int(positions[rows].max()) + 1) for rows in groups]
    spans = spans if end is None else [(start, max(stop, end)) for start, stop in spans]
    steps = sum(stop - start for start, stop in spans)
    if steps > max(1_000_000 if end is None else MOST_ZEROS, MOST_STEPS_PER_ROW * len(positions)):
        raise ValueError(
            f"expected few gaps, got {len(positions):,} rows over {steps:,} steps; is one of the times wrong? "
            "If the rows are a log, add them up with --every (every= in Python)"
        )
    grids = []
    for rows, (start, stop) in zip(groups, spans, strict=True):
        grid = np.full(stop - start, -1)
        grid[positions[rows] - start] = rows
        grids.append((start, grid))
    return grids


def _require_no_strays(times: pd.Index) -> None:
    """Refuse a date or two that lie further from the rest than those span, as a mistyped year does."""
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 20:
        return
    gaps = np.diff(times.asi8)
    before = int(gaps.argmax()) + 1
    if 2 * gaps.max() > gaps.sum() and min(before, len(times) - before) <= 2:
        raise ValueError(
            f"expected few gaps, got no row between {show(times[before - 1])} and {show(times[before])}; "
            "is one of the times wrong? If not, give --absent missing (absent= in Python)"
        )


def _require_few_absent(name: str, values: Values, grid: Ints) -> None:
    """Ask what dates with no row mean, if they are many, or if the values are counts that stop just short of zero."""
    if (count := int((grid < 0).sum())) <= FEW_DATES:
        return
    lacks_zeros = np.nanmin(values) == 1 and not np.nansum(values % 1)
    if count > len(grid) * (MANY_ABSENT / 4 if lacks_zeros else MANY_ABSENT):
        raise ValueError(
            f"{count / len(grid):.0%} of the dates in {name!r} have no row; give --absent zero if nothing happened "
            "on them, or --absent missing if their values are unknown (absent= in Python)"
        )
