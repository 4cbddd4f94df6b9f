"""A weighted mean of the rules: the forecast that the networks then correct."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gatework.backends.layout import Floats
from gatework.estimators.forecasting.rules import families
from gatework.estimators.forecasting.series import Values
from gatework.estimators.forecasting.times import Ints

Loss = Literal["mae", "mse"]

SHARED_VOTES = 4
MOST_GREEDY_VOTES = 20


def each_rule(x: Values, steps: Ints, seasons: Sequence[int]) -> Values:
    """What every rule forecasts from windows of one length at some steps (from 0), as (rule, window, step)."""
    last = x[:, -1:]  # taken out, so that a large level costs no precision
    rules = families(x - last, int(steps.max()) + 1, seasons)
    changes: Values = np.concatenate([f.summary @ f.paths[:, :, steps] + f.cycles[:, steps] for f in rules])
    return last + changes


def blended(x: Values, horizon: int, seasons: Sequence[int], weights: Values) -> Values:
    """The weighted mean of `each_rule`, at a fraction of its cost."""
    last, total = x[:, -1:], np.zeros((len(x), horizon))
    for family in families(x - last, horizon, seasons):
        own, weights = weights[: len(family.paths)], weights[len(family.paths) :]
        total += family.summary @ np.tensordot(own, family.paths, 1) + own.sum() * family.cycles
    return last + total


def choose_weights(errors: Floats, loss: Loss, evidence: float) -> Values:
    """Weigh the rules by their errors (rule, case), the more boldly the more `evidence` there is.

    The rules that are too close to the best to tell apart share some votes. Each further vote goes to the rule
    that helps the mean most (Caruana et al. 2004).
    """

    def losses(total: Floats | float) -> Values:
        return np.array([mean_loss(total + row, loss) for row in errors])

    alone = losses(0)
    tied = alone <= alone.min() * (1 + evidence**-0.5)
    votes = SHARED_VOTES * tied / tied.sum()
    for _ in range(min(int(evidence**0.5), MOST_GREEDY_VOTES)):
        votes[losses(votes.astype(np.float32) @ errors).argmin()] += 1
    return np.asarray(votes / votes.sum())


def mean_loss(errors: NDArray[np.floating], loss: Loss) -> float:
    """The mean absolute or squared error; zero if there are none."""
    return float((abs(errors) if loss == "mae" else errors**2).sum()) / max(1, errors.size)
