"""What is done to series before they are forecast, and undone after: logarithms, and the effects of covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gatework.estimators.forecasting.series import Series, Values

MANY_VALUES = 10  # a covariate with more may have another slope above its mean than below
LARGEST_LOG = 700  # whose exponential is finite


@dataclass(frozen=True)
class Adjustment:
    """Logarithms if `log`, less a linear effect of the covariates. Each series in `names` has its own slopes too."""

    log: bool
    centre: Values
    spread: Values
    bent: Values  # 1 for each covariate whose slope may change at its mean, else 0
    shared: Values
    names: dict[str, int]  # rows of `own`
    own: Values

    @classmethod
    def without_effects(cls, log: bool, covariates: int) -> Self:
        """One that ignores the covariates."""
        zeros = np.zeros(covariates)
        return cls(log, zeros, zeros + 1, zeros, np.zeros(2 * covariates), {}, np.zeros((0, 2 * covariates)))

    @classmethod
    def with_effects(cls, log: bool, panel: Sequence[Series], lag: int) -> Self:
        """Regress changes on changes, which levels, trends and the season of `lag` steps do not disturb."""
        known = [column[~np.isnan(column)] for column in np.concatenate([s.known[: len(s.values)] for s in panel]).T]
        centre = np.array([column.mean() if len(column) else 0 for column in known])
        spread = np.array([np.ptp(column) or 1 if len(column) else 1 for column in known])
        bent = np.array([len(np.unique(column[:100_000])) > MANY_VALUES for column in known], float)
        changes = []
        for s in panel:
            features = _features(s.known[: len(s.values)], centre, spread, bent)
            rows = np.diff(np.column_stack([np.log(s.values) if log else s.values, features]), axis=0)
            rows = rows[lag:] - rows[:-lag] if lag > 1 else rows
            changes.append(rows[~np.isnan(rows).any(1)])
        shared = _slopes(np.concatenate(changes), np.zeros(2 * len(centre)))
        own = np.array([_slopes(rows, shared) if len(panel) > 1 else shared for rows in changes])
        return cls(log, centre, spread, bent, shared, {s.name: row for row, s in enumerate(panel)}, own)

    @property
    def slopes_fitted(self) -> int:
        """How many numbers were learned."""
        return int(np.count_nonzero(self.shared) + np.count_nonzero(self.own != self.shared))

    def apply(self, series: Series) -> Values:
        """The values to forecast."""
        values = np.log(series.values) if self.takes_log(series) else series.values
        return values - self._effect(series, series.known[: len(values)]) if self.names else values

    def undo(self, series: Series, forecast: Values) -> Values:
        """A forecast (..., step) of what `apply` gave, in the series' own units."""
        if self.names:
            forecast = forecast + self._effect(series, series.known_ahead(forecast.shape[-1]))
        return np.exp(np.minimum(forecast, LARGEST_LOG)) if self.takes_log(series) else forecast

    def takes_log(self, series: Series) -> bool:
        """New history that reaches zero is forecast as it is, which works since the model is free of units."""
        return self.log and not (series.values <= 0).any()

    def _effect(self, series: Series, known: Values) -> Values:
        slopes = self.own[self.names[series.name]] if series.name in self.names else self.shared
        if self.log and not self.takes_log(series):
            slopes = slopes * np.nanmean(abs(series.values))  # the slopes are shares of the level
        return np.nan_to_num(_features(known, self.centre, self.spread, self.bent)) @ slopes


def _features(known: Values, centre: Values, spread: Values, bent: Values) -> Values:
    standard = (known - centre) / spread
    return np.hstack([standard, abs(standard) * bent])


def _slopes(rows: Values, prior: Values) -> Values:
    """Least squares of the first column on the others. Slopes in doubt shrink to the prior."""
    x, y = rows[:, 1:], rows[:, 0] - rows[:, 1:] @ prior
    spare, size = len(y) - np.count_nonzero(x.any(0)), abs(y).max(initial=0)
    if spare < 3 or not size:
        return prior
    inverse, y = np.linalg.pinv(x.T @ x, rcond=1e-10, hermitian=True), y / size
    slopes = inverse @ (x.T @ y)
    variances = np.diag(inverse) * ((y - x @ slopes) ** 2).sum() / spare
    return np.asarray(prior + size * slopes * np.clip(1 - 4 * variances / (slopes**2 + 1e-30), 0, 1))
