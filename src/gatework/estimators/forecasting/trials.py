"""Trying the rules on the past, to choose an adjustment and the weights of the blend."""

from collections.abc import Sequence

import numpy as np

from gatework.backends.layout import Floats
from gatework.estimators.forecasting.adjustment import Adjustment
from gatework.estimators.forecasting.blend import Loss, choose_weights, each_rule, mean_loss
from gatework.estimators.forecasting.seasons import filled
from gatework.estimators.forecasting.series import Series, Values
from gatework.estimators.forecasting.windows import Origins, WindowShape

MOST_ORIGINS = 10_000
MOST_NUMBERS = 15_000_000  # in their windows and futures
JUDGED_STEPS = 12  # of the horizon; neighbouring steps would tell little more


def choose_blend(
    panel: Sequence[Series], origins: Origins, shape: WindowShape, loss: Loss, evidence: float
) -> tuple[Adjustment, Values]:
    """The adjustment, and the weights of the rules after it, that did best from some origins."""
    origins = origins.first(min(MOST_ORIGINS, MOST_NUMBERS // (shape.window + shape.horizon)))
    trials = []
    for adjustment in _adjustments(panel, shape):
        errors = _rule_errors(panel, adjustment, origins, shape)
        weights = choose_weights(errors, loss, evidence)
        # Each slope was fitted on these very values, and so flatters the loss (Akaike's final prediction error).
        optimism = 1 + 2 * adjustment.slopes_fitted / sum(len(s.values) for s in panel)
        trials.append((mean_loss(weights.astype(np.float32) @ errors, loss) * optimism, adjustment, weights))
    return min(trials, key=lambda trial: trial[0])[1:]


def _adjustments(panel: Sequence[Series], shape: WindowShape) -> list[Adjustment]:
    """Those worth trying, the plainest first."""
    covariates = panel[0].known.shape[1]
    logs = [False] if any((s.values <= 0).any() for s in panel) else [False, True]
    plain = [Adjustment.without_effects(log, covariates) for log in logs]
    return plain + [Adjustment.with_effects(log, panel, shape.lag) for log in logs if covariates]


def _rule_errors(panel: Sequence[Series], adjustment: Adjustment, origins: Origins, shape: WindowShape) -> Floats:
    """As (rule, case), in units of each series' usual change."""
    raw, adjusted = [s.values for s in panel], [adjustment.apply(s) for s in panel]
    steps = np.unique(np.linspace(0, shape.horizon - 1, JUDGED_STEPS).round().astype(np.int64))
    truth, wanted = (origins.futures(each, shape.horizon)[:, steps] for each in (raw, adjusted))
    units = np.full(len(panel), np.inf)
    for i in np.unique(origins.owner):  # a little of the range is added, since an exact cycle has no change
        x = filled(raw[i])
        units[i] = shape.scale(x[None]).item() + 1e-3 * np.ptp(x) or np.inf
    rules = len(each_rule(np.zeros((1, 1)), steps, shape.seasons))
    errors = [np.empty((rules, 0), np.float32)]  # a very short series has no origin, and all rules then tie
    for rows, x in origins.pasts([filled(x, shape.seasons) for x in adjusted], shape):
        error = each_rule(x, steps, shape.seasons) - wanted[rows]
        if adjustment.log:  # back to the series' own units, in which adjustments can be compared
            error = truth[rows] * np.expm1(np.minimum(error, 10))
        error /= units[origins.owner[rows], None]
        errors.append(error[:, ~np.isnan(truth[rows])].astype(np.float32))
    return np.ascontiguousarray(np.hstack(errors))
