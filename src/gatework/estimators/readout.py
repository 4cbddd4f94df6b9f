"""A linear model on fixed features, which can be judged on each example as if it had never seen it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gatework.network.data import Array

PENALTIES = np.logspace(-5, 2, 15)  # for each feature


@dataclass(frozen=True)
class Readout:
    """features @ weights + intercept."""

    weights: Array  # (features, outputs)
    intercept: Array

    @classmethod
    def fit(cls, features: Array, targets: Array) -> tuple[Self, Array]:
        """Ridge regression with the penalty that does best when each row is left out in turn, and those scores."""
        mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
        scale = np.where(deviation > 1e-4, deviation, np.inf)  # a feature that never varied says nothing
        x, y = (features - mean) / scale, targets - targets.mean(0)
        components, squares = _principal_components(x)
        projected, leverages = components.T @ y, components**2

        def errors(penalty: float) -> tuple[Array, Array]:
            """Of the fit, and of the fits that leave each row out, which follow from the rows' leverage."""
            shrink = 1 / (squares + penalty)
            residuals = y - components @ (shrink[:, None] * projected)
            return residuals, residuals / (1 - 1 / len(y) - leverages @ shrink)[:, None]

        penalty = min(x.shape[1] * PENALTIES, key=lambda penalty: np.square(errors(penalty)[1]).sum())
        residuals, left_out = errors(penalty)
        weights = x.T @ residuals / (penalty * scale[:, None])
        return cls(weights, targets.mean(0) - mean @ weights), targets - left_out

    def __call__(self, features: Array) -> Array:
        scores: Array = features @ self.weights + self.intercept
        return scores


def _principal_components(x: Array) -> tuple[Array, Array]:
    """Each row's coordinates on the principal axes, and their sums of squares, by the smaller eigenproblem.

    scikit-learn's RidgeCV does the same job, but is several times slower when the rows are many.
    """
    is_tall = len(x) > x.shape[1]
    squares, vectors = np.linalg.eigh(x.T @ x if is_tall else x @ x.T)
    squares = np.maximum(squares, 0)
    return x @ vectors if is_tall else vectors * np.sqrt(squares), squares
