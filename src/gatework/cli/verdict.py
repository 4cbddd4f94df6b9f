"""How a forecaster did on held-out values beside seasonal naive, in one line."""

from copy import copy

import numpy as np
import pandas as pd

from gatework.estimators.forecasting.backtest import TooShortError, summarise
from gatework.estimators.forecasting.forecaster import Forecaster
from gatework.estimators.forecasting.panel import Panel

MANY_VALUES = 10_000  # from which one held-out window says enough, and three would be slow


def verdict(rows: pd.DataFrame) -> str:
    """One line on the rows of a detailed backtest: the error beside seasonal naive's, and the intervals' coverage."""
    scores = summarise(rows.assign(window=1)).iloc[0]
    measure = "mase" if rows["scale"].notna().any() else "mae"  # a series that never changed has no scale
    error, naive, season = scores[measure], scores[f"seasonal_naive_{measure}"], int(scores["season"])
    baseline = f"seasonal naive (repeating the last {'value' if season == 1 else f'{season} values'})"
    if naive:
        change = error / naive - 1
        comparison = f"the error was {abs(change):.0%} {'higher' if change > 0 else 'lower'} than that of {baseline}"
    else:
        comparison = f"{baseline} was exact, and the model was {'not' if error > 1e-9 else 'too'}"
    coverage = f"the 80% and 95% intervals held {scores['coverage80']:.0%} and {scores['coverage95']:.0%}"
    return f"on {len(rows):,} held-out values {comparison}; {coverage}"


def held_out_check(forecaster: Forecaster, frame: pd.DataFrame, panel: Panel) -> str:
    """Refit without the latest values, keeping at least half of the history, and say how that forecast them."""
    lengths = [np.isfinite(series.values).sum() for series in panel.series]
    spare = max(1, int(max(lengths)) // 2)
    horizon = min(forecaster.horizon, spare)
    windows = 1 if sum(lengths) > MANY_VALUES else min(3, spare // horizon)
    budget = forecaster.max_seconds and forecaster.max_seconds / windows
    checker = copy(forecaster).set_params(horizon=horizon, max_seconds=budget)
    checker.progress &= windows == 1  # only a long wait deserves another bar
    try:
        return verdict(checker.backtest(frame, windows, detail=True))
    except TooShortError:
        return "the history is too short to compare the model with seasonal naive on held-out values"
