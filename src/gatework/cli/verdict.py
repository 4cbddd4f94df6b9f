"""How a forecaster did on held-out values beside seasonal naive."""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np
import pandas as pd

from gatework.estimators.forecasting.backtest import TooShortError, summarise
from gatework.estimators.forecasting.forecaster import Forecaster
from gatework.estimators.forecasting.panel import Panel

MANY_VALUES = 10_000  # from which one held-out window says enough, and three would be slow
TOO_SHORT = "the history is too short to compare the model with seasonal naive on held-out values"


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


def by_series(rows: pd.DataFrame) -> tuple[list[str], Iterable[Sequence[object]]]:
    """The scores of a detailed backtest for each series, and by how much its forecasts were too high on average."""
    keys = [name for name in ("series", "target") if name in rows]
    numbers = rows.groupby(keys, sort=False).ngroup()
    scores = summarise(rows.assign(window=numbers)).drop(columns=["window", "season"])
    scores["bias"] = (rows["forecast"] - rows["actual"]).groupby(numbers).mean()
    scores.iloc[:, 1:] = scores.iloc[:, 1:].map(lambda value: float(f"{value:.4g}"))
    table = rows[keys].drop_duplicates(ignore_index=True).join(scores)
    return list(table.columns), table.itertuples(index=False)


def held_out_rows(forecaster: Forecaster, frame: pd.DataFrame, panel: Panel) -> pd.DataFrame | None:
    """Refit without the latest values, keeping at least half of the history, and forecast them if that can be done."""
    lengths = [np.isfinite(series.values).sum() for series in panel.series]
    spare = max(1, int(max(lengths)) // 2)
    horizon = min(forecaster.horizon, spare)
    windows = 1 if sum(lengths) > MANY_VALUES else min(3, spare // horizon)
    budget = forecaster.max_seconds and forecaster.max_seconds / windows
    checker = copy(forecaster).set_params(horizon=horizon, max_seconds=budget)
    checker.progress &= windows == 1  # only a long wait deserves another bar
    try:
        return checker.backtest(frame, windows, detail=True)
    except TooShortError:
        return None
