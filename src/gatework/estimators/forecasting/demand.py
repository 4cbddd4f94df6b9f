"""What zeros say about a series: that its demand is intermittent, or that it has stopped."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatework.estimators.forecasting.anomalies import settling_time
from gatework.estimators.forecasting.series import Series, Values

MANY_ZEROS = 0.2
IMPROBABLE = 1e-4


def is_intermittent(x: Values, seasons: Sequence[int]) -> bool:
    """Whether many values are zero, at times that the seasons do not foretell as they do nights and Sundays."""
    zero = x == 0
    if not zero.any() or (x < 0).any():
        return False
    zero = zero[np.argmax(x > 0) :]  # not the time before a launch
    if (share := zero.mean()) < MANY_ZEROS:
        return False
    flips = [(zero[lag:] != zero[:-lag]).mean() for lag in seasons if 2 * lag <= len(zero)]
    return bool(min(flips, default=1) >= 0.5 * share * (1 - share))


def steps_stopped(x: Values, seasons: Sequence[int]) -> int:
    """How many steps ago a series stopped, or 0: its last zeros are too many for chance, or for its usual pauses."""
    if x[-1] != 0 or not len(active := np.flatnonzero(abs(x) > 0)) or (x < 0).any():
        return 0
    run, span = len(x) - 1 - active[-1], active[-1] - active[0] + 1
    pause = np.diff(active).max(initial=1) - 1
    chance = (((x[active[0] : active[-1]] == 0).sum() + 0.5) / (span + 1)) ** run
    return int(run) if run >= max(settling_time(seasons), 2 * pause) and chance < IMPROBABLE else 0


def while_active(series: Series, seasons: Sequence[int]) -> Series:
    """A series up to when it stopped, if it did. Intermittent demand is left whole, to show how it dies away."""
    if (stopped := steps_stopped(series.values, seasons)) and not is_intermittent(series.values[:-stopped], seasons):
        return replace(series, values=series.values[:-stopped])
    return series


def order_sizes(x: Values) -> Values:
    """The mean of the values above zero, up to each step."""
    return np.asarray(np.nancumsum(x) / np.cumsum(x > 0).clip(1))
