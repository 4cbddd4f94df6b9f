"""The widths of the intervals, from the errors of past forecasts."""

import numpy as np

from gatework.estimators.forecasting.series import Values

COVERAGES = (0.8, 0.95)
GAUSSIAN = (1.606, 2.456)  # those quantiles of a Gaussian's absolute value, over its mean
BANDS = ("forecast", "lo80", "hi80", "lo95", "hi95")


def band_offsets(residuals: Values, evidence: float) -> Values:
    """How far each of `BANDS` lies from the forecast, as (band, step), given residuals (origin, step) with gaps.

    Errors are taken to grow as a power of the step, so that all steps can pool their evidence.
    """
    sizes, steps = abs(residuals), np.arange(1, residuals.shape[1] + 1)
    seen = ~np.isnan(sizes)
    if seen.any():
        counts = seen.sum(0)
        typical = np.nansum(sizes, 0) / np.maximum(counts, 1)
        erred, growth = typical > 0, 0.5
        if erred.sum() > 1 and evidence >= 1:
            growth = np.polyfit(np.log(steps[erred]), np.log(typical[erred]), 1, w=np.sqrt(counts[erred]))[0]
        shape = steps ** np.clip(growth, 0, 1.5)
        quantiles = np.quantile((sizes / shape)[seen], COVERAGES)
        inner, outer = np.outer(quantiles, shape) * (1 + 0.3 / np.sqrt(evidence))  # few errors understate the rest
    else:
        inner, outer = np.outer(GAUSSIAN, np.sqrt(steps))  # a random walk's
    return np.array([0 * inner, -inner, inner, -outer, outer])
