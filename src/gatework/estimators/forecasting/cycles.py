"""A series' mean cycle, and filling gaps in keeping with it."""

from collections.abc import Sequence

import numpy as np

from gatework.estimators.forecasting.series import Values


def filled(x: Values, seasons: Sequence[int] = ()) -> Values:
    """A series whose gaps are bridged by straight lines, with its seasons laid over them."""
    missing = np.isnan(x)
    if not missing.any():
        return x
    steps, cycles = np.arange(len(x)), np.zeros(len(x))

    def bridged() -> Values:
        return np.asarray(np.interp(steps, steps[~missing], (x - cycles)[~missing]))

    for season in seasons:
        if len(x) >= 2 * season:
            cycles += repeated(np.where(missing, np.nan, swing(bridged(), season)), season)
    return np.where(missing, np.clip(bridged() + cycles, np.nanmin(x), np.nanmax(x)), x)


def detrended(x: Values) -> Values:
    """What is left of x without its straight line."""
    steps = np.linspace(-1, 1, len(x))
    return np.asarray(x - x.mean() - steps * (steps @ x) / (steps @ steps))


def swing(x: Values, season: int) -> Values:
    """What is left of x without its trend and its moving average over one season."""
    x = detrended(x)
    sums = np.pad(x, (season // 2 + 1, (season - 1) // 2), "symmetric").cumsum()
    return np.asarray(x - (sums[season:] - sums[:-season]) / season)


def repeated(x: Values, season: int) -> Values:
    """The mean cycle of the values that are there, repeated over the length of x."""
    phase, seen = np.arange(len(x)) % season, ~np.isnan(x)
    return np.asarray(np.bincount(phase, np.where(seen, x, 0)) / np.maximum(np.bincount(phase, seen), 1))[phase]
