"""The forecaster that users hold."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gatework.estimators.base import Estimator
from gatework.estimators.forecasting.backtest import held_out_forecasts, summarise
from gatework.estimators.forecasting.columns import Columns
from gatework.estimators.forecasting.model import ForecastModel
from gatework.estimators.forecasting.panel import Panel
from gatework.estimators.forecasting.periods import Spacing
from gatework.estimators.forecasting.reading import read_future, read_history, read_panel
from gatework.estimators.forecasting.series import Series
from gatework.language.cell import Cell
from gatework.language.model import check_size
from gatework.quoting import listing
from gatework.storage import Tree

LONGEST_HORIZON = 10_000


class Forecaster(Estimator):
    """Forecasts one series or many, `horizon` steps ahead, with 80% and 95% intervals.

    >>> Forecaster(horizon=12).fit(sales, time="month", target="units", series="shop").predict()

    The frequency, seasons, window, size and training length all come from the data. Simple rules are blended
    into a first forecast, and recurrent networks correct it as far as they proved right on held-out values.
    A fitted or saved forecaster holds the last window of each series.

    every: add the rows up for each "hour", "day", "week", "month", "quarter" or "year", as a log of sales needs.
    aggregate: "sum" or "mean", for the rows of each such period.
    absent: what a date with no row means, "zero" or "missing". It must be given where there are many.

    The other options are `Estimator`'s.
    """

    def __init__(
        self,
        horizon: int = 12,
        *,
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
        model = ForecastModel.fit(panel.series, horizon, panel.calendar, fitting)
        self.history_, self.horizon_, self.model_ = panel.tails(model.shape.window), horizon, model
        return self

    def predict(self, history: Any = None, future: Any = None, *, time: Any = None, series: Any = None) -> pd.DataFrame:
        """What follows each series' last value, as a table `series, time, forecast, lo80, hi80, lo95, hi95`.

        history: data to continue, with no refit, in place of what was fitted. It may hold other series.
        future: a table of the `known` columns for the times to come, unless the data ended with such rows.
        time, series: those columns of `history`, if their names are not the fitted ones.
        """
        check_is_fitted(self)
        panel = self.history_ if history is None else read_history(self.history_, history, time, series)
        if future is not None:
            panel = read_future(panel, future, self.horizon_)
        return panel.tabulate(self.model_.forecast(panel.series), self.horizon_)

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
        horizon = self._checked_horizon()

        def refit(pasts: Sequence[Series]) -> ForecastModel:
            return ForecastModel.fit(pasts, horizon, panel.calendar, self._begin_fit())

        rows = held_out_forecasts(panel, horizon, windows, season, refit)
        return rows if detail else summarise(rows)

    def describe(self) -> str:
        """What was fitted, and what the model consists of."""
        check_is_fitted(self)
        model, columns = self.model_, self.history_.columns
        logs = ", on logarithms" if model.adjustment.log else ""
        lines = [
            f"Forecaster: {self.horizon_} steps ahead from the last {model.shape.window}, "
            f"for {len(self.history_.series):,} series",
            *self.history_.notes,
            f"seasons: {', '.join(map(str, model.shape.seasons)) or 'none'}",
            f"blend: {np.count_nonzero(model.weights)} of {len(model.weights)} rules{logs}",
        ]
        if columns.known:
            use = "used" if model.adjustment.slopes_fitted else "no effect found"
            lines.append(f"known in advance: {listing(columns.known)} ({use})")
        if model.trust:
            lines += [f"correction: {model.trust:.0%} of the mean of {len(model.networks)} networks like this"]
            lines += [repr(model.networks[0])]
        else:
            lines += ["correction: none, since no network improved on the blend"]
        return "\n".join(lines)

    def _checked_horizon(self) -> int:
        if (horizon := check_size("horizon", self.horizon)) > LONGEST_HORIZON:
            raise ValueError(f"expected a horizon of at most {LONGEST_HORIZON:,}, got {horizon:,}")
        return horizon

    def _read(self, data: Any, roles: Columns) -> Panel:
        return read_panel(data, roles, Spacing(self.every, self.aggregate, self.absent))

    def _fitted_tree(self) -> Tree:
        return {"model": self.model_.to_tree(), "history": self.history_.to_tree(), "horizon": self.horizon_}

    def _restore(self, tree: Tree) -> None:
        self.model_, self.history_ = ForecastModel.from_tree(tree["model"]), Panel.from_tree(tree["history"])
        self.horizon_ = check_size("the horizon", tree["horizon"])
        if not self.horizon_ <= self.model_.shape.horizon == self.model_.offsets.shape[1]:
            raise ValueError(f"expected intervals for each step of the horizon, got {self.model_.offsets.shape[1]}")
