"""The forecaster that users hold."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gatework.estimators.base import Estimator
from gatework.estimators.forecasting import saving
from gatework.estimators.forecasting.backtest import held_out_forecasts, summarise
from gatework.estimators.forecasting.columns import Columns
from gatework.estimators.forecasting.explanation import ended_series, findings_table, parts_table, summary
from gatework.estimators.forecasting.holidays import Holidays, as_mapping, is_code, read_holidays
from gatework.estimators.forecasting.intervals import BANDS, checked_levels
from gatework.estimators.forecasting.migration import upgraded
from gatework.estimators.forecasting.model import ForecastModel
from gatework.estimators.forecasting.panel import Panel
from gatework.estimators.forecasting.periods import Spacing
from gatework.estimators.forecasting.reading import read_future, read_history, read_panel
from gatework.estimators.forecasting.series import Series
from gatework.language.cell import Cell
from gatework.language.errors import check_size
from gatework.quoting import listing
from gatework.storage import Tree

LONGEST_HORIZON = 10_000


class Forecaster(Estimator):
    """Forecasts one series or many, `horizon` steps ahead, with 80% and 95% intervals.

    >>> Forecaster(horizon=12).fit(sales, time="month", target="units", series="shop").predict()

    The frequency, seasons, window, size and training length all come from the data. The effects of dates and
    covariates are taken out, and outliers and shocks bridged. Simple rules are then blended into a first forecast,
    and recurrent networks correct it as far as they proved right on held-out values.
    A fitted or saved forecaster holds the last window of each series.

    holidays: a code of the `holidays` package, such as "US" or "DE-BY", or a table or file of dates and names.
    every: add the rows up for each "hour", "day", "week", "month", "quarter" or "year", as a log of sales needs.
    aggregate: "sum" or "mean", for the rows of each such period.
    absent: what a date with no row means, "zero" or "missing". It must be given where there are many.

    The other options are `Estimator`'s.
    """

    def __init__(
        self,
        horizon: int = 12,
        *,
        holidays: Any = None,
        every: str | None = None,
        aggregate: str = "sum",
        absent: str | None = None,
        cell: Cell | str | None = None,
        random_state: Any = None,
        max_seconds: float | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(cell=cell, random_state=random_state, max_seconds=max_seconds, progress=progress)
        self.horizon = horizon
        self.holidays = holidays
        self.every = every
        self.aggregate = aggregate
        self.absent = absent

    def fit(self, data: Any, *, time: Any = None, target: Any = None, series: Any = None, known: Any = None) -> Self:
        """Learn one model for all the series in `data`. NaN is a missing value.

        data: a pandas or Polars Series or table, an array (time,) or (time, series), or a list of arrays.
        time: the column of dates or numbers. By default the index or the one column of dates; else the row number.
        target: the column or columns to forecast. By default every other column of numbers.
        series: the column or columns that tell the rows of several series apart.
        known: the column or columns whose values are known in advance, such as prices and promotions.
        """
        fitting, horizon = self._begin_fit(), self._checked_horizon()
        panel = self._read(data, Columns.named(time, target, series, known))
        model = ForecastModel.fit(panel.series, horizon, panel.calendar, self._holidays(panel), fitting)
        self.history_, self.horizon_, self.model_ = _running(panel, horizon).tails(model.shape.window), horizon, model
        return self

    def predict(
        self, history: Any = None, future: Any = None, *, time: Any = None, series: Any = None, quantiles: Any = None
    ) -> pd.DataFrame:
        """What follows each series' last value, as a table `series, time, forecast, lo80, hi80, lo95, hi95`.

        The forecast is the median, or for intermittent demand the mean: `attrs["mean"]` lists those series.

        history: data to continue, with no refit, in place of what was fitted. It may hold other series.
        future: a table of the `known` columns for the times to come, unless the data ended with such rows.
        time, series: those columns of `history`, if their names are not the fitted ones.
        quantiles: levels such as [0.1, 0.5, 0.9], which add the columns `q0.1, q0.5, q0.9`.
        """
        levels, panel = checked_levels(quantiles), self._continued(history, future, time, series)
        outlooks = self.model_.outlooks(panel.series, panel.calendar)
        names = ["forecast", *BANDS, *(f"q{level}" for level in levels)]
        table = panel.tabulate(self.model_.forecast(outlooks, levels), self.horizon_, names)
        lumpy = panel.labels()["series"][[o.adjusted.intermittent and not o.stopped for o in outlooks]]
        if len(lumpy):
            table.attrs["mean"] = lumpy.unique().tolist()
        return table

    def explain(self, history: Any = None, future: Any = None, *, time: Any = None, series: Any = None) -> pd.DataFrame:
        """The parts that add up to the forecast, in the data's units. The arguments are those of `predict`.

        After `series` and `time` come `trend` (with the level), `season`, `calendar` and `holidays` where those
        apply, each known column, and `network`, which is the networks' correction.
        """
        panel = self._continued(history, future, time, series)
        return parts_table(self.model_, panel, self.horizon_)

    def findings(self, history: Any = None, *, time: Any = None, series: Any = None) -> pd.DataFrame:
        """What is unusual in `history`, or else in the window that was kept: `series, kind, first, last, value`.

        A kind is "outlier", "shock", "shift", "stopped" or "intermittent". The value is the one at `first`.
        """
        check_is_fitted(self)
        panel = self.history_ if history is None else read_history(self.history_, history, time, series)
        return findings_table(self.model_, panel)

    def backtest(
        self, data: Any, windows: int = 3, *, season: int | None = None, detail: bool = False, **columns: Any
    ) -> pd.DataFrame:
        """Refit before each of the last `windows` horizons of `data`, and score the forecast beside seasonal naive.

        Returns a row of errors and coverages for each window, or with `detail` a row for each forecast value.
        The forecaster itself is left as it is, and `max_seconds` applies to each refit.

        season: the length that seasonal naive repeats. By default, of the seasons found, the one that suits it best.
        columns: `time`, `target`, `series` and `known`, as in `fit`. By default those that were fitted.
        """
        roles = Columns.named(**columns)
        roles = roles if columns or not hasattr(self, "history_") else self.history_.columns.kept_for(data)
        panel = self._read(data, roles)
        windows, season = check_size("windows", windows), None if season is None else check_size("season", season)
        horizon, holidays = self._checked_horizon(), self._holidays(panel)

        def refit(pasts: Sequence[Series]) -> ForecastModel:
            return ForecastModel.fit(pasts, horizon, panel.calendar, holidays, self._begin_fit())

        rows = held_out_forecasts(panel, horizon, windows, season, refit)
        return rows if detail else summarise(rows)

    def describe(self) -> str:
        """What was fitted, what was found in it, and what the model consists of."""
        check_is_fitted(self)
        model, columns, effects = self.model_, self.history_.columns, self.model_.adjustment.effects
        logs, rules = ", on logarithms" if model.adjustment.log else "", model.weights[int(model.correction.is_mean)]
        lines = [
            f"Forecaster: {self.horizon_} steps ahead from the last {model.shape.window}, "
            f"for {len(self.history_.series):,} series",
            f"seasons: {', '.join(map(str, model.shape.seasons)) or 'none'}",
            *self.history_.notes,
            *summary(self.findings(), len(self.history_.series) > 1),
            f"blend: {rules.any(1).sum()} of {len(rules)} rules{logs}",
        ]
        covariates, dates = effects.counts(self.history_.calendar)
        if dates:
            lines.append(f"effects of dates: {', '.join(f'{count} of the {part}' for part, count in dates.items())}")
        if columns.known:
            lines.append(f"known in advance: {listing(columns.known)} ({'used' if covariates else 'no effect found'})")
        if model.trust:
            lines += [f"correction: {model.trust:.0%} of the mean of {len(model.networks)} networks like this"]
            lines += [repr(model.networks[0])]
        else:
            lines += ["correction: none, since no network improved on the blend"]
        return "\n".join(lines)

    def to_tree(self) -> Tree:
        """The fitted forecaster as JSON data and arrays. Holidays that came from a table or a file are spelled out."""
        tree = super().to_tree()
        if self.holidays is not None and not is_code(self.holidays):
            tree["options"]["holidays"] = as_mapping(self.model_.adjustment.effects.dates.holidays) or None
        return tree

    def _continued(self, history: Any, future: Any, time: Any, series: Any) -> Panel:
        check_is_fitted(self)
        panel = self.history_ if history is None else read_history(self.history_, history, time, series)
        if history is not None and self.model_.adjustment.robust:
            panel = _running(panel, self.horizon_)
        return panel if future is None else read_future(panel, future, self.horizon_)

    def _holidays(self, panel: Panel) -> Holidays:
        if self.holidays is None:
            return {}
        if not panel.calendar.year:
            raise ValueError("expected dates as the times, since holidays were given, got numbers")
        first = panel.calendar.local_times(np.array([min(s.start for s in panel.series)]))
        return read_holidays(self.holidays, pd.Timestamp(first[0]).year)

    def _checked_horizon(self) -> int:
        if (horizon := check_size("horizon", self.horizon)) > LONGEST_HORIZON:
            raise ValueError(f"expected a horizon of at most {LONGEST_HORIZON:,}, got {horizon:,}")
        return horizon

    def _read(self, data: Any, roles: Columns) -> Panel:
        return read_panel(data, roles, Spacing(self.every, self.aggregate, self.absent))

    def _fitted_tree(self) -> Tree:
        model, history = saving.to_tree(self.model_), self.history_.to_tree()
        return {"version": 2, "model": model, "history": history, "horizon": self.horizon_}

    def _restore(self, tree: Tree) -> None:
        tree = upgraded(tree)
        model, history = saving.from_tree(tree["model"]), Panel.from_tree(tree["history"])
        saving.check(model, history, check_size("the horizon", tree["horizon"]))
        self.history_, self.horizon_, self.model_ = history, tree["horizon"], model


def _running(panel: Panel, horizon: int) -> Panel:
    """Leave out the series that have ended, and say so."""
    panel, line = ended_series(panel, horizon)
    if line:
        warnings.warn(line, stacklevel=3)
    return panel
