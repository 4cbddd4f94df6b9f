"""The widths of the intervals, from the errors of past forecasts."""

import numpy as np

from gatework.estimators.forecasting.series import Values

BANDS = ("forecast", "lo80", "hi80", "lo95", "hi95")
COVERAGES = (0.8, 0.95)
GAUSSIAN = (1.606, 2.456)  # those quantiles of a Gaussian's absolute value, over its mean
CAUTION = (0.5, 1.0)  # how much wider each must be when the errors come from a single horizon
ENOUGH_ORIGINS = 8  # with fewer, small errors may be luck


def band_offsets(residuals: Values, evidence: float) -> Values:
    """How far each of `BANDS` lies from the forecast, as (band, step), given residuals (origin, step) with gaps."""
    random_walk = np.outer(GAUSSIAN, np.sqrt(np.arange(1, residuals.shape[1] + 1)))
    share = min(1, (~np.isnan(residuals)).any(1).sum() / ENOUGH_ORIGINS)
    inner, outer = share * _half_widths(abs(residuals), evidence) + (1 - share) * random_walk if share else random_walk
    return np.array([0 * inner, -inner, inner, -outer, outer])


def _half_widths(errors: Values, evidence: float) -> Values:
    """Errors are taken to grow as a power of the step, so that all steps can pool their evidence."""
    seen, steps = ~np.isnan(errors), np.arange(1, errors.shape[1] + 1)
    counts = seen.sum(0)
    typical = np.nansum(errors, 0) / np.maximum(counts, 1)
    erred, growth = typical > 0, 0.5
    if erred.sum() > 1 and evidence >= 1:
        growth = np.polyfit(np.log(steps[erred]), np.log(typical[erred]), 1, w=np.sqrt(counts[erred]))[0]
    shape = steps ** np.clip(growth, 0, 1.5)
    quantiles = np.quantile((errors / shape)[seen], COVERAGES)
    return np.outer(quantiles * (1 + np.array(CAUTION) / max(evidence, 1)), shape)
